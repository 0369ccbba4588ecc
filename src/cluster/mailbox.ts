import { JetStreamApiCodes, JetStreamApiError, jetstream, jetstreamManager } from '@nats-io/jetstream';
import type { Consumer, ConsumerMessages, JetStreamClient, StreamInfo } from '@nats-io/jetstream';
import { nanos } from '@nats-io/transport-node';
import type { Connection, Patience } from './connection.ts';
import { STREAM, SUBJECTS } from './contract.ts';

/** Longer than any session outlives a gap. Mail that is dropped unread ends its session, so nothing goes astray. */
const KEEP_MS = 120_000;
const KEEP_BYTES = 256 * 1024 * 1024;
const CALL_TIMEOUT_MS = 2000;
/** The server forgets the consumer of a party that has died after this long. */
const IDLE_CONSUMER_MS = 10_000;
const PULL_MESSAGES = 1000;

/** One party's durable mail, in the JetStream stream that all share. A letter may come twice. */
export class Mailbox {
  readonly #connection: Connection;
  readonly #client: JetStreamClient;
  readonly #partyId: string;
  readonly #receive: (letter: Uint8Array) => void;
  /** The last message read, and the stream that it was of. A server that has lost its store counts from 1 again. */
  #cursor: { created: string; sequence: number } | undefined;
  #reading: { consumer: Consumer; messages: ConsumerMessages } | undefined;
  #opening: Promise<void> | undefined;

  constructor(connection: Connection, partyId: string, receive: (letter: Uint8Array) => void) {
    this.#connection = connection;
    this.#client = jetstream(connection.nats, { timeout: CALL_TIMEOUT_MS });
    this.#partyId = partyId;
    this.#receive = receive;
    connection.on('down', () => this.#reading?.messages.stop());
  }

  /** Starts to read, or starts again from the last letter. */
  open(): Promise<void> {
    return (this.#opening ??= this.#open().finally(() => (this.#opening = undefined)));
  }

  /** Settles once the server has stored the letter. */
  async send(partyId: string, letter: Uint8Array, patience: Patience): Promise<void> {
    await this.#connection.insist(() => this.#client.publish(SUBJECTS.mail(partyId), letter), patience);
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
    const cursor = (this.#cursor = { created, sequence: isSameStream ? known.sequence : 0 });
    const consumer = await this.#client.consumers.get(STREAM, {
      filter_subjects: SUBJECTS.mail(this.#partyId),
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

  /** One that exists is left as it is, since its operator may have given it replicas or other limits. */
  async #stream(): Promise<StreamInfo> {
    const { streams } = await jetstreamManager(this.#connection.nats, { checkAPI: false, timeout: CALL_TIMEOUT_MS });
    return streams.info(STREAM).catch((error: unknown) => {
      if (!(error instanceof JetStreamApiError) || error.code !== JetStreamApiCodes.StreamNotFound) throw error;
      const config = { name: STREAM, subjects: [SUBJECTS.mail('*')], max_age: nanos(KEEP_MS), max_bytes: KEEP_BYTES };
      // Parties that start together all try to make it.
      return streams.add(config).catch((cause: unknown) => streams.info(STREAM).catch(() => Promise.reject(cause)));
    });
  }
}
