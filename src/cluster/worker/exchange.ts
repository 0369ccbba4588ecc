import { deserialize } from 'node:v8';
import type { Cancel } from '../../ports/index.ts';
import { serialize } from '../../ports/serialization.ts';
import { messageOf } from '../../protocol/errors.ts';
import type { BulkHandle } from '../bulk.ts';
import type { RetryPolicy } from '../connection.ts';
import { SUBJECTS } from '../contract.ts';
import type { Endpoint } from '../endpoint.ts';
import type { Incoming } from '../transport.ts';

/** A reply whose reader has died, or has given up, is dropped after this long. */
const KEEP_REPLY_MS = 300_000;

/** A request keeps its id when it is repeated. */
type Request = [id: string, method: string, request: unknown];
type Reply = { value: unknown } | { failure: string } | { handle: BulkHandle };

export type Answerer = (method: string, request: unknown) => Promise<unknown>;

/** Requests for one application's blocks and map output. They go from worker to worker, past the driver. */
export class Exchange {
  readonly #endpoint: Endpoint;
  readonly #appId: string;
  readonly #retries: RetryPolicy;
  readonly #open = new Set<{ executorId: string; controller: AbortController }>();
  readonly #lost = new Set<string>();

  constructor(endpoint: Endpoint, appId: string, retries: RetryPolicy) {
    this.#endpoint = endpoint;
    this.#appId = appId;
    this.#retries = retries;
    retries.signal.addEventListener('abort', () => this.#open.forEach(({ controller }) => controller.abort()));
  }

  /** Answers for one of this worker's executors. */
  serve(executorId: string, answer: Answerer): Cancel {
    const { connection, bulk } = this.#endpoint;
    // A request that is repeated while it waits for a busy executor or a busy link is answered once, to its last copy.
    const latest = new Map<string, Incoming>();
    return connection.serve(SUBJECTS.executor(this.#appId, executorId), async (message) => {
      const [id, method, request] = deserialize(message.data) as Request;
      const isRepeat = latest.has(id);
      latest.set(id, message);
      if (isRepeat) return;
      const reply = await answer(method, request).then(
        (value): Reply => ({ value }),
        (error: unknown): Reply => ({ failure: messageOf(error) }),
      );
      const bytes = serialize(reply);
      const { signal } = this.#retries;
      if (signal.aborted) return;
      const handle = bytes.length > connection.transport.inlineBytes && bulk.offer(bytes, signal, KEEP_REPLY_MS);
      const sent = handle ? serialize({ handle }) : bytes;
      await bulk.pace(sent.length, () => {
        latest.get(id)!.respond(sent);
        latest.delete(id);
        return true;
      });
    });
  }

  /** An executor that does not answer may be only out of reach, so this keeps asking until the driver says it is lost. */
  async ask(executorId: string, method: string, request: unknown, limitMs = this.#retries.limitMs): Promise<unknown> {
    const { connection, bulk } = this.#endpoint;
    const asking = { executorId, controller: new AbortController() };
    const retries = { signal: asking.controller.signal, limitMs };
    this.#open.add(asking);
    if (this.#lost.has(executorId)) this.giveUpOn(executorId);
    let reply: Reply;
    try {
      const subject = SUBJECTS.executor(this.#appId, executorId);
      const asked = serialize([connection.ports.chance.id(), method, request] satisfies Request);
      reply = deserialize(await connection.request(subject, asked, retries)) as Reply;
      if ('handle' in reply) {
        const bytes = await bulk.pull(reply.handle, 'data', { ...this.#retries, signal: retries.signal });
        reply = bytes ? (deserialize(bytes) as Reply) : { failure: `executor ${executorId} has withdrawn its reply` };
      }
    } catch (cause) {
      throw new Error(`executor ${executorId} ${retries.signal.aborted ? 'has gone' : 'does not answer'}`, { cause });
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
