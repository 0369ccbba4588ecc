import { show } from '../check/index.ts';
import { hashKey, RangeBounds } from '../codec/index.ts';
import type { Unpack } from '../plan/packed.ts';
import type { ShuffleWrite } from '../protocol/plan.ts';

/** The attempts of a stage share their bounds, or each would pay for every partition after the shuffle. */
const sharedBounds = new WeakMap<ShuffleWrite['routing'], RangeBounds>();

/** The function from a key to its bucket. */
export function routerOf({ routing, partitionCount }: ShuffleWrite, unpack: Unpack): (key: unknown) => number {
  switch (routing.kind) {
    case 'hash':
      return (key) => (hashKey(key) >>> 0) % partitionCount;
    case 'direct':
      return (key) => key as number;
    case 'range': {
      const bounds = sharedBounds.get(routing) ?? new RangeBounds(unpack(routing.bounds));
      sharedBounds.set(routing, bounds);
      return routing.ascending ? (key) => bounds.indexOf(key) : (key) => partitionCount - 1 - bounds.indexOf(key);
    }
    case 'custom': {
      const partitioner = unpack(routing.partitioner);
      return (key) => {
        const partition = partitioner.getPartition(key);
        if (Number.isInteger(partition) && partition >= 0 && partition < partitionCount) return partition;
        throw new RangeError(
          `getPartition() must give a whole number from 0 to ${partitionCount - 1}, ` +
            `but for the key ${show(key)} it gave ${show(partition)}.`,
        );
      };
    }
  }
}
