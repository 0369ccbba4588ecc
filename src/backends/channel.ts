import { vitestRoot } from '../closure/executor-side.ts';
import type { ExecutorSetup } from '../protocol/backend.ts';
import type { ToDriver, ToExecutor } from '../protocol/messages.ts';
import type { Surroundings } from './surroundings.ts';

// What passes between the driver and an executor that is a child process or a thread. Others use that channel too:
// `node --watch`, preloaded modules, and packages that report to whoever started them. So ours go in an envelope.

/** What an executor needs before it can take messages. */
interface Startup {
  readonly setup: ExecutorSetup;
  readonly vitestRoot: string | undefined;
}

export type Inbound = Startup | Surroundings | readonly ToExecutor[];
export type Outbound = 'listening' | readonly ToDriver[];

export const wrap = (body: Inbound | Outbound): object => ({ stagelet: body });

/** The body of a message of ours, or `undefined` for somebody else's. */
export const unwrap = <Body extends Inbound | Outbound>(message: unknown): Body | undefined =>
  (message as { stagelet?: Body } | null | undefined)?.stagelet;

/** The driver's end of the channel to one executor. */
export class Channel {
  readonly #post: (message: object) => void;
  readonly #onMessages: (messages: readonly ToDriver[]) => void;
  readonly #changedSurroundings: (() => Surroundings | undefined) | undefined;
  /** Node hands early messages to the first listener, which may be a preloaded module's, so they wait for ours. */
  #waiting: Inbound[] | undefined = [];

  /** `changedSurroundings` is for an executor that does not share those of the driver. */
  constructor(
    setup: ExecutorSetup,
    post: (message: object) => void,
    onMessages: (messages: readonly ToDriver[]) => void,
    changedSurroundings?: () => Surroundings | undefined,
  ) {
    this.#post = post;
    this.#onMessages = onMessages;
    this.#changedSurroundings = changedSurroundings;
    this.#sendSurroundings();
    this.#send({ setup, vitestRoot: vitestRoot() });
  }

  get hasStarted(): boolean {
    return this.#waiting === undefined;
  }

  send(messages: readonly ToExecutor[]): void {
    // Every stage sends its binary first, so this looks once for each stage rather than for each task.
    if (messages.some(({ type }) => type === 'putBlob')) this.#sendSurroundings();
    this.#send(messages);
  }

  #sendSurroundings(): void {
    const surroundings = this.#changedSurroundings?.();
    if (surroundings) this.#send(surroundings);
  }

  #send(body: Inbound): void {
    if (this.#waiting) this.#waiting.push(body);
    else this.#post(wrap(body));
  }

  receive(message: unknown): void {
    const body = unwrap<Outbound>(message);
    if (Array.isArray(body)) return this.#onMessages(body);
    if (body !== 'listening') return;
    const waiting = this.#waiting ?? [];
    this.#waiting = undefined;
    for (const each of waiting) this.#send(each);
  }
}
