// Timers that do not blame an attempt for a wait that is not its own.
import type { Cancel, Clock } from '../../ports/index.ts';
import type { Cluster } from '../../protocol/backend.ts';
import type { ExecutorHandle } from '../executors/executor-pool.ts';

type Step = (next: () => void) => Cancel | void;

/** Starts each step when the one before it calls back, unless they have been cancelled by then. */
function inTurn(...steps: Step[]): Cancel {
  let cancelStep: Cancel | void;
  const next = (): void => {
    const count = steps.length;
    const cancel = steps.shift()?.(next);
    // A step that has called back at once is over.
    if (steps.length === count - 1) cancelStep = cancel;
  };
  next();
  return () => {
    steps.length = 0;
    cancelStep?.();
  };
}

/** Leaves out the time for which a message to the executor, or its answer, waits behind others. */
export function afterSilence(executor: ExecutorHandle, clock: Clock, delayMs: number, callback: () => void): Cancel {
  return inTurn(executor.whenCaughtUp, (next) => clock.after(delayMs, next), executor.whenCaughtUp, callback);
}

/**
 * For a timeout on a cluster. The attempt may be waiting for the data of a worker that has died or is cut off, and each
 * retry would too. So it waits until every worker has been heard or written off, and for as long again, up to `delayMs`.
 */
export function afterRollCall(cluster: Cluster, clock: Clock, delayMs: number, callback: () => void): Cancel {
  const dueAt = clock.now() + delayMs;
  return inTurn(
    (next) => clock.after(delayMs, next),
    (next) => cluster.callRoll(next),
    (next) => clock.after(Math.min(delayMs, Math.max(0, Math.ceil(clock.now() - dueAt))), next),
    callback,
  );
}
