import type { Flow } from '../../pipeline/flow.ts';
import type { Unpack } from '../../plan/packed.ts';
import type { NodeSpec } from '../../protocol/plan.ts';
import type { Attempt } from '../attempt.ts';

/** What an operator has to work with, for one partition. */
export interface OperatorInput<Split = unknown> {
  readonly attempt: Attempt;
  readonly spec: NodeSpec;
  readonly partition: number;
  /** What the operator's layout sent for this partition. */
  readonly split: Split;
  readonly unpack: Unpack;
  /** A partition of an input, from its shuffle if it has one. By default, the same partition of the first input. */
  parent(index?: number, partition?: number): Promise<Flow>;
}
