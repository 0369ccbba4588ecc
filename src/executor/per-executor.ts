import { checkValue, isFunction } from '../check/index.ts';
import { TRAVEL } from '../closure/executor-side.ts';
import { nodePorts } from '../ports/node.ts';
import { currentAmbient } from './task-context.ts';

/** State that outlives an attempt, such as a connection pool or a loaded model. */
export interface PerExecutor<T> {
  /** This executor's value, which the first call creates. It works only inside a task. */
  get(): T;
}

export interface PerExecutorRecipe {
  readonly id: string;
  readonly create: () => unknown;
  readonly dispose: ((value: unknown) => unknown) | undefined;
}

export class PerExecutorHandle<T> implements PerExecutor<T> {
  readonly #recipe: PerExecutorRecipe;

  constructor(recipe: PerExecutorRecipe) {
    this.#recipe = recipe;
  }

  get(): T {
    const lasting = currentAmbient()?.lasting;
    if (!lasting)
      throw new Error('get() of a perExecutor value works only inside a task, since the value lives on an executor.');
    const { id, create, dispose } = this.#recipe;
    const known = lasting.get(id);
    if (known) return known.value as T;
    const value = create();
    lasting.set(id, { value, dispose: async () => void (await dispose?.(await value)) });
    // A connection that failed once must not fail every retry.
    if (value instanceof Promise) value.catch(() => lasting.delete(id));
    return value as T;
  }

  [TRAVEL](): { kind: string; data: PerExecutorRecipe } {
    return { kind: 'perExecutor', data: this.#recipe };
  }
}

/**
 * Declares a value that each executor creates for itself, at most once, and disposes of when the context stops. If
 * `create` is async, `get()` gives its promise and `dispose` gets the result.
 */
export function perExecutor<T>(create: () => T, dispose?: (value: Awaited<T>) => unknown): PerExecutor<T> {
  checkValue('The first argument of perExecutor()', create, isFunction);
  if (dispose !== undefined) checkValue('The second argument of perExecutor()', dispose, isFunction);
  return new PerExecutorHandle({ id: nodePorts.chance.id(), create, dispose: dispose as PerExecutorRecipe['dispose'] });
}
