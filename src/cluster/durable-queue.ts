import { JetStreamApiCodes, JetStreamApiError, jetstream, jetstreamManager } from '@nats-io/jetstream';
import type { Consumer, ConsumerMessages, JetStreamClient, StreamInfo } from '@nats-io/jetstream';
import { nanos } from '@nats-io/transport-node';
import type { Connection, RetryPolicy } from './connection.ts';
import { STREAM, SUBJECTS } from './contract.ts';

/** The stream keeps envelopes longer than a session survives an outage. One that is dropped unread ends its session. */
const KEEP_MS = 120_000;
const KEEP_BYTES = 256 * 1024 * 1024;
const CALL_TIMEOUT_MS = 2000;
/** The server forgets the consumer of an endpoint that has died after this long. */
const IDLE_CONSUMER_MS = 10_000;
const PULL_MESSAGES = 1000;

/** The envelopes for one endpoint, in the JetStream stream that all share. An envelope may come twice. */
export class DurableQueue {
  readonly #connection: Connection;
  readonly #client: JetStreamClient;
  readonly #endpointId: string;
  readonly #receive: (envelope: Uint8Array) => void;
  /** The last message read, and the stream that it was of. A server that has lost its store counts from 1 again. */
  #cursor: { created: string; sequence: number } | undefined;
  #reading: { consumer: Consumer; messages: ConsumerMessages } | undefined;
  #opening: Promise<void> | undefined;

  constructor(connection: Connection, endpointId: string, receive: (envelope: Uint8Array) => void) {
    this.#connection = connection;
    this.#client = jetstream(connection.nats, { timeout: CALL_TIMEOUT_MS });
    this.#endpointId = endpointId;
    this.#receive = receive;
    connection.on('down', () => this.#reading?.messages.stop());
  }

  /** Starts to read, or starts again from the last envelope. */
  open(): Promise<void> {
    this.#opening ??= this.#open().finally(() => (this.#opening = undefined));
    return this.#opening;
  }

  /** Settles once the server has stored the envelope. */
  async send(endpointId: string, envelope: Uint8Array, retries: RetryPolicy): Promise<void> {
    await this.#connection.retry(() => this.#client.publish(SUBJECTS.queue(endpointId), envelope), retries);
  }

  /** Never rejects: the server drops a consumer that nobody reads from. */
  async close(): Promise<void> {
    const reading = this.#reading;
    this.#reading = undefined;
    reading?.messages.stop();
    await reading?.consumer.delete().catch(() => {});
  }

  async #open(): Promise<void> {
    void this.close();
    const { created, state } = await this.#stream();
    const known = this.#cursor ?? { created, sequence: state.last_seq };
    const isSameStream = known.created === created && known.sequence <= state.last_seq;
    const cursor = { created, sequence: isSameStream ? known.sequence : 0 };
    this.#cursor = cursor;
    const consumer = await this.#client.consumers.get(STREAM, {
      filter_subjects: SUBJECTS.queue(this.#endpointId),
      opt_start_seq: cursor.sequence + 1,
      inactive_threshold: IDLE_CONSUMER_MS,
    });
    const messages = await consumer.consume({
      max_messages: PULL_MESSAGES,
      callback: ({ seq, data }) => {
        cursor.sequence = seq;
        this.#receive(data);
      },
    });
    this.#reading = { consumer, messages };
  }

  /** A stream that exists is left as it is, since its operator may have given it replicas or other limits. */
  async #stream(): Promise<StreamInfo> {
    const { streams } = await jetstreamManager(this.#connection.nats, { checkAPI: false, timeout: CALL_TIMEOUT_MS });
    return streams.info(STREAM).catch((error: unknown) => {
      if (!(error instanceof JetStreamApiError) || error.code !== JetStreamApiCodes.StreamNotFound) throw error;
      const config = { name: STREAM, subjects: [SUBJECTS.queue('*')], max_age: nanos(KEEP_MS), max_bytes: KEEP_BYTES };
      // Endpoints that start together all try to make it.
      return streams.add(config).catch((cause: unknown) => streams.info(STREAM).catch(() => Promise.reject(cause)));
    });
  }
}
