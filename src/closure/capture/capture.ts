import { createHash } from 'node:crypto';
import { installDescriber } from '../describer.ts';
import { isNativeCode, sourceOf } from '../../serializer/natives.ts';
import type { SerializedClosure, Part } from '../serialized-closure.ts';
import { LruCache } from '../lru-cache.ts';
import { addBytes } from '../../serializer/digest.ts';
import { toBytes } from '../../serializer/format.ts';
import { HEAVY } from '../../serializer/graph-writer.ts';
import { analyse } from './analyse.ts';
import { Bulks } from './bulk-writer.ts';
import { classDescriber } from './describe.ts';
import { identitiesIn } from './identities.ts';
import { asOneInspection } from './inspector.ts';
import { outlineOf } from './outline.ts';
import { pack, type Packer } from './packer.ts';
import type { SettingsWatch } from './settings.ts';
import { refuseMocks } from './mock-check.ts';

// The driver's side. packer.ts walks a value; analyse.ts reads each function's text, and inspector.ts its variables.
// origin.ts decides what is copied and what is named, and narrowing.ts which members of an object are needed.

export interface CaptureOptions {
  /** What is being sent, such as `the function passed to map()`. */
  readonly name: string;
  readonly warn?: (message: string) => void;
  /** Checks that executors have the settings of the packages that it uses. */
  readonly settings?: SettingsWatch;
  /** Whether tasks run in this very thread, and so can use the mocks of a test. */
  readonly isInline?: boolean;
  /** Whether each executor builds it only once. No two of its parts are then the same, so each can be freed when read. */
  readonly isBuiltOnce?: boolean;
}

const parts = new Map<string, WeakRef<Part>>();
const collected = new FinalizationRegistry<string>((id) => parts.get(id)?.deref() ?? parts.delete(id));

const hashOf = (bytes: Uint8Array): string => addBytes(createHash('sha256'), bytes).digest('hex').slice(0, 32);

function numberedParts(): (bytes: Uint8Array) => Part {
  let count = 0;
  return (bytes) => ({ id: `${hashOf(bytes)}.${count++}`, bytes });
}

function sharedPart(bytes: Uint8Array): Part {
  const id = hashOf(bytes);
  let part = parts.get(id)?.deref();
  if (!part) {
    part = { id, bytes };
    parts.set(id, new WeakRef(part));
    collected.register(part, id);
  }
  return part;
}

/** Functions that capture nothing, by name and text: the last closure, and how many times in a row it came out so. */
const selfContained = new LruCache<{ closure?: SerializedClosure; streak: number }>(1024);

/** After this many equal captures in a row the last closure is reused. Only its line in a stack trace could differ. */
const TRUSTED_STREAK = 100;

function isSelfContained(value: unknown): value is () => unknown {
  if (typeof value !== 'function' || Reflect.ownKeys(value).length > 2 || isNativeCode(value)) return false;
  try {
    const { form, free } = analyse(sourceOf(value));
    return form === 'arrow' && free.size === 0;
  } catch {
    // The text cannot be parsed, which `captureAfresh` will report.
    return false;
  }
}

function captureValue(value: unknown, options: CaptureOptions): SerializedClosure {
  if (!isSelfContained(value)) return captureAfresh(value, options);
  const entry = selfContained.get(`${value.name}:${sourceOf(value)}`, () => ({ streak: 0 }));
  if (entry.streak < TRUSTED_STREAK) {
    const closure = captureAfresh(value, options);
    entry.streak = entry.closure && Buffer.compare(entry.closure.bytes, closure.bytes) === 0 ? entry.streak + 1 : 0;
    entry.closure = closure;
  } else if (options.warn) {
    options.settings?.check(undefined, options.name, options.warn);
  }
  return { ...entry.closure! };
}

function captureAfresh(value: unknown, options: CaptureOptions): SerializedClosure {
  const { name, warn, settings, isInline, isBuiltOnce = false } = options;
  const partFor = isBuiltOnce ? numberedParts() : sharedPart;
  return asOneInspection(() => {
    const packer = pack(value, { subject: name, warn, bulks: new Bulks(isBuiltOnce, partFor) });
    if (!isInline) refuseMocks(packer, name, warn);
    if (warn) settings?.check(packer, name, warn);
    const identities = typeof value === 'function' ? identitiesIn(packer, value, name) : undefined;
    const outline = typeof value === 'function' ? outlineOf(value, packer) : undefined;
    return { ...closureOf(packer, partFor), identities, outline, subject: name, variables: packer.variableSpans };
  });
}

/** Packs the `setup` function of a context. What it sets in packages is then no cause for a warning. */
export function captureSetup(setup: () => unknown, settings: SettingsWatch): SerializedClosure {
  const packer = pack(setup, { subject: "the function given as 'setup'" });
  settings.adopt(packer);
  return { ...closureOf(packer), subject: "the function given as 'setup'", variables: packer.variableSpans };
}

function closureOf(packer: Packer, partFor = sharedPart): SerializedClosure {
  const { runs, handles } = packer;
  const held = new Set([...packer.inBulk.values()].flatMap(({ parts }) => parts));
  if (runs.length === 1) return { bytes: toBytes(packer.message()), parts: [...held], handles };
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
  capture((x: number) => Math.abs(x) * factor[0]!, { name: 'a trial function', isInline: true });
}
