import { createTaskRunner } from 'stagelet/machines';
import { expect, onTestFinished, vi } from 'vitest';

export { rejection } from '../support/index.js';

/** A promise that the test settles. */
export function deferred() {
  const handle = {};
  handle.promise = new Promise((resolve, reject) => Object.assign(handle, { resolve, reject }));
  return handle;
}

export const never = () => new Promise(() => {});
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
export const aborted = (signal) => new Promise((_, reject) => signal.addEventListener('abort', () => reject(signal.reason)));

/** Lets this much fake time pass, and everything run that can. */
export const pass = (ms = 0) => vi.advanceTimersByTimeAsync(ms);

/** An object that says what has become of a promise so far. */
export function watch(promise) {
  const seen = { status: 'pending' };
  promise.then(
    (value) => Object.assign(seen, { status: 'resolved', value }),
    (error) => Object.assign(seen, { status: 'rejected', error }),
  );
  return seen;
}

/** A runner on a fake clock, which must have no timer left when the test ends. */
export function runnerOf(options) {
  if (vi.isFakeTimers()) return createTaskRunner(options);
  vi.useFakeTimers();
  onTestFinished(() => {
    const timers = vi.getTimerCount();
    vi.useRealTimers();
    expect(timers).toBe(0);
  });
  return createTaskRunner(options);
}

/** Silences `console.warn` for the test, and gives its mock. */
export function warnings() {
  const warn = vi.spyOn(console, 'warn').mockImplementation(() => {});
  onTestFinished(() => warn.mockRestore());
  return warn;
}
