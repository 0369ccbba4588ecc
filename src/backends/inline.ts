import { hostname } from 'node:os';
import { getHeapStatistics } from 'node:v8';
import { isSandboxed } from '../closure/executor-side.ts';
import { releaseAmbientStorage, runOutsideAttempts } from '../executor/task-context.ts';
import { Executor } from '../executor/executor.ts';
import { sharedProcessPorts } from '../ports/node.ts';
import type { ExecutorLink, ExecutorListener, ExecutorSetup } from '../protocol/backend.ts';
import { allowDirectOutput } from './output.ts';
import { threadProfiler } from './profiler.ts';

let running = 0;

/** Runs an executor in the driver's own thread. Messages still take a turn of the event loop each way. */
export function startInline(setup: ExecutorSetup, listener: ExecutorListener): ExecutorLink {
  const later = (work: () => void): void => runOutsideAttempts(() => sharedProcessPorts.clock.soon(work));
  const noteOutput = allowDirectOutput();
  const settings = { ...setup.settings, driverHeapBytes: getHeapStatistics().heap_size_limit };
  const ports = { ...sharedProcessPorts, profiler: threadProfiler };
  const executor = new Executor({ ...setup, settings }, ports, (messages) => {
    noteOutput();
    later(() => listener.onMessages(messages));
  });
  running++;
  let killed = false;
  return {
    pid: process.pid,
    host: hostname(),
    send: (messages) => later(() => executor.receive(messages)),
    kill() {
      if (killed) return;
      killed = true;
      executor.halt();
      later(() => {
        listener.onExit('was stopped');
        running--;
        if (isSandboxed && running === 0) releaseAmbientStorage();
      });
    },
  };
}
