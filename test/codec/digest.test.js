import { createHash } from 'node:crypto';
import { expect, test } from 'vitest';
import { addBytes } from '../../src/serializer/digest.ts';

test('bytes of over 2 GiB, as in a large broadcast, are hashed to their end', () => {
  const bytes = new Uint8Array(2 ** 31 + 1).fill(1, -1);
  const expected = createHash('sha1').update(bytes.subarray(0, 2 ** 31 - 1)).update(bytes.subarray(2 ** 31 - 1));
  expect(addBytes(createHash('sha1'), bytes).digest('hex')).toBe(expected.digest('hex'));
});
