// Hashes decide which partition of a checkpoint holds a key, so they must be the same in every release.
import * as kinds from './key-kind.ts';
import type { Fields } from './plain.ts';

const bits = new DataView(new ArrayBuffer(8));

/** Spreads every bit of an int32 over all the others, one to one. */
export function hashInt(value: number): number {
  let hash = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  hash = Math.imul(hash ^ (hash >>> 13), 0xc2b2ae35);
  return hash ^ (hash >>> 16);
}

function combine(hash: number, part: number): number {
  const product = Math.imul(hash ^ part, 0x9e3779b1);
  return product ^ (product >>> 15);
}

export function hashString(text: string): number {
  let hash = 0x2f0b4c47;
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 0x01000193);
  return hashInt(hash);
}

function hashNumber(value: number): number {
  if ((value | 0) === value) return hashInt(value | 0);
  if (value !== value) return 0x6b43a9b5;
  bits.setFloat64(0, value);
  return hashInt(hashInt(bits.getInt32(0)) ^ bits.getInt32(4));
}

/** An int32 that equal keys share. Throws a TypeError for what cannot be a key. */
export function hashKey(key: unknown): number {
  if (typeof key === 'string') return hashString(key);
  return typeof key === 'number' ? hashNumber(key) : hashCompound(key);
}

function hashCompound(key: unknown): number {
  try {
    return hashPart(key, 0);
  } catch (error) {
    throw kinds.explain(error, key);
  }
}

function hashPart(key: unknown, depth: number): number {
  if (typeof key === 'string') return hashString(key);
  if (typeof key === 'number') return hashNumber(key);
  const kind = kinds.kindOf(key, depth);
  let hash = Math.imul(kind + 1, 0x27d4eb2f);
  switch (kind) {
    case kinds.BOOLEAN:
      hash = combine(hash, key ? 1 : 0);
      break;
    case kinds.NUMERIC:
      for (let rest = key as bigint; ; rest >>= 32n) {
        hash = combine(hash, Number(BigInt.asIntN(32, rest)));
        if (rest === 0n || rest === -1n) break;
      }
      break;
    case kinds.DATE:
      hash = combine(hash, hashNumber((key as Date).getTime()));
      break;
    case kinds.ARRAY:
    case kinds.BINARY: {
      const elements = key as ArrayLike<unknown>;
      for (let i = 0; i < elements.length; i++) hash = combine(hash, hashPart(elements[i], depth + 1));
      break;
    }
    case kinds.OBJECT:
    case kinds.INSTANCE:
      if (kind === kinds.INSTANCE) hash ^= hashString(kinds.classNameOf(key as object));
      // A sum does not depend on the order of the fields.
      for (const name of Object.keys(key as object)) {
        hash = (hash + combine(hashInt(hashString(name)), hashPart((key as Fields)[name], depth + 1))) | 0;
      }
      break;
    case kinds.LINK:
      hash = combine(hash, hashString((key as URL).href));
  }
  return hashInt(hash);
}
