import { runOutsideAttempts } from '../../../src/executor/task-context.ts';

export const later = (work) => runOutsideAttempts(() => setImmediate(work));

/**
 * One direction of the link between the driver and an executor. Messages stay in order, so all that follows a held one
 * waits with it.
 *
 * `rewrite(message)` gives the messages to deliver in its place, and `hold(message)` may give a promise to wait for.
 */
export class Wire {
  #batches = [];
  #isBlocked = false;
  #ends;

  constructor(ends) {
    this.#ends = { isOpen: () => true, ...ends };
  }

  send(messages) {
    this.#batches.push(messages);
    later(() => this.#deliverNext());
  }

  #deliverNext() {
    if (this.#isBlocked || this.#batches.length === 0) return;
    const { isOpen, rewrite, hold, deliver } = this.#ends;
    const wasOpen = isOpen();
    const waiting = this.#batches.shift().flatMap((message) => (wasOpen ? rewrite(message) : message));
    const passed = [];
    while (waiting.length > 0 && !this.#isBlocked) {
      const message = waiting.shift();
      const released = hold(message);
      if (released) this.#block(message, released);
      else passed.push(message);
    }
    if (waiting.length > 0) this.#batches.unshift(waiting);
    if (wasOpen && passed.length > 0) deliver(passed);
  }

  async #block(message, released) {
    this.#isBlocked = true;
    await released;
    this.#isBlocked = false;
    if (this.#ends.isOpen()) this.#ends.deliver([message]);
    while (!this.#isBlocked && this.#batches.length > 0) this.#deliverNext();
  }
}
