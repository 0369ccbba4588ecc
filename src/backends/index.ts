import type { Backend } from '../protocol/backend.ts';
import { startInline } from './inline.ts';
import { Janitor } from './janitor.ts';
import { OutputRelay } from './output.ts';
import { startProcess } from './process.ts';
import { startThread } from './thread.ts';

// Runs executors on the driver's machine: as child processes, as threads, or inline. Start with `process.ts`, the
// default. The child runs `executor-main.ts`, and the two talk through `channel.ts`. `output.ts` passes on what tasks
// print, and `janitor.ts` cleans up after a driver that is killed.

const STARTERS = { process: startProcess, thread: startThread, inline: startInline };

export type BackendName = keyof typeof STARTERS;

export const BACKEND_NAMES = Object.keys(STARTERS) as BackendName[];

export function createBackend(name: BackendName): Backend {
  const janitor = new Janitor();
  return {
    isInline: name === 'inline',
    start: (setup, listener) => STARTERS[name](setup, listener, janitor),
    startLocal: startInline,
    flushOutput: OutputRelay.flush,
    removeOnExit: (path, restoreTo) => janitor.watch({ path, restoreTo }),
    async close() {
      // Disposing of perExecutor values may have printed something.
      await OutputRelay.flush(false);
      await janitor.close();
    },
  };
}
