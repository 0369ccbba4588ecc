import type { BlockStatus } from '../protocol/storage-level.ts';

/** Bytes set aside for one purpose. Only its pool changes it. */
export interface Reservation {
  kind: 'block' | 'unroll' | 'execution';
  /** A block's id, or the id of an attempt or other work. */
  owner: string;
  bytes: number;
}

/** A block that is write-locked for eviction. */
export interface Victim {
  readonly reservation: Reservation;
  /** Takes the block out of memory and unlocks it. If that fails, the block is as it was and still locked. */
  evict(): Promise<BlockStatus>;
  spare(): void;
}

export interface Evictor {
  /** Locks blocks that hold at least this much, or none. */
  chooseVictims(pool: MemoryPool, bytes: number, sparedRddId: number | undefined): Victim[];
  evictionFailed(error: unknown): void;
}

export interface Growth {
  /** The RDD being stored. Evicting its own blocks would only make room for one by losing another. */
  readonly sparedRddId?: number;
  /** Evicted blocks are appended here. */
  readonly updatedBlocks: BlockStatus[];
}

/** One budget, shared by storage (blocks and unrolling) and execution (shuffle, sort and aggregation). */
export class MemoryPool {
  readonly budget: number;
  readonly reservations = new Set<Reservation>();
  storageBytes = 0;
  executionBytes = 0;
  readonly #evictor: Evictor;
  /** The attempts that hold execution memory or are asking for it. */
  readonly #executing = new Set<Reservation>();
  #wakers: (() => void)[] = [];
  readonly #pressureListeners = new Set<() => void>();

  constructor(budget: number, evictor: Evictor) {
    this.budget = budget;
    this.#evictor = evictor;
  }

  get freeBytes(): number {
    return this.budget - this.storageBytes - this.executionBytes;
  }

  open(kind: Reservation['kind'], owner: string): Reservation {
    const reservation = { kind, owner, bytes: 0 };
    this.reservations.add(reservation);
    return reservation;
  }

  shrink(reservation: Reservation, toBytes: number): void {
    if (toBytes < reservation.bytes) this.#adjust(reservation, toBytes - reservation.bytes);
    if (reservation.bytes === 0) this.#executing.delete(reservation);
    this.#wake();
  }

  /** Gives a reservation's bytes back. Doing so twice does no harm. */
  release(reservation: Reservation): void {
    this.shrink(reservation, 0);
    this.reservations.delete(reservation);
  }

  /** Turns an unroll's reservation into its block's, in one step. */
  handToBlock(reservation: Reservation, blockId: string, bytes: number): void {
    reservation.kind = 'block';
    reservation.owner = blockId;
    this.shrink(reservation, bytes);
  }

  /** Raises a storage reservation to a size, evicting blocks if need be, or else leaves it as it was. */
  async growStorage(reservation: Reservation, toBytes: number, growth: Growth): Promise<boolean> {
    const before = reservation.bytes;
    if (toBytes <= before) return true;
    if (toBytes > this.budget - this.executionBytes) return false;
    await this.#take(reservation, toBytes - before, Infinity, growth);
    if (reservation.bytes >= toBytes) return true;
    this.shrink(reservation, before);
    return false;
  }

  /** Adds up to `bytes` to an attempt's execution memory, within its fair share. `wait` must throw on a kill. */
  async growExecution(
    reservation: Reservation,
    bytes: number,
    growth: Growth,
    wait: (change: Promise<void>) => Promise<void>,
  ): Promise<void> {
    const goal = reservation.bytes + bytes;
    const protectedBytes = this.budget / 2;
    try {
      while (this.reservations.has(reservation)) {
        if (!this.#executing.has(reservation)) {
          this.#executing.add(reservation);
          this.#wake();
        }
        const share = Math.floor((this.budget - Math.min(this.storageBytes, protectedBytes)) / this.#executing.size);
        const wanted = Math.min(goal, share) - reservation.bytes;
        if (wanted > 0) await this.#take(reservation, wanted, this.storageBytes - protectedBytes, growth);
        const least = Math.floor((this.budget - this.storageBytes) / (2 * this.#executing.size));
        if (reservation.bytes >= Math.min(goal, least)) return;
        if (this.freeBytes > 0) continue;
        const change = new Promise<void>((resolve) => this.#wakers.push(resolve));
        for (const listener of [...this.#pressureListeners]) listener();
        await wait(change);
      }
    } finally {
      if (reservation.bytes === 0) this.shrink(reservation, 0);
    }
  }

  /** Calls back whenever an attempt waits for execution memory, and at once if one does now. */
  onPressure(listener: () => void): () => void {
    this.#pressureListeners.add(listener);
    if (this.#wakers.length > 0) listener();
    return () => void this.#pressureListeners.delete(listener);
  }

  /** Takes what is free, then evicts for the rest. A victim's bytes pass straight to the taker once it is out. */
  async #take(reservation: Reservation, bytes: number, maxEvictedBytes: number, growth: Growth): Promise<void> {
    const goal = reservation.bytes + bytes;
    const takeFree = (): void => this.#adjust(reservation, Math.min(goal - reservation.bytes, this.freeBytes));
    takeFree();
    const lacking = Math.min(goal - reservation.bytes, maxEvictedBytes);
    if (lacking <= 0) return;
    const victims = this.#evictor.chooseVictims(this, lacking, growth.sparedRddId);
    try {
      for (; victims.length > 0; victims.shift()) {
        const victim = victims[0]!;
        growth.updatedBlocks.push(await victim.evict());
        this.release(victim.reservation);
        takeFree();
      }
    } catch (error) {
      for (const victim of victims) victim.spare();
      this.#evictor.evictionFailed(error);
    }
  }

  #adjust(reservation: Reservation, bytes: number): void {
    // Its owner may have ended while an eviction on its behalf was under way.
    if (!this.reservations.has(reservation)) return;
    reservation.bytes += bytes;
    if (reservation.kind === 'execution') this.executionBytes += bytes;
    else this.storageBytes += bytes;
  }

  #wake(): void {
    if (this.#wakers.length === 0) return;
    const wakers = this.#wakers;
    this.#wakers = [];
    for (const wake of wakers) wake();
  }
}
