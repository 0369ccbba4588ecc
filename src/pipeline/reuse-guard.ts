import { cloneRecord, ContentSample, estimateSize, roughSize } from '../codec/index.ts';
import { FatalError } from '../protocol/errors.ts';

/** The records on trial. Three show reuse after a header, and reuse of two buffers that take turns. */
const TRIAL_RECORDS = 3;
/** A filter may let no further record through, so a trial also ends after this many strides. */
const TRIAL_STRIDES = 4;
/** After the trial, one record in so many is watched. A prime does not fall in step with the data. */
const WATCH_INTERVAL = 1021;
const [TRIAL_BUDGET, WATCH_BUDGET] = [4096, 64];
/** A record may merely point at something vast, such as a broadcast. Bytes and text are much cheaper to copy than objects. */
const [MAX_COPIED_OBJECT_BYTES, MAX_COPIED_FLAT_BYTES] = [1 << 20, 32 << 20];

const REMEDY = 'Give a new object for each record, as with { ...row }, and keep changing shared state out of records.';

interface Watched {
  readonly sample: ContentSample;
  /** Puts a copy of the record, as it was, in its place. */
  readonly restore?: () => void;
}

/**
 * Keeps a batch right when an iterator yields one object again and again, changing it in between. Copying every record
 * would slow down every program, so the first few are on trial: they are copied aside and watched, and only if one
 * changes are all records copied. Reuse that begins later cannot be undone, so when it is seen it fails the job.
 */
export class ReuseGuard {
  #state: 'trial' | 'trusting' | 'copying' = 'trial';
  #watched: Watched[] = [];
  #trialStrides = 0;
  #untilWatch = 0;
  #copies = 0;
  #previous: unknown;
  /** The last record that was watched because it came twice running. */
  #repeated: unknown;

  /** Whether records are on trial, and so must stay in their batch for now. */
  get isUndecided(): boolean {
    return this.#state === 'trial' && this.#watched.length > 0;
  }

  /** What to append to the batch for an object. */
  admit(record: object, batch: unknown[]): unknown {
    const isRepeat = record === this.#previous && record !== this.#repeated;
    this.#previous = record;
    if (isRepeat) this.#repeated = record;
    else if (--this.#untilWatch > 0) return record;
    return this.#admitWithCare(record, batch, isRepeat);
  }

  /** Called after each stride, before the batch may leave. */
  endStride(): void {
    if (this.#state === 'trial') {
      if (this.isUndecided) this.#judge(++this.#trialStrides >= TRIAL_STRIDES);
      return;
    }
    for (const { sample } of this.#watched.splice(0)) refuseIfChanged(sample);
    this.#repeated = undefined;
  }

  /** Called when the iterators have ended, which may have changed the last record too. */
  finish(): void {
    if (this.isUndecided) this.#judge(true);
  }

  #admitWithCare(record: object, batch: unknown[], isRepeat: boolean): unknown {
    if (this.isUndecided) this.#judge(false);
    if (this.#state === 'copying') return this.#copy(record);
    if (this.#state === 'trial') {
      const [copy, at] = [copyIfCheap(record), batch.length];
      const sample = new ContentSample({ budget: TRIAL_BUDGET }).add(record);
      this.#watched.push({ sample, restore: copy && (() => void (batch[at] = copy)) });
    } else if (!isRepeat || this.#watched.length < TRIAL_RECORDS) {
      this.#watched.push({ sample: new ContentSample({ budget: WATCH_BUDGET }).add(record) });
      this.#untilWatch = WATCH_INTERVAL;
    }
    return record;
  }

  /** Records that point to something that grows would take quadratic time to copy, so their size is looked at again. */
  #copy(record: object): object {
    if (++this.#copies % WATCH_INTERVAL !== 0 || isCheapToCopy(record)) return cloneRecord(record);
    throw new FatalError(
      `Records are changed after they have been yielded, and have grown too large to copy. ${REMEDY}`,
    );
  }

  #judge(isLast: boolean): void {
    const watched = this.#watched;
    if (watched.some(({ sample }) => sample.findChange() !== undefined)) {
      for (const { sample, restore } of watched) {
        if (restore) restore();
        else refuseIfChanged(sample);
      }
      this.#state = 'copying';
    } else if (isLast || watched.length >= TRIAL_RECORDS) this.#state = 'trusting';
    else return;
    this.#watched = [];
  }
}

/** All that an iterable yields, each record as it was at the time. */
export function recordsAsYielded(iterable: Iterable<unknown>): unknown[] {
  if (Array.isArray(iterable)) return [...(iterable as unknown[])];
  const guard = new ReuseGuard();
  const records: unknown[] = [];
  for (const record of iterable) {
    records.push(typeof record === 'object' && record !== null ? guard.admit(record, records) : record);
    if (records.length % WATCH_INTERVAL === 0) guard.endStride();
  }
  guard.endStride();
  guard.finish();
  return records;
}

function isCheapToCopy(record: object): boolean {
  const flatBytes = roughSize(record);
  return flatBytes <= MAX_COPIED_FLAT_BYTES && estimateSize(record) - flatBytes <= MAX_COPIED_OBJECT_BYTES;
}

function copyIfCheap(record: object): object | undefined {
  if (!isCheapToCopy(record)) return undefined;
  try {
    return cloneRecord(record);
  } catch {
    // A record need not be able to travel if it stays in its task.
    return undefined;
  }
}

function refuseIfChanged(sample: ContentSample): void {
  const change = sample.findChange();
  if (change === undefined) return;
  throw new FatalError(
    `A record was changed after it had been yielded, while it was waiting in a batch: ${change}. ${REMEDY}`,
  );
}
