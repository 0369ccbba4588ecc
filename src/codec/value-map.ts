import { registerIntrinsics } from '../serializer/intrinsics.ts';
import { hashKey } from './hash.ts';
import { keysEqual } from './order.ts';

type Index = Map<number, unknown[]>;

/** Each map's compound keys by hash. They are kept outside it, so that a copy of the entries is a whole copy. */
const indexes = new WeakMap<object, Index>();

function isCompound(key: unknown): boolean {
  return typeof key === 'object' && key !== null;
}

function remember(index: Index, key: unknown): void {
  const hash = hashKey(key);
  index.set(hash, [...(index.get(hash) ?? []), key]);
}

function indexOf(map: Map<unknown, unknown>): Index {
  let index = indexes.get(map);
  if (index === undefined) {
    index = new Map();
    indexes.set(map, index);
    for (const key of map.keys()) if (isCompound(key)) remember(index, key);
  }
  return index;
}

/** The key in the map that equals this one, or else this one. */
function storedKey<K>(map: Map<K, unknown>, key: K): K {
  if (!isCompound(key)) return key;
  return (
    (indexOf(map)
      .get(hashKey(key))
      ?.find((stored) => keysEqual(stored, key)) as K | undefined) ?? key
  );
}

/** A Map that finds compound keys by value. A key must not change while it is in the map. */
export class ValueMap<K, V> extends Map<K, V> {
  override get(key: K): V | undefined {
    return super.get(storedKey(this, key));
  }

  override has(key: K): boolean {
    return super.has(storedKey(this, key));
  }

  override set(key: K, value: V): this {
    const stored = storedKey(this, key);
    if (isCompound(stored) && !super.has(stored)) remember(indexOf(this), stored);
    return super.set(stored, value);
  }

  override delete(key: K): boolean {
    const stored = storedKey(this, key);
    if (!super.delete(stored)) return false;
    if (isCompound(stored)) {
      const index = indexOf(this);
      const hash = hashKey(stored);
      const others = index.get(hash)?.filter((other) => other !== stored) ?? [];
      if (others.length > 0) index.set(hash, others);
      else index.delete(hash);
    }
    return true;
  }

  override clear(): void {
    indexes.delete(this);
    super.clear();
  }
}

// Test frameworks call two collections equal only if they have the same constructor.
Object.defineProperty(ValueMap.prototype, 'constructor', { value: Map });

// The class travels by this name, which object files therefore hold.
registerIntrinsics({ ValueMap });
