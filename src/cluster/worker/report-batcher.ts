import type { Cancel, Clock } from '../../ports/index.ts';
import type { ToDriver, ToExecutor } from '../../protocol/messages.ts';

const count = (messages: readonly { type: string }[], ...types: (ToDriver | ToExecutor)['type'][]): number =>
  messages.filter(({ type }) => (types as string[]).includes(type)).length;

/**
 * Passes an executor's messages on in order, and lets those of a run of short tasks gather for up to `delayMs`. An
 * envelope for each task would cost the worker, the server and the driver more than the task itself. A question, or a slot that
 * only the driver can fill, does not wait.
 */
export class ReportBatcher {
  readonly #clock: Clock;
  readonly #delayMs: number;
  readonly #slots: number;
  readonly #pass: (messages: ToDriver[]) => void;
  readonly #waiting: ToDriver[] = [];
  /** The attempts that the executor runs or holds. */
  #attempts = 0;
  #cancelTimer: Cancel | undefined;

  constructor(clock: Clock, delayMs: number, slots: number, pass: (messages: ToDriver[]) => void) {
    this.#clock = clock;
    this.#delayMs = delayMs;
    this.#slots = slots;
    this.#pass = pass;
  }

  /** Hears what the driver tells the executor. */
  onSent(messages: readonly ToExecutor[]): void {
    this.#attempts += count(messages, 'launch');
  }

  add(messages: readonly ToDriver[]): void {
    for (const message of messages) this.#waiting.push(message);
    this.#attempts -= count(messages, 'ended', 'returned');
    const isRoutine = count(messages, 'started', 'ended', 'progress', 'observed') === messages.length;
    const freesSlot = count(messages, 'ended') > 0 && this.#attempts < this.#slots;
    if (!isRoutine || freesSlot) this.flush();
    else if (messages.length > 0) this.#cancelTimer ??= this.#clock.after(this.#delayMs, this.flush);
  }

  readonly flush = (): void => {
    this.#cancelTimer?.();
    this.#cancelTimer = undefined;
    if (this.#waiting.length > 0) this.#pass(this.#waiting.splice(0));
  };
}
