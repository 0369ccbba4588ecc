import { type Check, checkOptions, isAbortSignal, isPositiveInteger, isString, recordOf } from '../check/index.ts';
import { AbortError, onAbort } from '../glue/abort.ts';
import { JobFailedError, messageOf } from '../protocol/errors.ts';
import type { ActionRun } from '../scheduler/jobs/action-run.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';
import { SlotQuota } from '../scheduler/slots/slot-quota.ts';
import { callSite, userFrames } from './dataset.ts';
import { layoutContextOf } from './layout-context.ts';
import { writeCheckpoint } from './persistence.ts';
import { chooseStatements } from './sql-statements.ts';
import type { ActionOptions } from './types.ts';

export const ACTION_CHECKS: Readonly<Record<keyof ActionOptions, Check>> = {
  signal: isAbortSignal,
  group: isString,
  properties: recordOf(isString),
  maxSlots: isPositiveInteger,
};

export interface OpenAction {
  readonly run: ActionRun;
  /** The error to reject with, for whatever went wrong. */
  failure(error: unknown): Error;
  close(): void;
}

/** Begins an action that may outlast one promise, as iterating does. Its options must have been checked. */
export function openAction(
  scheduler: Scheduler,
  method: string,
  { signal, group, properties, maxSlots }: ActionOptions = {},
): OpenAction {
  const frames = userFrames();
  const quota = maxSlots === undefined ? undefined : new SlotQuota(maxSlots, scheduler.settings.slots);
  const run: ActionRun = scheduler.begin(
    { name: `${method} at ${callSite(frames)}`, group, properties: { ...properties }, quota },
    {
      beforeLayout: chooseStatements,
      layoutContextOf: (node, root) => layoutContextOf({ scheduler, node }, root, run),
      writeCheckpoint: (node) => writeCheckpoint({ scheduler, node }, run),
    },
  );
  const stopFollowing = onAbort(signal, () =>
    run.cancel(new AbortError('The job was cancelled by its signal.', { cause: signal!.reason })),
  );
  return {
    run,
    failure(error) {
      if (error instanceof AbortError) return error;
      const failure =
        error instanceof JobFailedError
          ? error
          : new JobFailedError(`${method}() failed: ${messageOf(error)}`, { cause: error });
      // The stack shows where the user called the action, rather than where the engine made the error.
      return Object.assign(failure, { stack: [`${failure.name}: ${failure.message}`, ...frames].join('\n') });
    },
    close() {
      stopFollowing();
      scheduler.runs.delete(run);
    },
  };
}

/** Does an action's work, which may take any number of jobs. */
export async function act<T>(
  scheduler: Scheduler,
  method: string,
  options: ActionOptions | undefined,
  work: (run: ActionRun) => Promise<T>,
): Promise<T> {
  checkOptions(`${method}()`, options, ACTION_CHECKS);
  const { run, failure, close } = openAction(scheduler, method, options);
  try {
    return await work(run);
  } catch (error) {
    throw failure(error);
  } finally {
    close();
  }
}
