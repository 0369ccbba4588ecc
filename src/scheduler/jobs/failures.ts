import type { TaskFailure } from '../../../machines/index.ts';
import { JobFailedError, messageOf } from '../../protocol/errors.ts';
import type { AttemptRecord } from '../tasks/attempt-record.ts';
import type { Stage } from './stage.ts';

// The words for each way in which a job fails.

const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? '' : 's'}`;

export function stageFailure(stage: Stage, problem: string, cause?: unknown): JobFailedError {
  return new JobFailedError(`Job failed in ${stage}: ${problem}`, {
    stageId: stage.stageId,
    ...(cause !== undefined && { cause }),
  });
}

export function taskFailure({ task, ending, executor }: AttemptRecord, why: TaskFailure | 'barrier'): JobFailedError {
  const { launches, maxRetries } = task.actor.getSnapshot().context;
  const { stage } = task.set;
  const note = {
    tooManyFailures: '',
    tooManyRetries: `, having reached the limit of ${maxRetries} that were lost, killed or denied a commit`,
    fatal: ', since no retry can help',
    barrier: ', since a barrier stage that delivers results is not retried',
  }[why];
  const worker = executor.link.worker ? `, on worker '${executor.link.worker.name}'` : '';
  const where = `${stage}, partition ${task.partition}${worker}, after ${counted(launches, 'attempt')}${note}`;
  const { text, file, line } = ending!.failedInput ?? {};
  const details = { cause: ending!.error, stageId: stage.stageId, partitionId: task.partition, file, line };
  return new JobFailedError(`Job failed in ${where}: ${messageOf(ending!.error)}${text ? `\n${text}` : ''}`, details);
}

export function repeatedStageFailure({ task, ending }: AttemptRecord, lastLoss: string | undefined): JobFailedError {
  const { stage } = task.set;
  const limit = `the limit of ${counted(stage.failures, 'failed stage attempt')} in a row was reached`;
  const loss = lastLoss === undefined ? '' : ` The last executor to be lost ${lastLoss}.`;
  const last = `In the last, partition ${task.partition} failed: ${messageOf(ending!.error)}`;
  return stageFailure(stage, `${limit}. ${last}${loss}`, ending!.error);
}

export function rollbackFailure(why: string): string {
  return (
    'some output of an indeterminate stage was lost. Such a stage, as for sc.sql, a repartition() after a shuffle or a ' +
    `mapAsync() with 'onError', may differ each time, so all that depends on it must run again, but ${why}. ` +
    'Call checkpoint() on the RDD before the repartition or other shuffle, or on the query, and run an action on it.'
  );
}
