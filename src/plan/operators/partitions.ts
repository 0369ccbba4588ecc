import { countOf, type DurableUnit } from '../layout.ts';
import type { Packed } from '../packed.ts';
import { directPartitioning } from '../partitioning.ts';
import { operator, type UserFunction } from './declaration.ts';

export type Fold = UserFunction<[total: unknown, value: unknown]>;

/** How a partition becomes one total: from `zero`, or else from its first record. */
export interface Folding {
  readonly zero?: Packed;
  readonly fn: Fold;
}

/** The numbers for one partition's records. With a `count`, any other number of records is an error. */
export interface Numbering {
  readonly first: number;
  readonly step: number;
  readonly count?: number;
}

export interface CommandSpec {
  /** A line for the shell, or a program and its arguments. */
  readonly command: string | readonly string[];
  readonly cwd?: string;
  readonly env?: Readonly<Record<string, string>>;
}

/** At most `limit` calls start in any `intervalMs`, over all the operators that have this `id`. */
export interface RateLimit {
  readonly id: string;
  readonly limit: number;
  readonly intervalMs: number;
}

/** Operators that read the same partition of their one input, and are not fused with their neighbours. */
export const PARTITION_OPERATORS = {
  mapPartitions: operator<{
    fn: UserFunction<[...index: number[], records: unknown]>;
    withIndex: boolean;
    planning: { keepsPartitioner?: boolean; isBarrier: boolean };
  }>(({ planning }) => planning),
  /** Which calls fail is a matter of luck, so with `onError` a rerun may give other records. */
  mapAsync: operator<{
    fn: UserFunction;
    onError: 'skip' | UserFunction<[error: unknown, record: unknown]> | undefined;
    tuning: { concurrency: number; retries: number; retryDelayMs: number; rateLimit: RateLimit | undefined };
  }>(({ onError }) => ({ isPerRecord: true, mayVary: onError !== undefined })),
  mapBatches: operator<{ fn: UserFunction<[records: unknown[]]>; size: number | undefined }>(({ size }) => ({
    dependsOnOrder: size !== undefined,
  })),
  glom: operator({ dependsOnOrder: true }),
  pipe: operator<CommandSpec>(),

  /** The same records, kept for later programs. `NodeSpec.durable` tells executors where, and how to compute them. */
  durable: operator<{ planning: { name: string; version: string | undefined } }, readonly DurableUnit[]>(
    { keepsPartitioner: true },
    (_, context) => context.findStored(),
  ),

  /** Pairs each record with a number: its position among all, or else any that is unique. */
  numbered: operator<{ planning: { isConsecutive: boolean } }, Numbering>(
    { dependsOnOrder: true },
    async ({ planning }, context) => {
      const partitionCount = countOf(context.inputs[0]!);
      if (!planning.isConsecutive) return { partitionCount, splitOf: (at) => ({ first: at, step: partitionCount }) };
      const counts = partitionCount > 1 ? await context.countRecords() : [];
      const firsts = [0];
      for (const count of counts) firsts.push(firsts.at(-1)! + count);
      return { partitionCount, splitOf: (at) => ({ first: firsts[at]!, step: 1, count: counts[at] }) };
    },
  ),

  /** Gives a pair of the partition's number and its total, if it has one. */
  partial: operator<Folding>({}, (_, { inputs }) => {
    const partitionCount = countOf(inputs[0]!);
    return { partitionCount, partitioning: directPartitioning(partitionCount) };
  }),
};
