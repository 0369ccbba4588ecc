// Node does not exit until its thread pool is idle, so `process.exit()` would wait for a query to end. The main thread
// therefore interrupts its own queries as it exits, and has worker threads interrupt theirs, since they get no such event.

import { clearInterval, setInterval } from 'node:timers';
import { getEnvironmentData, isMainThread, setEnvironmentData } from 'node:worker_threads';

const KEY = 'stagelet.sql.exit';
const [IS_EXITING, OPEN_IN_WORKERS] = [0, 1];
const POLL_MS = 50;
const MAX_WAIT_MS = 1000;

// This runs on import, since a thread inherits only what was set before it started.
const shared = (getEnvironmentData(KEY) as Int32Array | undefined) ?? new Int32Array(new SharedArrayBuffer(8));
setEnvironmentData(KEY, shared);

const interrupts = new Set<() => void>();

function onExit(): void {
  Atomics.store(shared, IS_EXITING, 1);
  for (const interrupt of interrupts) interrupt();
  for (let waitedMs = 0; waitedMs < MAX_WAIT_MS && Atomics.load(shared, OPEN_IN_WORKERS) > 0; waitedMs += POLL_MS)
    Atomics.wait(shared, IS_EXITING, 1, POLL_MS);
}

/** To be called before a query runs, by the driver and by the executor, either of which may be the main thread. */
export function watchExit(): void {
  if (isMainThread && !process.listeners('exit').includes(onExit)) process.on('exit', onExit);
}

/** Calls `interrupt` if the process begins to exit. It gives a function that withdraws that. */
export function atExit(interrupt: () => void): () => void {
  if (isMainThread) {
    interrupts.add(interrupt);
    return () => void interrupts.delete(interrupt);
  }
  Atomics.add(shared, OPEN_IN_WORKERS, 1);
  const timer = setInterval(() => Atomics.load(shared, IS_EXITING) === 1 && interrupt(), POLL_MS).unref();
  return () => {
    clearInterval(timer);
    Atomics.sub(shared, OPEN_IN_WORKERS, 1);
  };
}
