import { dirname } from 'node:path';
import type { BucketSlice, SliceFrames } from '../protocol/messages.ts';
import type { DriverClient } from '../storage/peers.ts';
import type { RunningTask } from '../storage/running-task.ts';
import type { BucketSource } from './bucket-list.ts';
import { SLICE_BYTES, slicesOf } from './bucket-slices.ts';

/** About the most that one reader may have asked for and not yet used. */
const AHEAD_BYTES = 8 * SLICE_BYTES;
/** A request for more slices than this would not fit in the smallest message that a NATS server may allow. */
const MAX_SLICES = 256;

/** Some slices that lie with one worker. */
interface Request {
  readonly slices: BucketSlice[];
  bytes: number;
  reply?: Promise<SliceFrames>;
  /** The reply, once it has been waited for, and how many of its slices and bytes have been used. */
  received?: SliceFrames;
  usedSlices: number;
  usedBytes: number;
}

/** The executors of one worker have their folders side by side. */
const workerOf = ({ status }: BucketSource): string => dirname(dirname(status.path));

/**
 * One bucket of the map outputs that lie with other workers. It asks a worker for many small ones at once, and it asks a
 * little ahead of its reader, and no further.
 */
export class RemoteBuckets {
  readonly #task: RunningTask;
  readonly #worker: DriverClient;
  /** For each source, the request of each of its slices. */
  readonly #requestsOf = new Map<BucketSource, Request[]>();
  /** In the order in which they are first needed. */
  readonly #requests: Request[] = [];
  #askedCount = 0;
  #heldBytes = 0;

  constructor(task: RunningTask, worker: DriverClient, sources: readonly BucketSource[]) {
    this.#task = task;
    this.#worker = worker;
    const workers = sources.map(workerOf);
    // Sources are read in the order of their map tasks, so a reply from every worker may be half used at one time.
    const maxBytes = Math.min(SLICE_BYTES, AHEAD_BYTES / new Set(workers).size);
    const latest = new Map<string, Request>();
    for (const [at, source] of sources.entries()) {
      const requests = slicesOf(source).map((slice) => {
        const bytes = Math.min(SLICE_BYTES, slice.size - slice.start);
        let request = latest.get(workers[at]!);
        if (!request || request.bytes + bytes > maxBytes || request.slices.length === MAX_SLICES) {
          request = { slices: [], bytes: 0, usedSlices: 0, usedBytes: 0 };
          latest.set(workers[at]!, request);
          this.#requests.push(request);
        }
        request.slices.push(slice);
        request.bytes += bytes;
        return request;
      });
      this.#requestsOf.set(source, requests);
    }
    this.#askAhead();
  }

  has(source: BucketSource): boolean {
    return this.#requestsOf.has(source);
  }

  /** The bucket's frames in one map output. It must be called for each source, in the order given to the constructor. */
  async *framesOf(source: BucketSource): AsyncGenerator<Buffer> {
    for (const request of this.#requestsOf.get(source)!) {
      if (!request.reply) this.#askNext();
      const subject = `the map output of executor ${source.status.executorId}`;
      request.received ??= await this.#task.wait('fetch', subject, request.reply!);
      const frames = takeSlice(request, request.received);
      if (request.usedSlices === request.slices.length) {
        request.reply = request.received = undefined;
        this.#heldBytes -= request.bytes;
        this.#askAhead();
      }
      yield* frames;
    }
  }

  #askAhead(): void {
    while (this.#heldBytes + (this.#requests[this.#askedCount]?.bytes ?? Infinity) <= AHEAD_BYTES) this.#askNext();
  }

  #askNext(): void {
    const request = this.#requests[this.#askedCount++]!;
    this.#heldBytes += request.bytes;
    request.reply = this.#worker.ask('readMapOutput', { slices: request.slices });
    // The reader may stop before it gets this far.
    request.reply.catch(() => {});
  }
}

function takeSlice(request: Request, { bytes, lengths, failure }: SliceFrames): Buffer[] {
  const frameLengths = lengths[request.usedSlices++];
  if (!frameLengths) throw new Error(failure);
  return frameLengths.map((length) => {
    const frame = Buffer.from(bytes.buffer, bytes.byteOffset + request.usedBytes, length);
    request.usedBytes += length;
    return frame;
  });
}
