import { TRAVEL } from '../closure/executor-side.ts';
import { addNumbers, fold } from './accumulators.ts';
import type { AccumulatorRecipe, AttemptAccumulators, Scope, Tally } from './accumulators.ts';
import { currentAmbient } from './task-context.ts';

/** An accumulator as a task has it. */
export class TaskAccumulator {
  readonly #recipe: AccumulatorRecipe;
  readonly #accumulators: AttemptAccumulators | undefined;
  readonly #tally: Tally | undefined;

  constructor(recipe: AccumulatorRecipe, scope: Scope | undefined) {
    this.#recipe = recipe;
    this.#accumulators = scope?.accumulators;
    this.#tally = scope?.tally(recipe);
  }

  get value(): never {
    throw new Error("An accumulator's value can be read only on the driver. A task can only add to it.");
  }

  add(value: unknown): void {
    // A copy in a broadcast or a perExecutor value outlives its attempt, and adds to whichever attempt is calling.
    const tally =
      this.#accumulators?.closed === false ? this.#tally : currentAmbient()?.accumulators.body.tally(this.#recipe);
    if (!tally) return;
    tally.total = fold(this.#recipe.add ?? addNumbers, tally.total, value);
  }

  [TRAVEL](): { kind: string; data: AccumulatorRecipe } {
    return { kind: 'accumulator', data: this.#recipe };
  }
}
