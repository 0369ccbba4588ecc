import type { Flow } from '../../pipeline/flow.ts';
import type { Unpack } from '../../plan/packed.ts';
import type { NodeSpec } from '../../protocol/plan.ts';
import type { Attempt } from '../attempt.ts';

/** How an asynchronous per-record operator tells a durable RDD below it which input its output is for. */
export interface InputProgress {
  /** The most input records whose output the next batch may hold. */
  limit(): number;
  /** To be called once the output for so many more input records, which may be none at all, has been yielded. */
  settle(count: number): void;
}

/** What an operator has to work with, for one partition. */
export interface OperatorInput<Split = unknown> {
  readonly attempt: Attempt;
  readonly spec: NodeSpec;
  readonly partition: number;
  /** What the operator's layout sent for this partition. */
  readonly split: Split;
  readonly unpack: Unpack;
  readonly progress?: InputProgress;
  /** A partition of an input, from its shuffle if it has one. By default, the same partition of the first input. */
  parent(index?: number, partition?: number): Promise<Flow>;
}
