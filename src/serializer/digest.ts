import { createHash, type Hash } from 'node:crypto';
import { types } from 'node:util';

const FLUSH_LENGTH = 1 << 16;

/** Node refuses to hash 2 GiB in one call. */
const HASHED_AT_ONCE = 2 ** 30;

export function addBytes(hash: Hash, bytes: Uint8Array): Hash {
  for (let at = 0; at < bytes.length; at += HASHED_AT_ONCE) hash.update(bytes.subarray(at, at + HASHED_AT_ONCE));
  return hash;
}

/**
 * A 128-bit hash of plain data without cycles, in hex. Unlike V8's serialisation, it does not depend on how the engine
 * happens to hold a string or a number. Fields that are `undefined` do not count, and nor does the order of fields.
 * `replace` may give a stand-in for any object. Stored durable work is found by these hashes, so they must not change.
 */
export function digestOf(root: unknown, replace: (value: object) => unknown = (value) => value): string {
  const hash = createHash('sha256');
  let text = '';
  function flush(): void {
    hash.update(text, 'utf16le');
    text = '';
  }
  function add(given: unknown): void {
    const value = typeof given === 'object' && given !== null ? replace(given) : given;
    if (typeof value === 'string') text += `"${value.length}:${value}`;
    else if (typeof value !== 'object' || value === null)
      text += `${typeof value} ${Object.is(value, -0) ? '-0' : String(value)};`;
    else if (types.isAnyArrayBuffer(value)) add(new Uint8Array(value));
    else if (types.isUint8Array(value)) {
      text += `bytes ${value.length}:`;
      flush();
      addBytes(hash, value);
    } else if (Array.isArray(value)) {
      text += `[${value.length}:`;
      for (const item of value) add(item);
    } else if (Object.prototype.toString.call(value) !== '[object Object]') {
      throw new TypeError(
        `Cannot take a fingerprint of ${Object.prototype.toString.call(value)}, which is not plain data.`,
      );
    } else {
      text += '{';
      const fields = Object.entries(value).filter(([, field]) => field !== undefined);
      add(fields.sort(([a], [b]) => (a < b ? -1 : 1)));
    }
    if (text.length > FLUSH_LENGTH) flush();
  }
  add(root);
  flush();
  return hash.digest('hex').slice(0, 32);
}
