import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setImmediate as turn } from 'node:timers/promises';
import { onTestFinished, vi } from 'vitest';
import { TRAVEL } from '../../src/closure/executor-side.ts';
import { Context } from '../../src/context/context.ts';
import { settingsOf } from '../../src/context/options.ts';
import { CodeStore } from '../../src/executor/code-store.ts';
import { runOutsideAttempts } from '../../src/executor/current.ts';
import { Executor } from '../../src/executor/executor.ts';
import { nodePorts } from '../../src/ports/node.ts';

export const until = (condition) => vi.waitUntil(condition, { timeout: 30_000, interval: 2 });

/** The numbers below `count`, one in each partition. */
export const each = (sc, count) => sc.range(0, count, 1, count);

export const endings = (events) => events.map(({ outcome, charged }) => outcome + (charged ? ', charged' : ''));

/** Lets the messages that are under way, and those that they lead to, arrive. */
async function settle() {
  for (let turns = 0; turns < 20; turns++) await turn();
}

/**
 * A real driver and real executors in this thread, with a clock that stands still and a backend that the test controls.
 * `hooks.toExecutor` and `hooks.toDriver` may give the messages to deliver in place of one.
 */
export function rig({ hosts = [], tuning, disk, ...options } = {}) {
  const localDir = mkdtempSync(join(tmpdir(), 'test-'));
  const [timers, executors, warnings, values, hooks] = [new Set(), [], [], [], {}];
  let now = 0;
  const after = (delayMs, callback) => {
    const timer = { at: now + delayMs, callback };
    timers.add(timer);
    return () => timers.delete(timer);
  };
  const ports = {
    ...nodePorts,
    clock: { ...nodePorts.clock, now: () => now, cpuNow: () => now / 2, after },
    disk: { ...nodePorts.disk, ...disk },
    warn: (message) => warnings.push(message),
  };

  function start(setup, listener) {
    const later = (work) => runOutsideAttempts(() => setImmediate(work));
    const through = (hook, messages) => messages.flatMap((message) => hooks[hook]?.(message, link) ?? [message]);
    const deliver = (messages) => later(() => link.gone || listener.onMessages(through('toDriver', messages)));
    const executor = new Executor(setup, ports, deliver, new CodeStore({ shared: (index) => values[index] }));
    const link = {
      id: setup.executorId,
      executor,
      received: [],
      pid: 0,
      host: hosts[executors.length] ?? 'here',
      send(messages) {
        link.received.push(...messages);
        later(() => executor.receive(through('toExecutor', messages)));
      },
      kill() {
        if (link.gone) return;
        link.gone = true;
        executor.halt();
        later(() => listener.onExit('has gone'));
      },
    };
    executors.push(link);
    hooks.started?.(link);
    return link;
  }

  const settings = { ...settingsOf({ executors: 2, localDir, ...options }, 'inline', 'app'), ...tuning };
  const backend = { start, startLocal: start, removeOnExit: () => () => {}, close: async () => {} };
  const sc = new Context({ settings, ports, backend });
  const [starts, ends, stages, losses] = ['attemptStart', 'attemptEnd', 'stageStart', 'executorLost'].map((name) => {
    const events = [];
    sc.on(name, (event) => events.push(event));
    return events;
  });
  onTestFinished(async () => {
    const stopped = sc.stop();
    for (const link of executors) link.kill();
    await stopped;
    rmSync(localDir, { recursive: true, force: true });
  });

  /** Tasks that capture the result get the value itself. */
  const share = (value) => {
    const data = values.push(value) - 1;
    return { [TRAVEL]: () => ({ kind: 'shared', data }) };
  };
  const held = [];

  return {
    sc,
    localDir,
    hooks,
    executors,
    warnings,
    starts,
    ends,
    stages,
    losses,
    share,
    held,
    /** In a task, `await stop.here(context)` waits until the test calls `go` or `fail` on its entry in `held`. */
    stop: share({ here: (context) => new Promise((go, fail) => held.push({ context, go, fail })) }),
    /** Moves the clock without firing timers, as synchronous work does. */
    spend: (durationMs) => (now += durationMs),
    async advance(durationMs) {
      const end = now + durationMs;
      for (;;) {
        await settle();
        const [next] = [...timers].filter(({ at }) => at <= end).sort((a, b) => a.at - b.at);
        now = Math.max(now, next?.at ?? end);
        if (!next) return;
        timers.delete(next);
        next.callback();
      }
    },
  };
}
