import type { Flow } from '../../pipeline/flow.ts';
import type { Attempt } from '../attempt.ts';

/** A fresh copy of one of the user's functions or values, or `undefined` if there is none by that name. */
export type ClosureLookup = <T>(name: string) => T;

/** What an operator has to work with, for one partition. */
export interface OperatorInput {
  readonly attempt: Attempt;
  readonly rddId: number;
  readonly partition: number;
  /** What the driver sent for this partition. */
  readonly split: unknown;
  readonly closure: ClosureLookup;
  /** A partition of a narrow parent. By default, the same partition of the first. */
  parent(index?: number, partition?: number): Promise<Flow>;
}
