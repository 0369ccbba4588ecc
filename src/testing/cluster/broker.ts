import { EventEmitter } from 'eventemitter3';
import { MAX_CHUNK_BYTES, MAX_INLINE_BYTES, ServerProblem, STREAM_TIMEOUT_MS } from '../../cluster/transport.ts';
import type { Consumer, Incoming, StreamState, Transport, TransportEvents } from '../../cluster/transport.ts';
import type { Cancel } from '../../ports/index.ts';
import { type EventLoop, Lane } from '../event-loop.ts';
import type { FaultOf } from '../schedule.ts';

export const BROKER_ADDRESS = 'nats://simulator';
/** The real client gives a connection up after two unanswered pings. */
const NOTICE_MS = 3000;
const MAX_PAYLOAD_BYTES = MAX_CHUNK_BYTES + 1024;

export type Misdelivery = FaultOf<'badEnvelope' | 'badRequest'>;

interface StoredMessage {
  readonly subject: string;
  readonly data: Uint8Array;
}

interface Reader {
  readonly subject: string;
  deliver(sequence: number, data: Uint8Array): void;
}

/** A NATS server with one stream, in memory. It handles a message when it is sent, and the way to each client takes a step. */
export class MemoryBroker {
  readonly loop: EventLoop;
  readonly inlineBytes: number;
  readonly clients = new Set<MemoryTransport>();
  readonly readers = new Set<Reader>();
  /** Asked about each envelope and request. Gives the fault that befalls it, if one does. */
  faultFor: (kind: Misdelivery['kind']) => Misdelivery | undefined = () => undefined;
  #stream: { readonly created: string; readonly messages: StoredMessage[] } | undefined;
  #streamCount = 0;
  #downUntil = 0;

  constructor(loop: EventLoop, inlineBytes = MAX_INLINE_BYTES) {
    this.loop = loop;
    this.inlineBytes = inlineBytes;
  }

  async connect(): Promise<MemoryTransport> {
    if (this.loop.now < this.#downUntil) throw new ServerProblem(BROKER_ADDRESS, 'cannot be reached', false);
    const client = new MemoryTransport(this);
    this.clients.add(client);
    return client;
  }

  /** The server ends, which every client notices at once, and is back after a while. */
  restart(ms: number, losesStore: boolean): void {
    this.#downUntil = Math.max(this.#downUntil, this.loop.now + ms);
    if (losesStore) this.#stream = undefined;
    for (const client of this.clients) client.cut(ms, 0);
  }

  openStream(): StreamState {
    this.#stream ??= { created: String(this.#streamCount++), messages: [] };
    return { created: this.#stream.created, lastSequence: this.#stream.messages.length };
  }

  /** Says whether there was a stream to take the message. */
  store(subject: string, data: Uint8Array): boolean {
    if (!this.#stream || this.loop.now < this.#downUntil) return false;
    const sequence = this.#stream.messages.push({ subject, data });
    for (const reader of this.readers) if (reader.subject === subject) reader.deliver(sequence, data);
    return true;
  }

  /** Says whether there was a stream to read. */
  addReader(reader: Reader, firstSequence: number): boolean {
    if (!this.#stream) return false;
    this.readers.add(reader);
    for (const [index, { subject, data }] of this.#stream.messages.entries())
      if (subject === reader.subject && index + 1 >= firstSequence) reader.deliver(index + 1, data);
    return true;
  }

  /** Says whether anybody subscribes. */
  route(subject: string, message: Incoming): boolean {
    return [...this.clients].filter((client) => client.offer(subject, message)).length > 0;
  }
}

type Reply<T> = (answer: T | Error) => void;

const noResponders = (subject: string): Error => new Error(`no responders: '${subject}'`);

/** The transport on a `MemoryBroker`. test/cluster/transport.test.js holds it to what the real one does. */
export class MemoryTransport extends EventEmitter<TransportEvents> implements Transport {
  readonly chunkBytes = MAX_CHUNK_BYTES;
  readonly inlineBytes: number;
  isUp = true;
  isClosed = false;
  readonly #broker: MemoryBroker;
  readonly #subscriptions = new Set<{ readonly subject: string; receive(message: Incoming): void }>();
  readonly #readers = new Set<Reader>();
  /** What is on its way from the server. The lane is closed for as long as the link is cut. */
  #inbound = new Lane(true);
  readonly #timers = new Lane(true);
  #cuts = 0;

  constructor(broker: MemoryBroker) {
    super();
    this.#broker = broker;
    this.inlineBytes = broker.inlineBytes;
  }

  /** Breaks the connection for a while. Until the client notices, what it sends is lost without a sign. */
  cut(ms: number, noticeMs = NOTICE_MS): void {
    const { loop } = this.#broker;
    this.#cuts++;
    this.#disconnect();
    loop.after(Math.min(ms, noticeMs), undefined, () => this.#setUp(false));
    loop.after(ms, undefined, () => {
      this.#cuts--;
      if (this.#cuts > 0 || this.isClosed) return;
      this.#inbound = new Lane(true);
      this.#setUp(true);
    });
  }

  /** Takes a message from the server, if this client subscribes to it. */
  offer(subject: string, message: Incoming): boolean {
    const respond = (data: Uint8Array): void => void (this.#inbound.closed || message.respond(checked(data)));
    const matches = [...this.#subscriptions].filter((subscription) => subscription.subject === subject);
    for (const match of matches)
      this.#arrive(() => this.#subscriptions.has(match) && match.receive({ data: message.data, respond }));
    return matches.length > 0;
  }

  publish(subject: string, data: Uint8Array = new Uint8Array()): void {
    if (!this.#inbound.closed) this.#broker.route(subject, { data: checked(data), respond: () => {} });
  }

  subscribe(subject: string, receive: (message: Incoming) => void): Cancel {
    const subscription = { subject, receive };
    this.#subscriptions.add(subscription);
    return () => void this.#subscriptions.delete(subscription);
  }

  async request(subject: string, data: Uint8Array, timeoutMs: number): Promise<Uint8Array> {
    const sent = checked(data);
    return this.#call<Uint8Array>(timeoutMs, (reply) =>
      this.#misdeliver(this.#broker.faultFor('badRequest'), reply, (respond) => {
        if (!this.#broker.route(subject, { data: sent, respond })) respond(noResponders(subject));
      }),
    );
  }

  flush(): Promise<void> {
    return this.#call(NOTICE_MS, (reply) => reply());
  }

  openStream(): Promise<StreamState> {
    return this.#call<StreamState>(STREAM_TIMEOUT_MS, (reply) => reply(this.#broker.openStream())).catch(asProblem);
  }

  async append(subject: string, data: Uint8Array): Promise<void> {
    const broker = this.#broker;
    const sent = checked(data);
    return this.#call(STREAM_TIMEOUT_MS, (reply) => {
      const fault = broker.faultFor('badEnvelope');
      // The stream's limits drop a message after it has been stored, so its sender has had an answer.
      if (fault?.how === 'lose') return reply();
      if (fault?.how === 'stall')
        for (const reader of broker.readers) if (reader.subject === subject) broker.readers.delete(reader);
      this.#misdeliver(fault, reply, (respond) =>
        respond(broker.store(subject, sent) ? undefined : noResponders(subject)),
      );
    });
  }

  consume(...[subject, firstSequence, receive]: Parameters<Transport['consume']>): Promise<Consumer> {
    const reader: Reader = {
      subject,
      deliver: (sequence, data) => this.#arrive(() => this.#readers.has(reader) && receive(sequence, data)),
    };
    const close = async (): Promise<void> => {
      this.#readers.delete(reader);
      this.#broker.readers.delete(reader);
    };
    return this.#call<Consumer>(STREAM_TIMEOUT_MS, (reply) => {
      this.#readers.add(reader);
      reply(this.#broker.addReader(reader, firstSequence) ? { close } : new Error('stream not found'));
    }).catch(asProblem);
  }

  async close(): Promise<void> {
    this.isClosed = true;
    this.#disconnect();
    this.#broker.clients.delete(this);
  }

  /** Something that the server answers. `send` does not run if the link is cut, and then the call times out. */
  #call<T = void>(timeoutMs: number, send: (reply: Reply<T>) => void): Promise<T> {
    return new Promise((resolve, reject) => {
      if (this.isClosed) return reject(new Error('closed connection'));
      const cancel = this.#broker.loop.after(timeoutMs, this.#timers, () => reject(new Error('timeout')));
      if (this.#inbound.closed) return;
      send((answer) =>
        this.#arrive(() => {
          cancel();
          if (answer instanceof Error) reject(answer);
          else resolve(answer);
        }),
      );
    });
  }

  #misdeliver<T>(fault: Misdelivery | undefined, reply: Reply<T>, deliver: (reply: Reply<T>) => void): void {
    const { how, ms = 0 } = fault ?? {};
    if (how === 'late' || how === 'repeat') this.#broker.loop.after(ms, undefined, () => deliver(reply));
    if (how !== 'late' && how !== 'lose') deliver(how === 'loseReply' ? () => {} : reply);
  }

  #arrive(receive: () => unknown): void {
    this.#broker.loop.post(this.#inbound, () => void receive());
  }

  #disconnect(): void {
    this.#broker.loop.close(this.#inbound);
    for (const reader of this.#readers) this.#broker.readers.delete(reader);
    this.#readers.clear();
  }

  #setUp(isUp: boolean): void {
    if (this.isClosed || this.isUp === isUp) return;
    this.isUp = isUp;
    this.emit(isUp ? 'up' : 'down');
  }
}

/** A copy, as the sender may reuse its bytes and the receiver change them. */
function checked(data: Uint8Array): Uint8Array {
  if (data.length > MAX_PAYLOAD_BYTES)
    throw new Error(`max_payload size exceeded by a message of ${data.length} bytes`);
  return Buffer.from(data);
}

function asProblem({ message }: Error): never {
  throw new ServerProblem(BROKER_ADDRESS, `does not let stagelet use JetStream (${message})`, false);
}
