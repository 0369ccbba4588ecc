import type { LogLine } from '../ui/log.ts';

/** The lines of an event log. With one on each line of a file, as JSON, `stagelet ui FILE` replays the run. */
export type Trace = readonly ({ readonly type: string; readonly time: number } & Readonly<Record<string, unknown>>)[];

/** Stack frames tell where the simulation was called from, which is no part of the run. */
const withoutFrames = (name: string, value: unknown): unknown =>
  name === 'stack' && typeof value === 'string' ? value.replace(/\n +at .*/g, '') : value;

/** Gives an object a `trace`, which is made plain only when it is read, since most never are. */
export function withTrace<T extends object>(
  target: T,
  lines: readonly LogLine[],
  enumerable: boolean,
): T & { readonly trace: Trace } {
  let trace: Trace | undefined;
  const get = (): Trace => (trace ??= JSON.parse(JSON.stringify(lines, withoutFrames)) as Trace);
  return Object.defineProperty(target, 'trace', { get, enumerable, configurable: true }) as T & { trace: Trace };
}
