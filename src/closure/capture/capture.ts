import { createHash } from 'node:crypto';
import { installDescriber } from '../describer.ts';
import type { Parcel, Part } from '../parcel.ts';
import { toBytes } from '../tape.ts';
import { HEAVY } from '../writer.ts';
import { classDescriber } from './describe.ts';
import { pack } from './packer.ts';

export interface CaptureOptions {
  /** What is being sent, such as `the function passed to map()`. */
  readonly name: string;
  readonly warn?: (message: string) => void;
}

const parts = new Map<string, WeakRef<Part>>();
const collected = new FinalizationRegistry<string>((id) => parts.get(id)?.deref() ?? parts.delete(id));

function partFor(bytes: Uint8Array): Part {
  const id = createHash('sha256').update(bytes).digest('hex').slice(0, 32);
  let part = parts.get(id)?.deref();
  if (!part) {
    part = { id, bytes };
    parts.set(id, new WeakRef(part));
    collected.register(part, id);
  }
  return part;
}

function captureValue(value: unknown, { name, warn }: CaptureOptions): Parcel {
  const packer = pack(value, { subject: name, warn });
  const { runs, handles } = packer;
  if (runs.length === 1) return { bytes: toBytes(packer.message()), parts: [], handles };
  const held = new Set<Part>();
  const pieces = runs.map(toBytes).map((bytes) => {
    if (bytes.length < HEAVY / 4) return bytes;
    const part = partFor(bytes);
    held.add(part);
    return part.id;
  });
  return { bytes: toBytes(packer.message(pieces)), parts: [...held], handles };
}

/**
 * Packs a value with all that it refers to, as it is now. Throws `ClosureError`.
 *
 * A program that can capture can also describe the classes of its records, from the start. A bundler drops both from
 * one that cannot.
 */
export const capture = /* @__PURE__ */ (() => {
  installDescriber(classDescriber);
  return captureValue;
})();

/** Does the one-off work of the first capture. */
export function warmUp(): void {
  const factor = [2];
  capture((x: number) => Math.abs(x) * factor[0]!, { name: 'a trial function' });
}
