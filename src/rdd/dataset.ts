import { basename, dirname } from 'node:path';
import { fileURLToPath } from 'node:url';
import { checkValue, isFunction } from '../check/index.ts';
import { capture } from '../closure/index.ts';
import type { PlanNode } from '../plan/index.ts';
import type { UserFunction } from '../plan/operators/declaration.ts';
import type { Operator } from '../plan/operators/index.ts';
import { Packed } from '../plan/packed.ts';
import { RddState } from '../scheduler/rdd-state.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';

/** An RDD without its public methods. `node.plan` says what it computes. */
export interface Dataset {
  readonly scheduler: Scheduler;
  readonly node: RddState;
}

/** Empty in a bundle without `import.meta`, where stagelet's frames cannot be told from the user's. */
const OWN_FOLDER = import.meta.url ? dirname(fileURLToPath(import.meta.url)) : '';

/** The frames of the user's code that led here. */
export function userFrames(): string[] {
  const frames = (new Error().stack ?? '').split('\n').filter((line) => line.trimStart().startsWith('at '));
  return OWN_FOLDER === '' ? frames : frames.filter((frame) => !frame.includes(OWN_FOLDER) && /:\d+:\d+/.test(frame));
}

/** Where the user called stagelet, such as `main.js:12`. */
export function callSite([frame = '']: readonly string[] = userFrames()): string {
  const [, file, line] = /([^\s(]+):(\d+):\d+\)?$/.exec(frame) ?? [];
  return file ? `${basename(file)}:${line}` : 'an unknown place';
}

/** Adds an RDD to the plan. */
export function derive(
  scheduler: Scheduler,
  method: string,
  operator: Operator,
  inputs: readonly Dataset[] = [],
): Dataset {
  if (inputs.some((input) => input.scheduler !== scheduler))
    throw new TypeError(`${method}() cannot combine RDDs of different contexts.`);
  const states = inputs.map(({ node }) => node);
  const rddId = scheduler.nextId('rdd');
  const plan: PlanNode = { rddId, method, callSite: callSite(), operator, inputs: states.map(({ plan }) => plan) };
  return { scheduler, node: new RddState(plan, states) };
}

/** Adds an RDD with one input. */
export const chain = (parent: Dataset, method: string, operator: Operator): Dataset =>
  derive(parent.scheduler, method, operator, [parent]);

/** Packs a value as it is now, so that a partition that is computed again later sees the same. */
export function packValue<T>(
  { ports, preparation, backend }: Scheduler,
  value: T,
  name: string,
  { isBuiltOnce = false } = {},
): Packed<T> {
  const options = {
    name,
    warn: ports.warn,
    settings: preparation?.settingsWatch,
    isInline: backend.isInline,
    isBuiltOnce,
  };
  return new Packed(capture(value, options));
}

export function packFunction(scheduler: Scheduler, fn: unknown, method: string): UserFunction<unknown[]> {
  checkValue(`The function passed to ${method}()`, fn, isFunction);
  return packValue(scheduler, fn as () => unknown, `the function passed to ${method}()`);
}

/** A comparator, as for `Array.prototype.sort`, would give NaN for every key and so an order that means nothing. */
export function checkKeyFunction(key: unknown, method: string): void {
  if (typeof key === 'function' && key.length > 1) {
    throw new TypeError(`${method}() takes a function that gives a record's key, not one that compares two records.`);
  }
}
