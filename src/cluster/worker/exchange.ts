import { deserialize, serialize } from 'node:v8';
import type { Subscription } from '@nats-io/transport-node';
import { messageOf } from '../../protocol/errors.ts';
import type { Ticket } from '../bulk.ts';
import type { Patience } from '../connection.ts';
import { SUBJECTS } from '../contract.ts';
import type { Party } from '../party.ts';

type Reply = { value: unknown } | { failure: string } | { ticket: Ticket };

export type Answerer = (method: string, request: unknown) => Promise<unknown>;

/** Requests for one application's blocks and map output. They go from worker to worker, past the driver. */
export class Exchange {
  readonly #party: Party;
  readonly #appId: string;
  readonly #patience: Patience;
  readonly #open = new Set<{ executorId: string; controller: AbortController }>();
  readonly #lost = new Set<string>();

  constructor(party: Party, appId: string, patience: Patience) {
    this.#party = party;
    this.#appId = appId;
    this.#patience = patience;
    patience.signal.addEventListener('abort', () => this.#open.forEach(({ controller }) => controller.abort()));
  }

  /** Answers for one of this worker's executors. */
  serve(executorId: string, answer: Answerer): Subscription {
    const { connection, bulk } = this.#party;
    return connection.serve(SUBJECTS.executor(this.#appId, executorId), async (message) => {
      const reply = await answer(...(deserialize(message.data) as Parameters<Answerer>)).then(
        (value): Reply => ({ value }),
        (error: unknown): Reply => ({ failure: messageOf(error) }),
      );
      const bytes = serialize(reply);
      const { signal } = this.#patience;
      if (signal.aborted) return;
      message.respond(bytes.length > connection.chunkBytes ? serialize({ ticket: bulk.offer(bytes, signal) }) : bytes);
    });
  }

  /** An executor that does not answer may be only out of reach, so this keeps asking until the driver says it is lost. */
  async ask(executorId: string, method: string, request: unknown, limitMs = this.#patience.limitMs): Promise<unknown> {
    const { connection, bulk } = this.#party;
    const asking = { executorId, controller: new AbortController() };
    const patience = { signal: asking.controller.signal, limitMs };
    this.#open.add(asking);
    if (this.#lost.has(executorId)) this.giveUpOn(executorId);
    let reply: Reply;
    try {
      const subject = SUBJECTS.executor(this.#appId, executorId);
      reply = deserialize(await connection.request(subject, serialize([method, request]), patience)) as Reply;
      if ('ticket' in reply) reply = deserialize((await bulk.pull(reply.ticket, patience))!) as Reply;
    } catch (cause) {
      throw new Error(`executor ${executorId} ${patience.signal.aborted ? 'has gone' : 'does not answer'}`, { cause });
    } finally {
      this.#open.delete(asking);
    }
    if ('failure' in reply) throw new Error(reply.failure);
    return (reply as { value: unknown }).value;
  }

  giveUpOn(executorId: string): void {
    this.#lost.add(executorId);
    for (const asking of this.#open) if (asking.executorId === executorId) asking.controller.abort();
  }
}
