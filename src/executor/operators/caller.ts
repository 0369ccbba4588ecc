import type { TaskOperator } from '../../plan/operators/index.ts';
import type { Cancel } from '../../ports/index.ts';
import type { Attempt } from '../attempt.ts';
import type { OperatorInput } from './input.ts';
import { RateLimiter, type Waiter } from './rate-limiter.ts';

/** A back-off doubles up to this, unless the first is longer still. */
const MAX_BACK_OFF_MS = 30_000;

/** Stands in the place of a record that `onError: 'skip'` leaves out. */
export const SKIPPED = Symbol('skipped');

type Outcome = { readonly value: unknown } | { readonly error: unknown };

/** Gets the result for one record of `mapAsync`: within the rate limit, with retries, and at last from `onError`. */
export class Caller {
  /** Calls the user's function as it is, if no option asks for more. */
  readonly call: (record: unknown) => unknown;
  readonly #attempt: Attempt;
  readonly #tuning: TaskOperator<'mapAsync'>['tuning'];
  readonly #fn: (record: unknown) => unknown;
  readonly #onError: ((error: unknown, record: unknown) => unknown) | 'skip' | undefined;
  readonly #limiter: RateLimiter | undefined;
  readonly #onChange: () => void;
  /** The timers of the records that are backing off. */
  readonly #backOffs = new Set<Cancel>();
  /** How many records are waiting for a permit. */
  #queued = 0;
  #isClosed = false;

  /** `onChange` is called whenever a record begins or ends a wait. */
  constructor({ fn, onError, tuning }: TaskOperator<'mapAsync'>, input: OperatorInput, onChange: () => void) {
    const { attempt, unpack } = input;
    this.#attempt = attempt;
    this.#tuning = tuning;
    this.#fn = unpack(fn);
    this.#onError = typeof onError === 'object' ? unpack(onError) : onError;
    this.#limiter = tuning.rateLimit && RateLimiter.of(attempt.services, tuning.rateLimit);
    this.#onChange = onChange;
    this.call = tuning.retries > 0 || tuning.rateLimit || onError ? (record) => this.#resultFor(record) : this.#fn;
  }

  /**
   * Awaits `changed`. If each of the `underWay` records is waiting for a permit or a retry, the attempt's actor is told
   * of the wait, unless that is too brief to be worth its two transitions.
   */
  awaitChange(changed: Promise<void>, underWay: number): Promise<void> {
    return this.#queued + this.#backOffs.size < underWay ? changed : this.#stall(changed);
  }

  /** No further call starts. The promise of a record that is backing off never settles. */
  close(): void {
    this.#isClosed = true;
    for (const cancel of this.#backOffs) cancel();
  }

  async #stall(changed: Promise<void>): Promise<void> {
    const attempt = this.#attempt;
    const { yieldIntervalMs } = attempt.settings;
    if (yieldIntervalMs > 0) {
      const isOver = await new Promise<boolean>((resolve) => {
        const cancel = attempt.services.ports.clock.after(yieldIntervalMs, () => resolve(false));
        void changed.then(() => resolve(true)).then(cancel);
      });
      if (isOver) return;
    }
    if (this.#queued > 0) await attempt.wait('rateLimit', 'the rate limit of mapAsync()', changed);
    else await attempt.wait('backOff', 'the time to retry a call of mapAsync()', changed);
  }

  async #resultFor(record: unknown): Promise<unknown> {
    const { metrics } = this.#attempt;
    for (let retry = 0; ; retry++) {
      const once = (): Promise<Outcome> => this.#callOnce(record, retry);
      const outcome = await (this.#limiter ? this.#limiter.run(this.#waiter, once) : once());
      if ('value' in outcome) return outcome.value;
      // A call that was aborted by a kill says nothing about its record.
      this.#waiter.check();
      if (retry < this.#tuning.retries) {
        await this.#backOff(retry);
        this.#waiter.check();
      } else if (this.#onError === 'skip') {
        metrics.skippedRecords++;
        return SKIPPED;
      } else if (this.#onError) {
        const onError = this.#onError;
        const substitute = await onError(outcome.error, record);
        metrics.substitutedRecords++;
        return substitute;
      } else throw outcome.error;
    }
  }

  async #callOnce(record: unknown, retry: number): Promise<Outcome> {
    const fn = this.#fn;
    if (retry > 0) this.#attempt.metrics.retriedCalls++;
    try {
      return { value: await fn(record) };
    } catch (error) {
      return { error };
    }
  }

  /** Half of the delay is left to chance, so that calls which failed together do not all come back together. */
  #backOff(retry: number): Promise<void> {
    const { clock, chance } = this.#attempt.services.ports;
    const { retryDelayMs } = this.#tuning;
    const fullMs = Math.min(retryDelayMs * 2 ** retry, Math.max(retryDelayMs, MAX_BACK_OFF_MS));
    return new Promise((resolve) => {
      const cancel = clock.after((fullMs * (1 + chance.random())) / 2, () => {
        this.#backOffs.delete(cancel);
        this.#onChange();
        resolve();
      });
      this.#backOffs.add(cancel);
      this.#onChange();
    });
  }

  readonly #waiter: Waiter = {
    wait: async (answer) => {
      this.#queued++;
      this.#onChange();
      try {
        return await answer;
      } finally {
        this.#queued--;
        this.#onChange();
      }
    },
    check: () => {
      this.#attempt.check();
      if (this.#isClosed) throw new Error('No more results of mapAsync() are wanted.');
    },
  };
}
