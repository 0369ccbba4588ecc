import { basename } from 'node:path';
import { nodePorts } from '../../../src/ports/node.ts';

/** One turn of the event loop, in which all that waits only on promises moves as far as it can. */
export const settle = () => new Promise((resolve) => setImmediate(resolve));

/** A clock that stands still until the test moves it. */
export function manualClock() {
  const timers = new Set();
  let now = 0;
  const after = (delayMs, callback) => {
    const timer = { at: now + delayMs, callback };
    timers.add(timer);
    return () => timers.delete(timer);
  };
  return {
    port: { ...nodePorts.clock, now: () => now, cpuNow: () => now / 2, after },
    /** Moves the clock without firing timers, as synchronous work does. */
    spend: (durationMs) => (now += durationMs),
    async advance(durationMs) {
      const end = now + durationMs;
      for (;;) {
        // Lets the messages that are under way, and those that they lead to, arrive.
        for (let turns = 0; turns < 20; turns++) await settle();
        const [next] = [...timers].filter(({ at }) => at <= end).sort((a, b) => a.at - b.at);
        now = Math.max(now, next?.at ?? end);
        if (!next) return;
        timers.delete(next);
        next.callback();
      }
    },
  };
}

/**
 * The real disk, with a record of its `calls` and `openFiles`. `overrides` replaces some of its methods.
 * `before('read' | 'write', path)` is awaited ahead of each read and write, and may throw or pause.
 */
export function watchedDisk({ overrides, before } = {}) {
  const disk = { ...nodePorts.disk, ...overrides };
  const [calls, faults, openFiles] = [[], [], new Set()];
  function note(call, path, to) {
    calls.push({ call, path, to });
    const fault = faults.find((fault) => fault.times > 0 && fault.call === call && fault.name.test(basename(path)));
    if (!fault) return;
    fault.times--;
    throw Object.assign(new Error(`${fault.code}: ${call} ${path}`), { code: fault.code });
  }
  const noted = (call) => async (path, ...rest) => {
    note(call, path, ...rest);
    return disk[call](path, ...rest);
  };
  const opening = (call, method) => async (path) => {
    const file = await noted(call)(path);
    const entry = { path };
    openFiles.add(entry);
    return {
      size: file.size,
      async [method](...args) {
        if (method === 'write') note(method, path);
        if (before) await before(method, path);
        return file[method](...args);
      },
      close() {
        openFiles.delete(entry);
        file.close();
      },
    };
  };
  return {
    port: { ...disk, open: opening('open', 'read'), create: opening('create', 'write'), publish: noted('publish'), makeFolder: noted('makeFolder') },
    calls,
    openFiles,
    /** Makes the next calls on files whose names match fail. Gives a function that ends the fault. */
    fail(call, name, code, times = Infinity) {
      const fault = { call, name, code, times };
      faults.push(fault);
      return () => void (fault.times = 0);
    },
  };
}
