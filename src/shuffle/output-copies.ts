import type { FileReader } from '../ports/index.ts';
import type { MapStatus } from '../protocol/messages.ts';
import type { RunningTask } from '../storage/running-task.ts';
import type { BucketSource, ShuffleIndex } from './bucket-list.ts';

/** What a round trip to another worker costs, and what opening a file does, as bytes that take as long to move. */
const TRIP_BYTES = 64 * 1024;
const OPEN_BYTES = 4 * 1024;
/** The most that is copied of one shuffle, and the most as a part of `memory`. */
const MAX_BYTES = 8 * 1024 * 1024;
const MAX_MEMORY_FRACTION = 1 / 64;
/** Enough for both sides of a join. */
const MAX_COPIED_SHUFFLES = 2;

interface Tally {
  /** The files that lie with other workers. */
  readonly files: readonly MapStatus[];
  readonly bytes: number;
  /** What fetching bucket by bucket has cost so far. */
  spent: number;
}

const costOf = (fileCount: number, bytes: number): number => TRIP_BYTES + fileCount * OPEN_BYTES + bytes;

/**
 * An executor's copies in memory of other workers' map output. A small shuffle with many reducers would otherwise cost
 * each reducer a round trip for a few bytes. It is copied once its buckets have cost as much as the copy would, so an
 * executor that runs few of its reducers never pays for the others.
 */
export class OutputCopies {
  readonly #isLocal: (status: MapStatus) => boolean;
  readonly #tallies = new WeakMap<ShuffleIndex, Tally>();
  /** By shuffle id, oldest first. */
  readonly #copies = new Map<number, ReadonlyMap<MapStatus, Buffer>>();

  constructor(isLocal: (status: MapStatus) => boolean) {
    this.#isLocal = isLocal;
  }

  of(shuffleId: number): ReadonlyMap<MapStatus, Buffer> | undefined {
    return this.#copies.get(shuffleId);
  }

  /** Takes the buckets that a reducer needs from other workers. It gives the whole files, if it is time to copy those. */
  dueInPlaceOf(
    sources: readonly BucketSource[],
    index: ShuffleIndex,
    { settings }: RunningTask,
  ): BucketSource[] | undefined {
    if (sources.length === 0) return undefined;
    const tally = this.#tallyOf(index);
    const fits = tally.bytes <= Math.min(MAX_BYTES, settings.memoryBytes * MAX_MEMORY_FRACTION);
    if (!fits || tally.spent < costOf(tally.files.length, tally.bytes)) {
      tally.spent += costOf(
        sources.length,
        sources.reduce((sum, { size }) => sum + size, 0),
      );
      return undefined;
    }
    tally.spent = 0;
    return tally.files.map((status) => ({ status, size: status.bytes, offset: 0, indexBytes: 0, isWholeFile: true }));
  }

  keep(shuffleId: number, files: ReadonlyMap<MapStatus, Buffer>): void {
    this.#copies.set(shuffleId, files);
    if (this.#copies.size > MAX_COPIED_SHUFFLES) this.drop(this.#copies.keys().next().value!);
  }

  drop(shuffleId: number): void {
    this.#copies.delete(shuffleId);
  }

  clear(): void {
    this.#copies.clear();
  }

  #tallyOf(index: ShuffleIndex): Tally {
    let tally = this.#tallies.get(index);
    if (!tally) {
      const files = index.statuses.filter((status) => status.bytes > 0 && !this.#isLocal(status));
      tally = { files, bytes: files.reduce((sum, { bytes }) => sum + bytes, 0), spent: 0 };
      this.#tallies.set(index, tally);
    }
    return tally;
  }
}

/** Each read is a copy of its own, since records may keep parts of what they were decoded from. */
export function readerOver(bytes: Buffer): FileReader {
  return { size: bytes.length, read: async (at, length) => Buffer.from(bytes.subarray(at, at + length)), close() {} };
}
