import { hostname } from 'node:os';
import { getHeapStatistics } from 'node:v8';
import { isSandboxed } from '../closure/executor-side.ts';
import { releaseAmbientStorage, runOutsideAttempts } from '../executor/task-context.ts';
import type { Executor } from '../executor/executor.ts';
import { sharedProcessPorts } from '../ports/node.ts';
import type { ExecutorLink, ExecutorListener, ExecutorSetup } from '../protocol/backend.ts';
import { messageOf } from '../protocol/errors.ts';
import { allowDirectOutput } from './output.ts';
import { threadProfiler } from './profiler.ts';

let running = 0;

/** Runs an executor in the driver's own thread. Messages still take a turn of the event loop each way. */
export function startInline(setup: ExecutorSetup, listener: ExecutorListener): ExecutorLink {
  const later = (work: () => void): void => runOutsideAttempts(() => sharedProcessPorts.clock.soon(work));
  const noteOutput = allowDirectOutput();
  const settings = { ...setup.settings, driverHeapBytes: getHeapStatistics().heap_size_limit };
  const ports = { ...sharedProcessPorts, profiler: threadProfiler };
  let executor: Executor | undefined;
  let hasEnded = false;
  const end = (reason: string): void => {
    if (hasEnded) return;
    hasEnded = true;
    executor?.halt();
    later(() => {
      listener.onExit(reason);
      running--;
      if (isSandboxed && running === 0) releaseAmbientStorage();
    });
  };
  running++;
  // Most drivers run no attempt, and start sooner without that code.
  const started = import('../executor/executor.ts')
    .then(({ Executor }) => {
      if (hasEnded) return;
      executor = new Executor({ ...setup, settings }, ports, (messages) => {
        noteOutput();
        later(() => listener.onMessages(messages));
      });
    })
    .catch((error: unknown) => end(`could not be started: ${messageOf(error)}`));
  return {
    pid: process.pid,
    host: hostname(),
    send: (messages) => void started.then(() => later(() => executor?.receive(messages))),
    kill: () => end('was stopped'),
  };
}
