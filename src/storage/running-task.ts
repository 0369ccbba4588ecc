import type { Claimant } from '../glue/claimant.ts';
import type { Pacer } from '../pipeline/flow.ts';
import type { FetchFailure } from '../protocol/messages.ts';
import type { TaskMetrics } from '../protocol/metrics.ts';
import type { Settings } from '../protocol/settings.ts';
import type { OpenFiles } from './scratch.ts';
import type { TaskMemory } from './task-memory.ts';

/** An attempt, as storage and shuffles see it. */
export interface RunningTask extends Claimant, Pacer {
  readonly settings: Settings;
  readonly metrics: TaskMetrics;
  readonly files: OpenFiles;
  readonly memory: TaskMemory;
  /** Records the failure, so that user code cannot hide it, and throws. */
  failFetch(failure: FetchFailure, error: Error): never;
}
