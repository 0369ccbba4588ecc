import type { ObjectStore, Upload } from '../ports/index.ts';
import type { Receipt } from '../protocol/plan.ts';

const REQUESTS_AT_ONCE = 16;

/** Starts nothing more after a failure, and rejects only when all that it started has ended. */
export async function inParallel<T>(items: Iterable<T>, work: (item: T) => Promise<void>): Promise<void> {
  const queue = [...items].reverse();
  const failures: unknown[] = [];
  const lane = async (): Promise<void> => {
    while (queue.length > 0 && failures.length === 0) await work(queue.pop()!).catch((error) => failures.push(error));
  };
  await Promise.all(Array.from({ length: REQUESTS_AT_ONCE }, lane));
  if (failures.length > 0) throw failures[0];
}

/** Every upload of one save. Each ends up completed or aborted. */
export class Uploads {
  readonly #store: ObjectStore;
  readonly #begun: Promise<unknown>[] = [];
  readonly #open = new Map<string, Upload>();
  #isOver = false;

  constructor(store: ObjectStore) {
    this.#store = store;
  }

  async begin(path: string): Promise<Upload> {
    if (this.#isOver) throw new Error('The save has ended.');
    const begun = this.#store.beginUpload(path).then((upload) => {
      this.#open.set(upload.uploadId, upload);
      return upload;
    });
    this.#begun.push(begun);
    return begun;
  }

  async complete({ id, tags }: Receipt): Promise<void> {
    await this.#store.complete(this.#open.get(id)!, tags);
    this.#open.delete(id);
  }

  /** Once this is done, nothing that an executor still sends can be stored. */
  async abortTheRest(): Promise<void> {
    this.#isOver = true;
    await Promise.allSettled(this.#begun);
    await inParallel(this.#open.values(), (upload) => this.#store.abort(upload));
  }
}
