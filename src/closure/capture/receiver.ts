import { SNAPSHOT_COST, thisFromHeap } from './heap-snapshot.ts';
import { evaluateInside } from './probe.ts';

export interface Receiver {
  readonly value: unknown;
  /** Set when finding the value was slow. It follows the name of what is being sent. */
  readonly warning?: string;
}

const SLOW =
  'holds an arrow function whose `this` could only be found in a heap snapshot, as happens when a parameter has a ' +
  `computed key or the body starts with a class. ${SNAPSHOT_COST} Copy what it needs into a variable first, as in ` +
  '`const { factor } = this`.';

const receivers = new WeakMap<object, Receiver>();

/** The `this` of an arrow function. Gives nothing if it is out of reach, or if `super()` has not run yet. */
export function thisOf(arrow: object): Receiver | undefined {
  const found = receivers.get(arrow) ?? findThis(arrow);
  if (found) receivers.set(arrow, found);
  return found;
}

function findThis(arrow: object): Receiver | undefined {
  const readThis = evaluateInside<() => unknown>(arrow, '() => this');
  if (!readThis) {
    const found = thisFromHeap(arrow);
    return found && { value: found.value, warning: SLOW };
  }
  try {
    return { value: readThis() };
  } catch {
    return undefined;
  }
}
