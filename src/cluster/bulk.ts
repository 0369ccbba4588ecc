import type { Connection, Patience } from './connection.ts';
import { SUBJECTS } from './contract.ts';

/** Stands in a message for bytes that are too many for it. */
export interface Ticket {
  readonly ownerId: string;
  readonly id: string;
  readonly size: number;
}

/** The chunks that one transfer has in flight. */
const WINDOW = 4;

/** Without a range, it says that the bytes have been taken. */
type Request = [id: string, start?: number, end?: number];

/** Moves bytes of any size. The owner holds them and the reader asks for chunks, so that nothing piles up between. */
export class Bulk {
  readonly #connection: Connection;
  readonly #ownerId: string;
  readonly #offers = new Map<string, { bytes: Uint8Array; scope: AbortSignal | undefined }>();
  #serial = 0;

  constructor(connection: Connection, ownerId: string) {
    this.#connection = connection;
    this.#ownerId = ownerId;
    connection.serve(SUBJECTS.bulk(ownerId), (message) => {
      const [id, start, end] = message.json<Request>();
      const offer = this.#offers.get(id);
      if (start !== undefined) message.respond(offer?.bytes.subarray(start, end));
      else if (offer?.scope) this.withdraw(id);
    });
  }

  /** For one reader. The bytes are held until it has them, or `sweep` finds their scope aborted. */
  offer(bytes: Uint8Array, scope: AbortSignal): Ticket {
    const id = `#${this.#serial++}`;
    this.#offers.set(id, { bytes, scope });
    return { ownerId: this.#ownerId, id, size: bytes.length };
  }

  /** For any number of readers, until withdrawn. */
  share(id: string, bytes: Uint8Array): void {
    this.#offers.set(id, { bytes, scope: undefined });
  }

  withdraw(id: string): void {
    this.#offers.delete(id);
  }

  sweep(): void {
    for (const [id, { scope }] of this.#offers) if (scope?.aborted) this.withdraw(id);
  }

  /** Gives nothing if the owner has withdrawn the bytes. */
  async pull({ ownerId, id, size }: Ticket, patience: Patience): Promise<Uint8Array | undefined> {
    const connection = this.#connection;
    const subject = SUBJECTS.bulk(ownerId);
    const bytes = Buffer.allocUnsafeSlow(size);
    let next = 0;
    let isWhole = true;
    const lane = async (): Promise<void> => {
      while (isWhole && next < size) {
        const start = next;
        const end = (next = Math.min(size, start + connection.chunkBytes));
        const chunk = await connection.request(subject, JSON.stringify([id, start, end] satisfies Request), patience);
        if (chunk.length === end - start) bytes.set(chunk, start);
        else isWhole = false;
      }
    };
    await Promise.all(Array.from({ length: WINDOW }, lane));
    connection.nats.publish(subject, JSON.stringify([id] satisfies Request));
    return isWhole ? bytes : undefined;
  }
}
