import { messageOf } from './errors.ts';

export type RpcMessage =
  | { type: 'request'; requestId: number; method: string; request: unknown }
  | { type: 'reply'; requestId: number; value?: unknown; failure?: string };

export type RequestOf<Service, Method extends keyof Service> = Service[Method] extends (
  request: infer Request,
) => unknown
  ? Request
  : never;
export type ReplyOf<Service, Method extends keyof Service> = Service[Method] extends (request: never) => infer Reply
  ? Reply
  : never;

export type Handlers<Service> = {
  [Method in keyof Service]: (
    request: RequestOf<Service, Method>,
  ) => ReplyOf<Service, Method> | Promise<ReplyOf<Service, Method>>;
};

/** One end of a channel on which both ends ask and answer. */
export class Rpc<Theirs, Ours> {
  readonly #send: (message: RpcMessage) => void;
  readonly #handlers: Handlers<Ours>;
  readonly #pending = new Map<number, { resolve(value: unknown): void; reject(error: Error): void }>();
  #nextId = 0;
  #closedBy: Error | undefined;

  constructor(send: (message: RpcMessage) => void, handlers: Handlers<Ours>) {
    this.#send = send;
    this.#handlers = handlers;
  }

  ask<Method extends keyof Theirs & string>(
    method: Method,
    request: RequestOf<Theirs, Method>,
  ): Promise<ReplyOf<Theirs, Method>> {
    if (this.#closedBy) return Promise.reject(this.#closedBy);
    return new Promise((resolve, reject) => {
      const requestId = this.#nextId++;
      this.#pending.set(requestId, { resolve: resolve as (value: unknown) => void, reject });
      this.#send({ type: 'request', requestId, method, request });
    });
  }

  receive(message: RpcMessage): void {
    if (message.type === 'request') return void this.#answer(message.requestId, message.method, message.request);
    const pending = this.#pending.get(message.requestId);
    this.#pending.delete(message.requestId);
    if (message.failure === undefined) pending?.resolve(message.value);
    else pending?.reject(new Error(message.failure));
  }

  /** Fails every request, open or yet to come. */
  close(reason: Error): void {
    this.#closedBy = reason;
    for (const pending of this.#pending.values()) pending.reject(reason);
    this.#pending.clear();
  }

  async #answer(requestId: number, method: string, request: unknown): Promise<void> {
    try {
      const value: unknown = await this.#handlers[method as keyof Ours](request as never);
      this.#send({ type: 'reply', requestId, value });
    } catch (error) {
      this.#send({ type: 'reply', requestId, failure: messageOf(error) });
    }
  }
}
