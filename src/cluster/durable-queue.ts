import type { Connection, RetryPolicy } from './connection.ts';
import { SUBJECTS } from './contract.ts';
import type { Consumer } from './transport.ts';

/** The envelopes for one endpoint, in the stream that all share. An envelope may come twice. */
export class DurableQueue {
  readonly #connection: Connection;
  readonly #endpointId: string;
  readonly #receive: (envelope: Uint8Array) => void;
  /** The last message read, and the stream that it was of. A server that has lost its store counts from 1 again. */
  #cursor: { created: string; sequence: number } | undefined;
  #consumer: Consumer | undefined;
  #opening: Promise<void> | undefined;

  constructor(connection: Connection, endpointId: string, receive: (envelope: Uint8Array) => void) {
    this.#connection = connection;
    this.#endpointId = endpointId;
    this.#receive = receive;
  }

  /** Starts to read, or starts again from the last envelope. */
  open(): Promise<void> {
    this.#opening ??= this.#open().finally(() => (this.#opening = undefined));
    return this.#opening;
  }

  /** Settles once the server has stored the envelope. */
  send(endpointId: string, envelope: Uint8Array, retries: RetryPolicy): Promise<void> {
    const { transport } = this.#connection;
    return this.#connection.retry(() => transport.append(SUBJECTS.queue(endpointId), envelope), retries);
  }

  async close(): Promise<void> {
    const consumer = this.#consumer;
    this.#consumer = undefined;
    await consumer?.close();
  }

  async #open(): Promise<void> {
    const { transport } = this.#connection;
    void this.close();
    const { created, lastSequence } = await transport.openStream();
    const known = this.#cursor ?? { created, sequence: lastSequence };
    const isSameStream = known.created === created && known.sequence <= lastSequence;
    const cursor = { created, sequence: isSameStream ? known.sequence : 0 };
    this.#cursor = cursor;
    this.#consumer = await transport.consume(
      SUBJECTS.queue(this.#endpointId),
      cursor.sequence + 1,
      (sequence, data) => {
        cursor.sequence = sequence;
        this.#receive(data);
      },
    );
  }
}
