import type { VNode } from 'preact';
import { SkewChart } from '../drawings/skew-chart.tsx';
import { count, counted, duration } from '../format.ts';
import type { Attempt, Model } from '../model/model.ts';
import { recordsReadBy } from '../model/progress.ts';
import { quantile, sortedValues } from '../model/quantiles.ts';
import { AttemptLink, Card, Empty } from '../parts.tsx';

/** A task stands out when it has this many times the median, and more than mere noise would explain. */
const SKEW_RATIO = 2;
const NOISE_MS = 100;
const NOISE_RECORDS = 100;

interface Spread {
  readonly largest: Attempt;
  readonly median: number;
  readonly limit: number;
  readonly isUneven: boolean;
}

function spreadOf(tasks: readonly Attempt[], valueOf: (attempt: Attempt) => number, noise: number): Spread {
  const largest = tasks.reduce((a, b) => (valueOf(b) > valueOf(a) ? b : a));
  // A task that has only just begun says nothing of what is usual.
  const finished = tasks.filter(({ end }) => end);
  const median = quantile(sortedValues(finished, valueOf), 0.5);
  const limit = Math.max(SKEW_RATIO * median, median + noise);
  return { largest, median, limit, isUneven: valueOf(largest) > limit };
}

interface Props {
  readonly model: Model;
  /** At least one. */
  readonly winners: readonly Attempt[];
  /** In the order in which they began. */
  readonly running: readonly Attempt[];
}

/** Compares a stage's tasks, each by its successful attempt or else by the one that has been running longest. */
export function Skew({ model, winners, running }: Props): VNode {
  const byPartition = new Map([...running.toReversed(), ...winners].map((each) => [each.start.partitionId, each]));
  const tasks = [...byPartition.values()];
  if (tasks.length === 1) {
    return (
      <Card title="Skew">
        <Empty>Only one task has succeeded, so there is nothing to compare.</Empty>
      </Card>
    );
  }
  const time = spreadOf(tasks, (attempt) => model.durationOf(attempt), NOISE_MS);
  const records = spreadOf(tasks, recordsReadBy, NOISE_RECORDS);
  const slowest = time.largest;
  const even = records.isUneven ? 'Even in time' : 'Even';
  const verdict = time.isUneven ? 'Uneven' : tasks.length > winners.length ? `${even} so far` : even;
  const read = (attempt: Attempt): string => {
    const amount = counted(recordsReadBy(attempt), 'record');
    return `${attempt.end ? `read ${amount}` : `has read ${amount} so far,`} against a median of ${count(records.median)}.`;
  };
  return (
    <Card title="Skew" aside="Duration by partition">
      <SkewChart model={model} attempts={tasks} medianMs={time.median} limitMs={time.limit} />
      <p class="caption">
        <b>{verdict}:</b> the slowest, <AttemptLink attempt={slowest} />,{' '}
        {slowest.end ? 'took' : 'is still running after'} {duration(model.durationOf(slowest))} against a median of{' '}
        {duration(time.median)}.{recordsReadBy(slowest) > 0 && ` It ${read(slowest)}`}
        {records.isUneven && records.largest !== slowest && (
          <>
            {' '}
            The largest, <AttemptLink attempt={records.largest} />, {read(records.largest)}
          </>
        )}
      </p>
    </Card>
  );
}
