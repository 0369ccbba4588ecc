import { digestOf } from '../serializer/digest.ts';
import { foldPlan, type PlanNode } from './index.ts';
import type { Operator } from './operators/index.ts';
import { Packed } from './packed.ts';

type Identify = (packed: Packed) => string;

/** A hash of what an operator does to records, with `identify` for what is packed. Its layout is no part of that. */
export function operatorDigest(operator: Operator, identify: Identify): string {
  const options = operator.kind === 'files' && { ...operator.reading.options, partitions: undefined };
  const reading = options ? { ...operator.reading, options } : undefined;
  return digestOf({ ...operator, reading, planning: undefined, tuning: undefined }, (value) =>
    value instanceof Packed ? identify(value) : value,
  );
}

/** A durable RDD's `version`, which stands in for all the code above it. */
export const standInOf = ({ operator }: PlanNode): string | undefined =>
  operator.kind === 'durable' ? operator.planning.version : undefined;

/** A hash of a plan's code: its operators, and how they are joined. Ids, call sites and the input data do not count. */
export function fingerprintOf(root: PlanNode, identify: Identify): string {
  const digestOfNode = (node: PlanNode, inputs: string[]): string =>
    digestOf(standInOf(node) ?? [operatorDigest(node.operator, identify), inputs]);
  return foldPlan(root, digestOfNode, (node) => (standInOf(node) === undefined ? node.inputs : []));
}
