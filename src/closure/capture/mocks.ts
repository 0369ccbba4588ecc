import { chainOf } from '../../serializer/natives.ts';
import type { Site } from './code.ts';
import type { Variable } from './variables.ts';

// A mock of Jest or Vitest records its calls and takes new orders in the test's thread, so a copy would be of no use.

export const isMock = (value: unknown): boolean =>
  typeof value === 'function' && Object.getOwnPropertyDescriptor(value, '_isMockFunction')?.value === true;

/** Tests spy on these to quieten them, which changes no task's answer. */
const QUIETENED = new Set(['console', 'process']);

/** As deep as `exports.default.prototype.method`. */
const MAX_DEPTH = 4;

/** A getter is run only on a module's exports, which is how compilers spell them. */
function memberOf(holder: object, key: string): unknown {
  const descriptor = chainOf(holder)
    .map((link) => Object.getOwnPropertyDescriptor(link, key))
    .find(Boolean);
  const isExports = Object.hasOwn(holder, '__esModule') || Reflect.get(holder, Symbol.toStringTag) === 'Module';
  return descriptor?.get && isExports ? Reflect.get(holder, key) : descriptor?.value;
}

/**
 * The path to a spy that the function may call, such as `axios.get` or `Date.now`. A package or a global travels by
 * name, so an executor would find the real member there.
 */
export function spyReachedBy({ analysis }: Site, variables: readonly Variable[]): string | undefined {
  const keys = ['prototype', ...analysis.properties];
  const captured = new Map(variables.map(({ name, value }) => [name, value]));
  const queue = [...analysis.free.keys()]
    .filter((name) => !QUIETENED.has(name))
    .map((name): [unknown, string[]] => [captured.has(name) ? captured.get(name) : memberOf(globalThis, name), [name]]);
  for (const [value, path] of queue) {
    if (isMock(value)) return path.join('.');
    if (Object(value) !== value || path.length > MAX_DEPTH) continue;
    for (const key of keys) {
      try {
        queue.push([memberOf(value as object, key), [...path, key]]);
      } catch {
        // An export that is not initialised yet is refused when its turn comes.
      }
    }
  }
  return undefined;
}
