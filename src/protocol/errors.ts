import { types } from 'node:util';
import { show } from '../check/index.ts';
import { mapStack } from '../closure/executor-side.ts';
import { packData, unpackData } from '../codec/index.ts';

/** A failure that no retry can mend. */
export class FatalError extends Error {}

/** An action failed. `cause` is what the task threw, with a stack that points at the user's line. */
export class JobFailedError extends Error {
  override readonly name: string = 'JobFailedError';
  readonly stageId: number | undefined;
  /** Absent when no one task is to blame. */
  readonly partitionId: number | undefined;
  /** The input file that the failing task was working on, where that is certain. */
  readonly file: string | undefined;
  /** The line of that file on which the record starts, counted from 1, where that is known. */
  readonly line: number | undefined;

  constructor(
    message: string,
    details: { cause?: unknown; stageId?: number; partitionId?: number; file?: string; line?: number } = {},
  ) {
    super(message, details);
    this.stageId = details.stageId;
    this.partitionId = details.partitionId;
    this.file = details.file;
    this.line = details.line;
  }
}

export { AbortError } from '../glue/abort.ts';

export const isError = (value: unknown): value is Error => value instanceof Error || types.isNativeError(value);

export function messageOf(thrown: unknown): string {
  if (isError(thrown)) return String(thrown.message);
  return typeof thrown === 'string' ? thrown : show(thrown);
}

export function formatBytes(bytes: number): string {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${['bytes', 'KB', 'MB', 'GB', 'TB'][power]}`;
}

/** A thrown value on its way to the driver. Each piece is packed apart, so that one that cannot travel costs only itself. */
export type PackedError =
  | { kind: 'text'; text: string }
  | { kind: 'value'; bytes: Uint8Array }
  | { kind: 'list'; items: PackedError[] }
  | {
      kind: 'error';
      name: string;
      message: string;
      stack: string;
      /** An empty instance of the error's class, if that is not a built-in one. */
      blank: PackedError | undefined;
      properties: [name: string, value: PackedError, enumerable: boolean][];
    };

const BUILT_IN_ERRORS = [
  Error,
  TypeError,
  RangeError,
  SyntaxError,
  ReferenceError,
  URIError,
  EvalError,
  AggregateError,
];
const MAX_DEPTH = 16;

function pack(value: unknown, ancestors: readonly unknown[]): PackedError {
  try {
    if (ancestors.includes(value) || ancestors.length > MAX_DEPTH) return { kind: 'text', text: messageOf(value) };
    const inner = (item: unknown): PackedError => pack(item, [...ancestors, value]);
    if (Array.isArray(value) && value.some(isError)) return { kind: 'list', items: value.map(inner) };
    if (!isError(value)) return { kind: 'value', bytes: packData(value) };
    const prototype = Object.getPrototypeOf(value) as object;
    const isBuiltIn = BUILT_IN_ERRORS.some((type) => type.prototype === prototype);
    const blank = isBuiltIn ? undefined : packBlank(prototype);
    // A class with hidden state stays behind, so what its getters give travels in its place.
    const names = new Set([...Object.getOwnPropertyNames(value), ...(blank ? [] : gettersOf(prototype))]);
    return {
      kind: 'error',
      name: String(value.name),
      message: String(value.message),
      stack: String(value.stack),
      blank,
      properties: [...names]
        .filter((name) => name !== 'message' && name !== 'stack')
        .map((name) => [
          name,
          inner(readProperty(value, name)),
          Object.prototype.propertyIsEnumerable.call(value, name),
        ]),
    };
  } catch {
    return { kind: 'text', text: show(value) };
  }
}

function gettersOf(prototype: object | null): string[] {
  if (prototype === null || Object.getPrototypeOf(prototype) === null) return [];
  const own = Object.entries(Object.getOwnPropertyDescriptors(prototype)).filter(([, { get }]) => get);
  return [...own.map(([name]) => name), ...gettersOf(Object.getPrototypeOf(prototype) as object | null)];
}

function readProperty(error: Error, name: string): unknown {
  try {
    return Reflect.get(error, name);
  } catch (thrown) {
    return `Its getter threw: ${messageOf(thrown)}`;
  }
}

function packBlank(prototype: object): PackedError | undefined {
  try {
    return { kind: 'value', bytes: packData(Object.setPrototypeOf(new Error(), prototype)) };
  } catch {
    return undefined;
  }
}

/** Packs what was thrown first, with the later errors as its `suppressed` list. The originals are left as they are. */
export function packError([thrown, ...suppressed]: readonly unknown[]): PackedError {
  if (suppressed.length === 0) return pack(thrown, []);
  let packed = pack(thrown, []);
  if (packed.kind !== 'error') packed = pack(new Error(messageOf(thrown), { cause: thrown }), []);
  if (packed.kind !== 'error') return packed;
  const earlier = packed.properties.find(([name]) => name === 'suppressed')?.[1];
  const items = [...(earlier?.kind === 'list' ? earlier.items : []), ...suppressed.map((error) => pack(error, []))];
  packed.properties.push(['suppressed', { kind: 'list', items }, true]);
  return packed;
}

/** Never rejects. */
export async function unpackError(packed: PackedError): Promise<unknown> {
  if (packed.kind === 'text') return packed.text;
  if (packed.kind === 'list') return Promise.all(packed.items.map(unpackError));
  if (packed.kind === 'value') return unpackData(packed.bytes).catch(messageOf);

  const error = new Error(packed.message);
  const define = (name: string, value: unknown, enumerable = false): void =>
    void Object.defineProperty(error, name, { value, enumerable, writable: true, configurable: true });
  const blank = packed.blank && (await unpackError(packed.blank));
  const builtIn = BUILT_IN_ERRORS.find((type) => type.name === packed.name) ?? Error;
  Object.setPrototypeOf(error, isError(blank) ? (Object.getPrototypeOf(blank) as object) : builtIn.prototype);
  define('name', packed.name);
  define('stack', mapStack(packed.stack));
  define('suppressed', []);
  for (const [name, value, enumerable] of packed.properties) define(name, await unpackError(value), enumerable);
  return error;
}

const DISK_TROUBLE: Readonly<Record<string, readonly [cause: string, remedy: string]>> = {
  ENOSPC: ['the disk is full', 'Free some space'],
  EDQUOT: ['the disk quota is used up', 'Free some space'],
  EFBIG: ['the file is larger than the system allows', 'Use more partitions'],
  EACCES: ['permission was denied', 'Make the folder writable'],
  EPERM: ['permission was denied', 'Make the folder writable'],
  EROFS: ['the file system is read-only', 'Make the folder writable'],
  ENOTDIR: ['part of that path is a file, not a folder', 'Move that file away'],
  EEXIST: ['part of that path is a file, not a folder', 'Move that file away'],
  ENOENT: ['its folder is gone or cannot be made', 'Check the path'],
};

/** Runs a write, and turns a failure of the disk into an error that gives the cause and the next step. */
export async function explainingDisk<T>(path: string, alternative: string, write: () => Promise<T>): Promise<T> {
  try {
    return await write();
  } catch (error) {
    const code = (error as NodeJS.ErrnoException | undefined)?.code;
    const trouble = DISK_TROUBLE[code ?? ''];
    if (!trouble) throw error;
    const message = `Cannot write ${path}: ${trouble[0]} (${code}). ${trouble[1]}, or ${alternative}.`;
    throw Object.assign(new Error(message, { cause: error }), { code });
  }
}

export function resultTooLarge(maxBytes: number): string {
  return (
    `The results are larger than the limit of ${formatBytes(maxBytes)}. Read them with for await over smaller ` +
    "partitions, save them to files, or raise the option 'maxResultSize'."
  );
}

const MAX_CAUSES = 16;

/** What was thrown, then its `cause`, then the cause of that, as far as a limit that ends any circle. */
export function causesOf(thrown: unknown): unknown[] {
  const causes = [thrown];
  for (let last = thrown; isError(last) && 'cause' in last && causes.length < MAX_CAUSES; last = last.cause)
    causes.push(last.cause);
  return causes;
}
