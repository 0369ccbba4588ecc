// How a save becomes visible. Attempts stage their parts where no reader looks, and the driver then commits those of the
// winners. A whole folder on a disk takes its place by a rename, in `local.ts`. Any other commit changes a folder file by
// file under a marker, in `in-place.ts`, which `s3.ts` and `local.ts` both use. `mending.ts` deals with such a
// commit whose driver has died. Start with `PrepareOutput` below, then `local.ts`.

import type { SinkName } from '../io/index.ts';
import type { Receipt, Staging } from '../protocol/plan.ts';
import type { ActionRun, JobSpec } from '../scheduler/jobs/action-run.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';

export const SAVE_MODES = ['error', 'overwrite', 'append', 'overwritePartitions'] as const;
export type SaveMode = (typeof SAVE_MODES)[number];

export interface Destination {
  readonly path: string;
  readonly mode: SaveMode;
  readonly format: SinkName;
  /** Empty for an output that is not partitioned. */
  readonly partitionBy: readonly string[];
}

/** Runs the job that writes the parts. Gives a receipt for each file of the winning attempts. */
export type StageParts = (staging: Staging, beginUpload?: JobSpec['beginUpload']) => Promise<Receipt[]>;

/** Has the parts staged, makes them the output, and clears up whether or not that works. */
export type Commit = (extension: string, stageParts: StageParts) => Promise<void>;

/** Refuses a destination that will not do, before any record is computed. */
export type PrepareOutput = (scheduler: Scheduler, run: ActionRun, destination: Destination) => Promise<Commit>;

export function refuseExisting(path: string): never {
  throw new Error(`${path} exists already. Choose another path, or set the option 'overwrite' or 'mode'.`);
}
