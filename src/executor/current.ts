import { AsyncLocalStorage } from 'node:async_hooks';
import type { AttemptAccumulators } from './accumulators.ts';
import type { TaskContext } from './task-context.ts';

/** What code under an attempt can reach without being passed it. */
export interface Ambient {
  readonly context: TaskContext;
  readonly accumulators: AttemptAccumulators;
  /** The executor's `perExecutor` values, by id. */
  readonly lasting: Map<string, { readonly value: unknown; dispose(): Promise<void> }>;
}

/** Emptied when its attempt ends, so that a timer left behind finds no context. */
export interface AmbientHolder {
  ambient: Ambient | undefined;
}

const storage = new AsyncLocalStorage<AmbientHolder | undefined>();

export const currentAmbient = (): Ambient | undefined => storage.getStore()?.ambient;

/** Whether the running code was started by an attempt, which may have ended since. */
export const stemsFromAttempt = (): boolean => storage.getStore() !== undefined;

export const runInside = <T>(holder: AmbientHolder, work: () => T): T => storage.run(holder, work);

/** For the driver's code, where it shares a thread with attempts and may be called from one. */
export const runOutsideAttempts = <T>(work: () => T): T => storage.run(undefined, work);

/** Until this is called, Node 20 and 22 hold on to the storage, and so to all of the `vm` context that made it. */
export const releaseAmbientStorage = (): void => storage.disable();
