import { createHash } from 'node:crypto';
import { foldPlan } from './index.ts';
import type { PlanNode } from './index.ts';
import { Packed } from './packed.ts';

const digest = (data: string | Uint8Array): string => createHash('sha256').update(data).digest('hex');

/** A hash of a plan's operators and their parameters, with `identify` for what is packed. It ignores ids and names. */
export function fingerprintOf(root: PlanNode, identify: (packed: Packed) => string): string {
  function replace(this: Record<string, unknown>, key: string): unknown {
    const value = this[key];
    if (value instanceof Packed) return identify(value);
    if (value instanceof Uint8Array) return digest(value);
    if (key === 'tuning') return undefined;
    // A partitioning's routing has the packed form of its partitioner.
    if (key === 'original' && 'routing' in this) return undefined;
    return typeof value === 'number' ? [String(value)] : value;
  }
  return foldPlan<string>(root, ({ operator }, inputs) => digest(JSON.stringify([operator, inputs], replace)));
}
