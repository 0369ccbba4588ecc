import { scopesFromHeap, SNAPSHOT_COST } from './heap-snapshot.ts';
import { freshInternalsOf, withDebugger } from './inspector.ts';
import { evaluateInside } from './probe.ts';

/** The scope number of each function, by variable. Numbers from one comparison mean nothing in another. */
const known = new WeakMap<object, Map<string, { comparison: object; number: number }>>();

/**
 * A number for each function, equal for those that mean one variable by the name. Gives nothing if that cannot be told.
 * `warn` hears if it was slow, in words that follow the name of what is being sent.
 */
export function scopeNumbers(
  functions: readonly object[],
  name: string,
  warn?: (message: string) => void,
): number[] | undefined {
  const entries = functions.map((fn) => known.get(fn)?.get(name));
  if (entries.every((entry) => entry && entry.comparison === entries[0]!.comparison)) {
    return entries.map((entry) => entry!.number);
  }
  let numbers = withDebugger(() => numbersByMarking(functions, name));
  if (!numbers) {
    numbers = scopesFromHeap(functions, name);
    if (!numbers) return undefined;
    warn?.(
      `holds several classes or generators that use a variable \`${name}\`, and only a heap snapshot could tell whether ` +
        `they share it. ${SNAPSHOT_COST} Keep the value in an object, as in \`state.${name}\`.`,
    );
  }
  const comparison = {};
  for (const [i, fn] of functions.entries()) {
    known.set(fn, new Map(known.get(fn)).set(name, { comparison, number: numbers[i]! }));
  }
  return numbers;
}

type Swap = (value: unknown) => unknown;

/**
 * Puts a marker of its own into each variable, and sees which functions find it. None of the program runs before the
 * values are back.
 */
function numbersByMarking(functions: readonly object[], name: string): number[] | undefined {
  const markers = new Map<unknown, number>();
  const numberOf = (fn: object): number | undefined => markers.get(valueSeenBy(fn, name));
  const originals: [Swap, unknown][] = [];
  try {
    for (const fn of functions) {
      const swap = numberOf(fn) === undefined && evaluateInside<Swap>(fn, `(þ) => [${name}, ${name} = þ][0]`);
      if (!swap) continue;
      const marker = Symbol();
      try {
        originals.push([swap, swap(marker)]);
        markers.set(marker, markers.size);
      } catch {
        // The name cannot be assigned at the function's start, where a local variable may hide it.
      }
    }
    // A function that finds no marker shares with none that does. Two such may or may not share with each other.
    const numbers = functions.map(numberOf);
    if (numbers.filter((number) => number === undefined).length > 1) return undefined;
    return numbers.map((number) => number ?? markers.size);
  } finally {
    for (const [swap, value] of originals.reverse()) swap(value);
  }
}

function valueSeenBy(fn: object, name: string): unknown {
  const scope = freshInternalsOf(fn).scopes.find(({ object }) => Object.hasOwn(object, name));
  return scope && Object.getOwnPropertyDescriptor(scope.object, name)!.value;
}
