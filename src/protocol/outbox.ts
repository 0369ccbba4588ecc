/** Gathers the messages of one burst of work, so that they cross to the other side together. */
export class Outbox<Message> {
  readonly #deliver: (messages: Message[]) => void;
  #messages: Message[] = [];

  constructor(deliver: (messages: Message[]) => void) {
    this.#deliver = deliver;
  }

  readonly send = (message: Message): void => {
    if (this.#messages.push(message) === 1) void Promise.resolve().then(this.flush);
  };

  readonly flush = (): void => {
    const messages = this.#messages;
    if (messages.length === 0) return;
    this.#messages = [];
    this.#deliver(messages);
  };
}
