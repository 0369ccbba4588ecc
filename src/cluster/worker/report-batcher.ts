import type { Cancel, Clock } from '../../ports/index.ts';
import type { ToDriver } from '../../protocol/messages.ts';

const ROUTINE: readonly ToDriver['type'][] = ['started', 'ended', 'progress', 'observed'];

/** Whether the executor is busy without an answer to these messages: it asks nothing, and has refilled each slot. */
function canWait(messages: readonly ToDriver[]): boolean {
  const count = (type: ToDriver['type']): number => messages.filter((message) => message.type === type).length;
  return messages.every(({ type }) => ROUTINE.includes(type)) && count('started') >= count('ended');
}

/**
 * Passes an executor's messages on in order, and lets those of a run of short tasks gather for up to `delayMs`. An
 * envelope for each task would cost the worker, the server and the driver more than the task itself.
 */
export class ReportBatcher {
  readonly #clock: Clock;
  readonly #delayMs: number;
  readonly #pass: (messages: ToDriver[]) => void;
  readonly #waiting: ToDriver[] = [];
  #cancelTimer: Cancel | undefined;

  constructor(clock: Clock, delayMs: number, pass: (messages: ToDriver[]) => void) {
    this.#clock = clock;
    this.#delayMs = delayMs;
    this.#pass = pass;
  }

  add(messages: readonly ToDriver[]): void {
    for (const message of messages) this.#waiting.push(message);
    if (!canWait(messages)) this.flush();
    else if (messages.length > 0) this.#cancelTimer ??= this.#clock.after(this.#delayMs, this.flush);
  }

  readonly flush = (): void => {
    this.#cancelTimer?.();
    this.#cancelTimer = undefined;
    if (this.#waiting.length > 0) this.#pass(this.#waiting.splice(0));
  };
}
