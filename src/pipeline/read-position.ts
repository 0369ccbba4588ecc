import { recordsReadIn, type TaskMetrics } from '../protocol/metrics.ts';

/**
 * How far an attempt has got through its input, for progress reports. A source hands out thousands of records at once,
 * which a slow function may take minutes over. So each operator that goes through a batch record by record has a
 * `BatchCursor`, which holds back the part of the input that the operator has not reached.
 */
export class ReadPosition {
  /** What the sources have handed out, in the units of `Layout.sizeOf`. */
  givenSize = 0;
  heldSize = 0;
  heldRecords = 0;
  readonly #metrics: TaskMetrics;

  constructor(metrics: TaskMetrics) {
    this.#metrics = metrics;
  }

  get records(): number {
    return recordsReadIn(this.#metrics) - this.heldRecords;
  }

  get size(): number {
    return this.givenSize - this.heldSize;
  }

  /** For an operator that is about to pull its first batch. */
  cursor(): BatchCursor {
    return new BatchCursor(this);
  }
}

/** A batch stands for as much input as the position moved while it was pulled, whatever was filtered out on the way. */
export class BatchCursor {
  readonly #position: ReadPosition;
  #markedRecords = 0;
  #markedSize = 0;
  /** The input that one record of the batch stands for. */
  #recordsEach = 0;
  #sizeEach = 0;
  #left = 0;

  constructor(position: ReadPosition) {
    this.#position = position;
    this.release();
  }

  /** A batch has been pulled. */
  hold(length: number): void {
    if (length === 0) return;
    const position = this.#position;
    this.#recordsEach = (position.records - this.#markedRecords) / length;
    this.#sizeEach = (position.size - this.#markedSize) / length;
    this.advance(-length);
  }

  /** So many more of its records have been reached. */
  advance(count: number): void {
    const reached = Math.min(count, this.#left);
    this.#left -= reached;
    this.#position.heldRecords -= reached * this.#recordsEach;
    this.#position.heldSize -= reached * this.#sizeEach;
  }

  /** The next batch is about to be pulled. */
  release(): void {
    this.advance(this.#left);
    this.#markedRecords = this.#position.records;
    this.#markedSize = this.#position.size;
  }
}
