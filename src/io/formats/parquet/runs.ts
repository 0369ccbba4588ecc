/**
 * Decodes `output.length` numbers of `width` bits each from Parquet's mix of repeated and bit-packed runs, which holds
 * levels and the indexes into a dictionary. Throws if the bytes end first.
 */
export function readRuns(bytes: Uint8Array, width: number, output: Int32Array): Int32Array {
  if (!(width <= 32)) throw new Error('its indexes are too wide');
  if (width === 0) return output;
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const mask = width === 32 ? -1 : 2 ** width - 1;
  let at = 0;
  for (let filled = 0; filled < output.length;) {
    let header = 0;
    for (let shift = 0, byte = 128; byte >= 128; shift += 7) {
      byte = view.getUint8(at++);
      header |= (byte & 127) << shift;
    }
    const isPacked = (header & 1) === 1;
    const end = Math.min(output.length, filled + (header >>> 1) * (isPacked ? 8 : 1));
    if (isPacked) {
      unpack(view, at, width, mask, output, filled, end);
      at += (header >>> 1) * width;
    } else {
      let value = 0;
      for (let shift = 0; shift < width; shift += 8) value |= view.getUint8(at++) << shift;
      output.fill(value, filled, end);
    }
    filled = end;
  }
  return output;
}

function unpack(
  view: DataView,
  start: number,
  width: number,
  mask: number,
  output: Int32Array,
  from: number,
  to: number,
): void {
  // A number that is narrow enough, and not at the very end, lies within the four bytes at its start.
  const lastWord = width <= 25 ? view.byteLength - 4 : -1;
  for (let index = from, at = start, bit = 0; index < to; index++) {
    let value: number;
    if (at <= lastWord) value = view.getInt32(at, true) >>> bit;
    else {
      value = view.getUint8(at) >>> bit;
      for (let next = at + 1, got = 8 - bit; got < width; next++, got += 8) value |= view.getUint8(next) << got;
    }
    output[index] = value & mask;
    at += (bit + width) >>> 3;
    bit = (bit + width) & 7;
  }
}
