import { BODY_SCOPE } from '../../protocol/plan.ts';
import type { AttemptRecord } from '../tasks/attempt-record.ts';

/** Merges the accumulators that count every attempt, whatever became of it. */
export function mergeEveryAttempt({ task, ending }: AttemptRecord): void {
  for (const { values } of ending!.updates ?? []) {
    for (const [id, value] of values) {
      const accumulator = task.set.plan.accumulatorOf(id);
      if (accumulator?.recipe.countFailedValues) accumulator.merge(value);
    }
  }
}

/**
 * Gives the function that merges the other accumulators of an attempt whose result was used: each whole partition of
 * each RDD once, and the stage's body once for each of its partitions.
 */
export function exactMergeOf({ task, ending }: AttemptRecord): (() => void) | undefined {
  const { plan, stage } = task.set;
  const updates = ending!.updates?.filter(({ complete }) => complete);
  if (!updates?.length) return undefined;
  return () => {
    for (const { scope, values } of updates) {
      const [rddId, rddPartition] = scope.split(':').map(Number);
      // An RDD that a checkpoint has cut from the lineage was counted by the job that wrote the checkpoint.
      const [counted, key] =
        scope === BODY_SCOPE ? [stage.counted, task.partition] : [plan.nodeOf(rddId!)?.counted, rddPartition!];
      if (!counted || counted.has(key)) continue;
      counted.add(key);
      for (const [id, value] of values) {
        const accumulator = plan.accumulatorOf(id);
        if (accumulator && !accumulator.recipe.countFailedValues) accumulator.merge(value);
      }
    }
  };
}
