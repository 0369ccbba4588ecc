import type { Outcome } from '../../machines/index.ts';
import { RecordError } from '../codec/index.ts';
import { DataError } from '../io/index.ts';
import { StoreError } from '../ports/store.ts';
import { FatalError, packError } from '../protocol/errors.ts';
import type { AttemptReport, FetchFailure } from '../protocol/messages.ts';
import { nonZeroMetrics, type TaskMetrics } from '../protocol/metrics.ts';
import type { AttemptAccumulators } from './accumulators.ts';

/** What a body that returns has made. */
export type Product = Pick<AttemptReport, 'mapStatus' | 'result'>;

interface EndedAttempt extends Pick<AttemptReport, 'attemptId' | 'failedInput'> {
  readonly accumulators: AttemptAccumulators;
  readonly metrics: TaskMetrics;
}

export const isFatal = (error: unknown): boolean =>
  error instanceof StoreError
    ? error.isLasting
    : [FatalError, RecordError, DataError].some((type) => error instanceof type);

export function reportOf(
  { attemptId, accumulators, metrics, failedInput }: EndedAttempt,
  outcome: Outcome,
  errors: readonly unknown[],
  product: Product | undefined,
  fetch: { failure: FetchFailure; error: Error } | undefined,
): AttemptReport {
  const report = { attemptId, outcome, metrics: nonZeroMetrics(metrics) };
  let updates;
  try {
    updates = accumulators.report(outcome === 'succeeded');
  } catch (error) {
    // An accumulator's value is a result too, and this one cannot travel.
    if (outcome === 'succeeded') return { ...report, outcome: 'failed', fatal: true, error: packError([error]) };
  }
  if (outcome === 'succeeded') return { updates, ...report, ...product };
  if (outcome === 'fetchFailed')
    return { ...report, updates, fetchFailure: fetch!.failure, error: packError([fetch!.error]) };
  const fatal = outcome === 'failed' && isFatal(errors[0]);
  return {
    ...report,
    updates,
    fatal,
    failedInput: outcome === 'failed' ? failedInput : undefined,
    error: errors.length > 0 ? packError(errors) : undefined,
  };
}
