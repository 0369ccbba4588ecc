import * as v8 from 'node:v8';

// V8 reads what its older versions wrote, but refuses what is marked with a newer format than its own. Bytes that it has
// serialised go to other machines and into files, so they are marked with the oldest format that describes them.

/** What Node 20 to 26 write, and the newest that they read. */
const COMMON_FORMAT = 15;
/** Node 27's format differs only in allowing the lengths of buffers to exceed 32 bits. */
const WIDE_FORMAT = 16;
const MAX_NARROW_BYTES = 2 ** 32 - 1;

/** A header is the byte 0xff, and then the format. */
const FORMAT_OFFSET = 1;

/** Changes the header that starts at `start`, where the same bytes would have been written in the common format. */
export function markPortable<Bytes extends Uint8Array>(bytes: Bytes, start = 0): Bytes {
  const at = start + FORMAT_OFFSET;
  if (bytes[at] === WIDE_FORMAT && bytes.length <= MAX_NARROW_BYTES) bytes[at] = COMMON_FORMAT;
  return bytes;
}

export const serialize = (value: unknown): Buffer => markPortable(v8.serialize(value));

/** The format in which this process writes. Processes that differ in it cannot work together. */
export const WRITTEN_FORMAT = serialize(null)[FORMAT_OFFSET]!;

const NEWEST_FORMAT = v8.serialize(null)[FORMAT_OFFSET]!;

/** V8's own refusal does not tell a newer format from damage. */
export function checkReadable(bytes: Uint8Array): void {
  const format = bytes[FORMAT_OFFSET] ?? 0;
  if (format <= NEWEST_FORMAT) return;
  throw new Error(
    `Cannot read data in V8's format ${format}: Node ${process.versions.node} reads up to ${NEWEST_FORMAT}. Use a Node ` +
      'as new as the one that wrote it.',
  );
}
