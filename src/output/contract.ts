// How a save becomes visible. Attempts stage their parts where no reader looks, and the driver then commits those of the
// winners: by a rename in `local.ts`, and under a marker in `s3.ts`. Start with `PrepareOutput` below, then `local.ts`.

import type { Receipt, Staging } from '../protocol/plan.ts';
import type { ActionRun, JobSpec } from '../scheduler/jobs/action-run.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';

export interface Destination {
  readonly path: string;
  readonly overwrite: boolean;
}

/** Runs the job that writes the parts. Gives the receipt of each partition's winning attempt. */
export type StageParts = (staging: Staging, beginUpload?: JobSpec['beginUpload']) => Promise<Receipt[]>;

/** Has the parts staged, makes them the output, and clears up whether or not that works. */
export type Commit = (extension: string, stageParts: StageParts) => Promise<void>;

/** Refuses a destination that will not do, before any record is computed. */
export type PrepareOutput = (scheduler: Scheduler, run: ActionRun, destination: Destination) => Promise<Commit>;

export function refuseExisting(path: string): never {
  throw new Error(`${path} exists already. Choose another path, or set the option 'overwrite'.`);
}
