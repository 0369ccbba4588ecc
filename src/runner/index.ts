// The engine in small: the four actors in one thread, with no RDD, executor or file. Read `task.ts`, `attempt.ts` and
// `blocks.ts`, in that order. They stand where the engine has `scheduler`, `executor` and `storage`, on the same `glue`.
import {
  either,
  isAbortSignal,
  isFunction,
  isIntegerBetween,
  isObserver,
  isPositiveInteger,
  isString,
} from '../check/checks.ts';
import type { Check } from '../check/checks.ts';
import { Actors } from './actors.ts';
import { Blocks } from './blocks.ts';
import { Deadlocks } from './deadlocks.ts';
import { checkOptions, checkValue } from './errors.ts';
import { Task } from './task.ts';
import type { TaskRunner, TaskRunnerOptions } from './types.ts';

/** A timer with a longer delay fires at once. */
const isDelay = isIntegerBetween(1, 2 ** 31 - 1);

const OPTION_CHECKS: Readonly<Record<keyof TaskRunnerOptions, Check>> = {
  maxFailures: isPositiveInteger,
  taskTimeout: isDelay,
  killGrace: isDelay,
  deadlockTimeout: isDelay,
  inspect: either(isFunction, isObserver),
};

/** Runs your own functions as tasks, with retries, kills, callbacks and a cache that loads each block once. */
export function createTaskRunner(options: TaskRunnerOptions = {}): TaskRunner {
  checkOptions('createTaskRunner()', options, OPTION_CHECKS);
  const { maxFailures = 4, taskTimeout, killGrace = 2000, deadlockTimeout = 30_000, inspect } = options;
  const actors = new Actors(inspect);
  const blocks = new Blocks(actors);
  const deadlocks = new Deadlocks(deadlockTimeout);
  const host = { actors, blocks, deadlocks, maxFailures, timeoutMs: taskTimeout, graceMs: killGrace };
  return {
    run(body, runOptions) {
      checkValue('The body passed to run()', body, isFunction);
      checkOptions('run()', runOptions, { signal: isAbortSignal });
      const { result, actor, kill } = new Task(host, body, runOptions?.signal);
      return { result, actor, kill };
    },
    evict(blockId) {
      checkValue('The block id passed to evict()', blockId, isString);
      return deadlocks.watchEviction(blockId, blocks.evict(blockId));
    },
  };
}
