/** Sends a batch of messages. It may give a promise, which resolves once the messages would arrive even if this thread never ran again. */
export type Deliver<Message> = (messages: Message[]) => unknown;

/** Gathers the messages of one burst of work, so that they cross to the other side together. */
export class Outbox<Message> {
  readonly #deliver: Deliver<Message>;
  #messages: Message[] = [];

  constructor(deliver: Deliver<Message>) {
    this.#deliver = deliver;
  }

  readonly send = (message: Message): void => {
    this.#messages.push(message);
    if (this.#messages.length === 1) void Promise.resolve().then(this.flush);
  };

  readonly flush = (): unknown => {
    const messages = this.#messages;
    if (messages.length === 0) return;
    this.#messages = [];
    return this.#deliver(messages);
  };
}
