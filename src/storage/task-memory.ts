import type { TaskMetrics } from '../protocol/metrics.ts';
import type { Settings } from '../protocol/settings.ts';
import type { MemoryKind } from '../protocol/storage-level.ts';
import type { MemoryPool, Reservation } from './memory-pool.ts';

/** What the accounts need of the attempt whose memory they count. */
interface MemoryOwner {
  readonly attemptId: string;
  readonly settings: Settings;
  readonly metrics: TaskMetrics;
  check(): void;
  wait(kind: 'memory', subject: string, change: Promise<void>): Promise<void>;
}

export type MemoryPools = Readonly<Record<MemoryKind, MemoryPool>>;

/** A buffer asks for this much more than it holds, so that it need not ask after every batch. */
const HEADROOM = 1.25;

/**
 * Writes a buffer to disk, or says that it cannot. It must take the buffer's contents before its first `await`, since
 * the buffer's owner may go on filling it meanwhile.
 */
export type Spill = () => Promise<void> | 'cannot';

/** The account of one shuffle, sort or aggregation buffer. */
export class BufferAccount {
  spill: Spill;
  /** The buffer's size, as last estimated. */
  bytes = 0;
  readonly #memory: TaskMemory;
  #spilling: Promise<unknown> = Promise.resolve();
  /** Bytes that are on their way to disk, and still in memory. */
  leavingBytes = 0;

  constructor(memory: TaskMemory, spill: Spill) {
    this.#memory = memory;
    this.spill = spill;
  }

  /** Notes the buffer's new size and makes room for it, which may mean spilling it. */
  async resize(bytes: number): Promise<void> {
    this.bytes = bytes;
    await this.#memory.makeRoom(this);
  }

  /** Spills the buffer, after any spill of it that is under way. */
  spillNow(): Promise<unknown> {
    this.#spilling = this.#spilling.then(async () => {
      const written = this.bytes > 0 ? this.spill() : 'cannot';
      if (written === 'cannot') return;
      [this.leavingBytes, this.bytes] = [this.bytes, 0];
      await written;
      this.#memory.noteSpill(this.leavingBytes);
      this.leavingBytes = 0;
      this.#memory.trim();
    });
    return this.#spilling;
  }

  /** Resolves when no spill is under way, and rejects if one has failed. */
  async settled(): Promise<void> {
    for (let seen; seen !== this.#spilling;) await (seen = this.#spilling);
  }

  /** Refuses further spills and waits for any under way, after which the owner has the contents to itself. */
  seal(): Promise<void> {
    this.spill = () => 'cannot';
    return this.settled();
  }

  close(): void {
    this.bytes = 0;
    this.#memory.close(this);
  }
}

/** One attempt's memory: its buffers and its unrolling. */
export class TaskMemory {
  readonly #task: MemoryOwner;
  readonly #pools: MemoryPools;
  readonly #accounts = new Set<BufferAccount>();
  readonly #unrolls: [MemoryPool, Reservation][] = [];
  #execution: Reservation | undefined;
  #released = false;

  constructor(task: MemoryOwner, pools: MemoryPools) {
    this.#task = task;
    this.#pools = pools;
  }

  get executionBytes(): number {
    return this.#execution?.bytes ?? 0;
  }

  /** The most that buffers could ever be granted. */
  get budgetBytes(): number {
    return this.#pools.heap.budget;
  }

  get unrollBytes(): number {
    return this.#unrolls.reduce((sum, [, { kind, bytes }]) => sum + (kind === 'unroll' ? bytes : 0), 0);
  }

  openAccount(spill: Spill): BufferAccount {
    const account = new BufferAccount(this, spill);
    this.#accounts.add(account);
    return account;
  }

  /** A reservation that is released with the attempt, unless it has become a block's. */
  openUnroll(pool: MemoryPool): Reservation {
    const reservation = pool.open('unroll', this.#task.attemptId);
    this.#unrolls.push([pool, reservation]);
    if (this.#released) pool.release(reservation);
    return reservation;
  }

  async makeRoom(asking: BufferAccount): Promise<void> {
    const { metrics, settings } = this.#task;
    metrics.peakMemoryBytes = Math.max(metrics.peakMemoryBytes, this.#bufferedBytes());
    if (this.#bufferedBytes() <= settings.minSpillBytes || (await this.#cover())) return;
    const others = [...this.#accounts].filter((other) => other !== asking && other.bytes > settings.minSpillBytes);
    for (const other of others.sort((a, b) => b.bytes - a.bytes)) {
      await other.spillNow();
      if (await this.#cover()) return;
    }
    if (asking.bytes > settings.minSpillBytes) await asking.spillNow();
  }

  /** Awaits something that other attempts may be holding up, and spills if they are waiting for this one's memory. */
  async spillWhileAwaiting<T>(outcome: Promise<T>): Promise<T> {
    if (this.executionBytes === 0) return outcome;
    let stop = (): void => {};
    const pressure = new Promise<'pressure'>(
      (resolve) => (stop = this.#pools.heap.onPressure(() => resolve('pressure'))),
    );
    try {
      if ((await Promise.race([outcome, pressure])) !== 'pressure') return await outcome;
    } finally {
      stop();
    }
    for (const account of [...this.#accounts]) await account.spillNow();
    // A buffer that cannot spill goes uncounted for now, which is better than a deadlock.
    this.#pools.heap.shrink(this.#execution!, 0);
    return outcome;
  }

  noteSpill(bytes: number): void {
    this.#task.metrics.spilledMemoryBytes += bytes;
  }

  /** Gives back what the buffers no longer need. */
  trim(): void {
    if (this.#execution) this.#pools.heap.shrink(this.#execution, this.#bufferedBytes());
  }

  close(account: BufferAccount): void {
    this.#accounts.delete(account);
    this.trim();
  }

  releaseAll(): void {
    this.#released = true;
    for (const [pool, reservation] of this.#unrolls) if (reservation.kind === 'unroll') pool.release(reservation);
    if (this.#execution) this.#pools.heap.release(this.#execution);
  }

  #bufferedBytes(): number {
    let bytes = 0;
    for (const account of this.#accounts) bytes += account.bytes + account.leavingBytes;
    return Math.ceil(bytes);
  }

  /** Asks for enough to hold every buffer, and says whether it was granted. */
  async #cover(): Promise<boolean> {
    const task = this.#task;
    const needed = this.#bufferedBytes();
    if (needed <= this.executionBytes) return true;
    task.check();
    this.#execution ??= this.#pools.heap.open('execution', task.attemptId);
    const more = Math.ceil(needed * HEADROOM) - this.executionBytes;
    const wait = (change: Promise<void>): Promise<void> => task.wait('memory', 'execution memory', change);
    await this.#pools.heap.growExecution(this.#execution, more, task.metrics, wait);
    return needed <= this.executionBytes;
  }
}
