import { existsSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { createRequire } from '../closure/executor-side.ts';
import { formatBytes } from '../protocol/errors.ts';
import type { Settings } from '../protocol/settings.ts';
import { heapBytesOf } from '../storage/heap-size.ts';
import { START_FOLDER } from './flags.ts';

const ENTRY = 'stagelet-executor.js';

let hasStarted = false;

export function markAsStarted(): void {
  hasStarted = true;
}

/** Whether this is an executor that is still running what `--import` or `--require` named. */
export const isPreloading = (): boolean => !hasStarted && basename(process.argv[1] ?? '') === ENTRY;

/** The script that executors run. It lies beside this one, unless a bundler has moved stagelet into the program. */
export function executorEntry(): string {
  const beside = import.meta.url && join(dirname(fileURLToPath(import.meta.url)), ENTRY);
  if (beside && existsSync(beside)) return beside;
  // A bundler may have dropped `import.meta.url`, or fixed it at a folder of the machine that made the bundle.
  const bundle = beside && existsSync(dirname(beside)) ? beside : resolve(START_FOLDER, process.argv[1] ?? ENTRY);
  try {
    const manifest = createRequire(bundle).resolve('stagelet/package.json');
    return join(dirname(manifest), 'dist', ENTRY);
  } catch (cause) {
    const advice = 'Keep the stagelet package installed where the bundle runs, and mark it as external.';
    throw new Error(`Cannot find the script that executors run, because stagelet was bundled. ${advice}`, { cause });
  }
}

const MiB = 1024 * 1024;

/**
 * V8's limits for an executor. A larger nursery lets more batches die young, where it can be afforded. V8 would start
 * its full collections at a few megabytes, and each throws optimised code away, so they wait for an eighth of `memory`.
 */
export function heapLimits(settings: Settings): Record<'oldSpaceMb' | 'firstOldSpaceMb' | 'semiSpaceMb', number> {
  const memoryMb = Math.ceil(settings.memoryBytes / MiB);
  return {
    oldSpaceMb: heapBytesOf(settings) / MiB,
    firstOldSpaceMb: Math.min(Math.ceil(memoryMb / 8), 256),
    semiSpaceMb: memoryMb >= 2048 ? 64 : memoryMb >= 768 ? 32 : 16,
  };
}

export function outOfMemory({ memoryBytes }: Settings): string {
  return (
    `ran out of heap memory, with 'memory' at ${formatBytes(memoryBytes)}. Raise that option, use more partitions, or ` +
    'hold less at once: toArray() and the group of one key must each fit in memory'
  );
}

/** Words an executor's exit. `wasReady` says whether it ever sent a message: if not, no task is to blame. */
export function exited(code: number | null, wasReady: boolean): string {
  if (!wasReady)
    return `exited with code ${code} while starting. Check NODE_OPTIONS and what Node's flags preload, and that stagelet is installed whole`;
  return `exited with code ${code}. A task must not call process.exit() or leave an error uncaught; throw to fail it`;
}
