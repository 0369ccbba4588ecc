import type { Cancel, Clock } from '../ports/index.ts';

export const sleep = (clock: Clock, delayMs: number): Promise<void> =>
  new Promise((resolve) => clock.after(delayMs, resolve));

/** Calls back after each interval, until cancelled. */
export function repeat(clock: Clock, intervalMs: number, callback: () => void): Cancel {
  const fire = (): void => {
    cancel = clock.after(intervalMs, fire);
    callback();
  };
  let cancel = clock.after(intervalMs, fire);
  return () => cancel();
}
