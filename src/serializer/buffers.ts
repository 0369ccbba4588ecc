/** What `ArrayBuffer` has gained since the version of the language that stagelet is checked against. */
type Resizable = ArrayBuffer & { resizable: boolean; maxByteLength: number; resize(byteLength: number): void };

/** `slice` would give a buffer that cannot be resized. */
export const copyOfBuffer = (buffer: ArrayBuffer): ArrayBuffer =>
  (buffer as Resizable).resizable ? structuredClone(buffer) : buffer.slice(0);

/** Whether the view grows and shrinks with its buffer. No property says so, so it is tried on a copy. */
export function tracksLength(view: ArrayBufferView): boolean {
  if (!(view.buffer as Resizable).resizable) return false;
  const copy = structuredClone(view);
  const buffer = copy.buffer as Resizable;
  buffer.resize(Math.min(buffer.maxByteLength, buffer.byteLength + BigInt64Array.BYTES_PER_ELEMENT));
  if (copy.byteLength !== view.byteLength || view.byteLength === 0) return copy.byteLength !== view.byteLength;
  buffer.resize(view.byteOffset);
  try {
    // Each of these throws for a view of fixed length that its buffer no longer holds.
    return 'at' in copy ? (copy as Uint8Array).at(0) === undefined : copy.byteLength === 0;
  } catch {
    return false;
  }
}
