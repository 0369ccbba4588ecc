import { checkValue } from '../check/index.ts';
import { TRAVEL } from '../closure/executor-side.ts';

const values = new Map<number, WeakRef<object>>();
const collected = new FinalizationRegistry<number>((id) => values.delete(id));
let serial = 0;

/**
 * Marks a value that simulated tasks capture without a copy, to stand for a database or a service, and returns that
 * same value. Outside `simulate`, a task that captures it fails.
 */
export function shared<T extends object>(value: T): T {
  if (Object(value) === value && Object.hasOwn(value, TRAVEL)) return value;
  checkValue('The value passed to shared()', value, {
    expected: 'an object or a function that is not frozen or sealed, such as { value }',
    test: Object.isExtensible,
  });
  const id = serial++;
  values.set(id, new WeakRef(value));
  collected.register(value, id);
  return Object.defineProperty(value, TRAVEL, { value: () => ({ kind: 'shared', data: id }) });
}

/** The closure that names a shared value keeps it alive. */
export const SHARED_HANDLES = { shared: (id: unknown): unknown => values.get(id as number)!.deref() };
