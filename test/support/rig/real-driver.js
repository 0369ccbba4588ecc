import { mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, vi } from 'vitest';
import { TRAVEL } from '../../../src/closure/executor-side.ts';
import { Context } from '../../../src/context/context.ts';
import { settingsOf } from '../../../src/context/options.ts';
import { CodeStore } from '../../../src/executor/code-store.ts';
import { Executor } from '../../../src/executor/executor.ts';
import { sharedProcessPorts } from '../../../src/ports/node.ts';
import { manualClock, watchedDisk } from './ports.js';
import { later, Wire } from './wire.js';

const EVENTS = ['jobEnd', 'stageStart', 'stageEnd', 'attemptStart', 'attemptEnd', 'executorAdded', 'executorLost'];

export const until = (condition) => vi.waitUntil(condition, { timeout: 30_000, interval: 2 });
export const matching = (pattern) => (item) => Object.entries(pattern).every(([key, value]) => item[key] === value);

/**
 * The real driver and real executors in this thread, joined by links that the test controls. Besides the options of a
 * context it takes:
 * - `tuning`, which overrides any of the engine's settings, `disk`, which overrides methods of the disk, and `hosts`;
 * - `realistic`, with which time passes by itself and messages are copied. Otherwise the clock waits for `advance()`.
 *
 * `hooks.toExecutor` and `hooks.toDriver` may give the messages to deliver in place of one, and `hooks.started` sees each
 * new link.
 */
export function rig({ hosts = [], tuning, disk: overrides, realistic = false, ...options } = {}) {
  const localDir = realpathSync(mkdtempSync(join(tmpdir(), 'test-')));
  const [clock, disk] = [manualClock(), watchedDisk({ overrides })];
  const [executors, warnings, messages, holds, values, held, hooks] = [[], [], [], [], [], [], {}];
  const tasks = new Map();
  const ports = { ...sharedProcessPorts, disk: disk.port, warn: (message) => warnings.push(message) };
  if (!realistic) ports.clock = clock.port;

  function start(setup, listener) {
    const describe = messageDescriber(setup.executorId, tasks);
    const wire = (direction, ends) =>
      new Wire({
        ...ends,
        rewrite: (message) => hooks[direction]?.(message, link) ?? [message],
        hold(message) {
          const described = describe(message, direction);
          messages.push(described);
          const hold = holds.find(({ pattern, message }) => !message && matching(pattern)(described));
          if (hold) hold.message = described;
          return hold?.released;
        },
      });
    const copied = (sent) => (realistic ? structuredClone(sent) : sent);
    const up = wire('toDriver', { isOpen: () => !link.gone, deliver: (sent) => listener.onMessages(sent) });
    const down = wire('toExecutor', { deliver: (sent) => executor.receive(sent) });
    const executor = new Executor(setup, ports, (sent) => up.send(copied(sent)), new CodeStore({ shared: (index) => values[index] }));
    const link = {
      id: setup.executorId,
      executor,
      received: [],
      pid: process.pid,
      host: hosts[executors.length] ?? 'here',
      send(sent) {
        link.received.push(...sent);
        down.send(copied(sent));
      },
      kill() {
        if (link.gone) return;
        link.gone = true;
        executor.halt();
        later(() => listener.onExit(realistic ? 'crashed' : 'has gone'));
      },
      cutOff() {
        link.gone = true;
        later(() => listener.onExit('was cut off', true));
      },
    };
    executors.push(link);
    hooks.started?.(link);
    return link;
  }

  const folders = { localDir, checkpointDir: join(localDir, 'checkpoints') };
  const settings = { ...settingsOf({ executors: 2, ...folders, ...options }, 'inline', 'app'), ...tuning };
  const backend = { start, startLocal: start, removeOnExit: () => () => {}, close: async () => {} };
  const sc = new Context({ settings, ports, backend });
  const events = Object.fromEntries(EVENTS.map((name) => [name, []]));
  for (const name of EVENTS) sc.on(name, (event) => events[name].push(event));
  const breaches = watchStageAttempts(sc);
  onTestFinished(async () => {
    for (const hold of holds.splice(0)) hold.release();
    const stopped = sc.stop();
    // With a clock that stands still, no timeout would end an executor that is stuck.
    if (!realistic) for (const link of executors) link.kill();
    await stopped;
    rmSync(localDir, { recursive: true, force: true });
    expect(breaches).toEqual([]);
  });

  /** Tasks that capture the result get the value itself. */
  function share(value) {
    const data = values.push(value) - 1;
    return { [TRAVEL]: () => ({ kind: 'shared', data }) };
  }
  async function replace(executorId, ending) {
    const added = events.executorAdded.length;
    executors.findLast(({ id }) => id === executorId)[ending]();
    await until(() => events.executorAdded.length > added);
  }

  return {
    ...{ sc, settings, localDir, folder: localDir, disk, hooks, executors, warnings, messages, events, share, held },
    ...{ starts: events.attemptStart, ends: events.attemptEnd, stages: events.stageStart, losses: events.executorLost },
    ...{ spend: clock.spend, advance: clock.advance },
    /** In a task, `await stop.here(context)` waits until the test calls `go` or `fail` on its entry in `held`. */
    stop: share({ here: (context) => new Promise((go, fail) => held.push({ context, go, fail })) }),
    /** Holds the next message whose description matches. `reached()` gives that description. */
    hold(pattern) {
      const hold = { pattern, reached: () => until(() => hold.message) };
      hold.released = new Promise((resolve) => (hold.release = resolve));
      holds.push(hold);
      return hold;
    },
    /** The first matching event, once there is one. */
    event: (name, pattern) => until(() => events[name].find(matching(pattern))),
    /** Each stage attempt so far, as `stage.attempt:tasks`. */
    submissions: () => events.stageStart.map((stage) => `${stage.stageId}.${stage.stageAttemptId}:${stage.taskCount}`),
    /** Makes the next reads of a shuffle's output fail. */
    failFetches: (shuffleId, times) => disk.fail('open', new RegExp(`^shuffle-${shuffleId}-`), 'ENOENT', times),
    /** Resolves once the executor's replacement is ready. */
    crash: (executorId) => replace(executorId, 'kill'),
    /** Like `crash`, but the executor runs on, unheard by the driver. */
    cutOff: (executorId) => replace(executorId, 'cutOff'),
  };
}

/** A realistic rig whose executors are ready, for tests of recovery. */
export async function cluster(tuning) {
  const made = rig({ realistic: true, memory: '64MB', killGrace: 60_000, tuning });
  await until(() => made.events.executorAdded.length === made.settings.executors);
  return made;
}

/**
 * Describes a message by its `type` (for a request its method, and for a reply the method and `Reply`), its executor, and
 * the task of the attempt that it concerns.
 */
function messageDescriber(executorId, tasks) {
  const requests = new Map();
  return (message, direction) => {
    if (message.type === 'launch') tasks.set(message.task.attemptId, message.task);
    if (message.type === 'request' && direction === 'toDriver') requests.set(message.requestId, message);
    const request = message.type === 'reply' && direction === 'toExecutor' ? requests.get(message.requestId) : undefined;
    const { attemptId } = message.task ?? message.report ?? (request ?? message).request ?? message;
    const type = request ? `${request.method}Reply` : (message.method ?? message.type);
    return { ...tasks.get(attemptId), ...message, ...message.report, type, executorId };
  };
}

/** Holds every test to S11: a stage has at most one active stage attempt, and only that one launches tasks. */
function watchStageAttempts(sc) {
  const active = new Map();
  const breaches = [];
  sc.on('stageStart', ({ stageId, stageAttemptId }) => {
    if (active.has(stageId)) breaches.push(`Stage ${stageId} has two active attempts.`);
    active.set(stageId, stageAttemptId);
  });
  sc.on('stageEnd', ({ stageId }) => active.delete(stageId));
  sc.on('attemptStart', ({ stageId, stageAttemptId, taskId }) => {
    if (active.get(stageId) !== stageAttemptId) breaches.push(`Task ${taskId} was launched by an ended stage attempt.`);
  });
  return breaches;
}
