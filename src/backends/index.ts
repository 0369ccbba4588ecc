import type { Backend } from '../protocol/backend.ts';
import { startInline } from './inline.ts';
import { Janitor } from './janitor.ts';
import { startProcess } from './process.ts';
import { startThread } from './thread.ts';

const STARTERS = { process: startProcess, thread: startThread, inline: startInline };

export type BackendName = keyof typeof STARTERS;

export const BACKEND_NAMES = Object.keys(STARTERS) as BackendName[];

export function createBackend(name: BackendName): Backend {
  const janitor = new Janitor();
  return {
    start: (setup, listener) => STARTERS[name](setup, listener, janitor),
    startLocal: startInline,
    removeOnExit: (path) => janitor.watch({ path }),
    close: () => janitor.close(),
  };
}
