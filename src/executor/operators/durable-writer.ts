import { type Actor, toPromise } from 'xstate';
import { durableCommitMachine } from '../../../machines/durable-commit.ts';
import { actorIdOf } from '../../actors/observation.ts';
import { type Contents, type DurableFolder, isAbsent } from '../../durable/folder.ts';
import { bytesIn, framesOfPack, MAX_UNITS_IN_PACK, packName } from '../../durable/packs.ts';
import { overflowName, segmentName } from '../../durable/segments.ts';
import type { Cancel } from '../../ports/index.ts';
import type { Attempt } from '../attempt.ts';
import { notShared } from '../shared-files.ts';

/** A point up to which all output has been added. */
interface Mark {
  /** The index of a unit, and how many of its input records have gone before. */
  readonly unit: number;
  readonly count: number;
  /** How many frames have gone before, in all units. */
  readonly frames: number;
  /** The same point for the actor: the input records before it, with one more for the end of each unit. */
  readonly position: number;
}

/** A segment that is yet to be written. */
interface Piece extends Contents {
  readonly unitKey: string;
  readonly from: number;
  readonly to: number;
  readonly writerId: string | undefined;
}

const isWhole = ({ from, to, overflowCount }: Piece): boolean => from === 0 && to === Infinity && overflowCount === 0;

/** Puts neighbours that are whole and small together. Each group becomes a file. */
function grouped(pieces: readonly Piece[], maxBytes: number): Piece[][] {
  const groups: Piece[][] = [];
  let room = -1;
  for (const piece of pieces) {
    const bytes = isWhole(piece) ? bytesIn(piece.frames) : Infinity;
    if (bytes > room || groups.at(-1)!.length === MAX_UNITS_IN_PACK) {
      groups.push([]);
      room = maxBytes;
    }
    groups.at(-1)!.push(piece);
    room -= bytes;
  }
  return groups;
}

/** Holds one attempt's output for a run of units until it is stored, and does what a `durableCommit` actor asks. */
export class DurableWriter {
  readonly #attempt: Attempt;
  readonly #folder: DurableFolder;
  readonly #unitKeys: readonly string[];
  readonly #actor: Actor<typeof durableCommitMachine>;
  readonly #ended: Promise<unknown>;
  /** The frames that are held, and how many came before them. */
  readonly #frames: Uint8Array[] = [];
  #takenFrames = 0;
  #heldBytes = 0;
  /** For each finished unit, how many frames had been added at its end. */
  readonly #ends: number[] = [];
  /** The latest mark, the last that the actor has heard of, and the last that a write has covered. */
  #settled: Mark;
  #due: Mark;
  #covered: Mark;
  #dueAt: number;
  /** Set while something is settled and not yet due, since the next mark may be long in coming. */
  #cancelTimer: Cancel | undefined;
  /** The files that have gone ahead of the segment that starts at `#covered`. */
  #overflow: { readonly writerId: string; count: number } | undefined;
  #writing: Promise<void> | undefined;
  #error: unknown;

  /** The first unit has `from` input records stored already, and the others have none. */
  constructor(attempt: Attempt, folder: DurableFolder, unitKeys: readonly string[], from: number) {
    const { actors, ports } = attempt.services;
    this.#attempt = attempt;
    this.#folder = folder;
    this.#unitKeys = unitKeys;
    this.#settled = this.#due = this.#covered = { unit: 0, count: from, frames: 0, position: from };
    this.#dueAt = attempt.now();
    const parentId = actorIdOf('taskAttempt', attempt.attemptId);
    this.#actor = actors.start(durableCommitMachine, ports.chance.id(), { from }, parentId);
    this.#actor.on('writeSegment', ({ to }) => {
      this.#writing = this.#writeUpTo(to === null ? this.#settled : this.#due);
    });
    this.#ended = toPromise(this.#actor);
  }

  get isStored(): boolean {
    return this.#actor.getSnapshot().matches('stored');
  }

  /** Throws if a write has failed. */
  check(): void {
    if (this.#actor.getSnapshot().value === 'failed') throw this.#error;
  }

  async add(frame: Uint8Array): Promise<void> {
    const limit = 2 * this.#attempt.settings.segmentBytes;
    this.check();
    this.#frames.push(frame);
    this.#heldBytes += frame.length;
    if (this.#heldBytes < limit) return;
    this.#tell('due');
    while (this.#actor.getSnapshot().matches('writing')) await this.#writing;
    this.check();
    if (this.#heldBytes < limit) return;
    // No segment can end here, so these frames go ahead in a file that nobody reads unless their segment follows.
    this.#overflow ??= { writerId: this.#attempt.services.ports.chance.id(), count: 0 };
    const name = overflowName(this.#unitKeys[this.#settled.unit]!, this.#overflow.writerId, this.#overflow.count);
    this.#overflow.count++;
    await this.#write(name, { frames: this.#takeUpTo(Infinity), overflowCount: 0 });
  }

  /** Says that the output for a unit's first `count` input records has all been added. `Infinity` ends the unit. */
  settle(count: number): void {
    const { segmentMs, segmentBytes } = this.#attempt.settings;
    const { unit, count: before, position } = this.#settled;
    const frames = this.#takenFrames + this.#frames.length;
    this.check();
    if (count < Infinity) this.#settled = { unit, count, frames, position: position + count - before };
    else {
      this.#ends.push(frames);
      this.#settled = { unit: unit + 1, count: 0, frames, position: position + 1 };
    }
    const waitMs = this.#dueAt + segmentMs - this.#attempt.now();
    if (this.#settled.unit === this.#unitKeys.length) this.#tell('finish');
    else if (waitMs <= 0 || this.#heldBytes >= segmentBytes) this.#tell('due');
    else this.#cancelTimer ??= this.#attempt.services.ports.clock.after(Math.ceil(waitMs), () => this.#tell('due'));
  }

  /** Stores what is settled, and resolves when nothing more will be written. */
  async stop(): Promise<void> {
    if (!this.#actor.getSnapshot().matches('stopping')) this.#tell('stop');
    await this.#ended;
  }

  #tell(type: 'due' | 'finish' | 'stop'): void {
    this.#cancelTimer?.();
    this.#cancelTimer = undefined;
    if (this.#actor.getSnapshot().status !== 'active') return;
    this.#due = this.#settled;
    this.#dueAt = this.#attempt.now();
    this.#actor.send(type === 'finish' ? { type } : { type, settled: this.#due.position });
  }

  #takeUpTo(end: number): Uint8Array[] {
    const frames = this.#frames.splice(0, end - this.#takenFrames);
    this.#takenFrames += frames.length;
    this.#heldBytes -= bytesIn(frames);
    return frames;
  }

  #piecesUpTo(end: Mark): Piece[] {
    const pieces: Piece[] = [];
    for (let { unit, count: from } = this.#covered; unit <= end.unit; unit++, from = 0) {
      const to = unit < end.unit ? Infinity : end.count;
      if (to === from) continue;
      const frames = this.#takeUpTo(unit < end.unit ? this.#ends[unit]! : end.frames);
      const { writerId, count: overflowCount = 0 } = this.#overflow ?? {};
      this.#overflow = undefined;
      pieces.push({ unitKey: this.#unitKeys[unit]!, from, to, frames, writerId, overflowCount });
    }
    this.#covered = end;
    return pieces;
  }

  /** No two of these files are for the same unit, so their order does not matter. */
  async #writeUpTo(end: Mark): Promise<void> {
    const groups = grouped(this.#piecesUpTo(end), this.#attempt.settings.packBytes);
    const outcomes = await Promise.allSettled(groups.map((group) => this.#store(group)));
    const failure = outcomes.find((outcome) => outcome.status === 'rejected');
    this.#error = failure?.reason;
    this.#actor.send({ type: failure ? 'writeFailed' : 'written' });
  }

  async #store(group: readonly Piece[]): Promise<void> {
    const { services } = this.#attempt;
    const first = group[0]!;
    const id = first.writerId ?? services.ports.chance.id();
    const pack = group.length > 1 ? new Map(group.map(({ unitKey, frames }) => [unitKey, frames])) : undefined;
    const name = pack ? packName(id) : segmentName(first.unitKey, first.from, first.to, id);
    await this.#write(name, pack ? { frames: framesOfPack(pack), overflowCount: 0 } : first);
    const packedKeys = pack && [...pack.keys()];
    services.send({ type: 'segmentUpdated', folder: this.#folder.path, name, isStored: true, packedKeys });
  }

  /** The driver has made the folder. If it is gone it was pruned, or else this is a worker that never saw it. */
  async #write(name: string, contents: Contents): Promise<void> {
    try {
      await this.#folder.write(name, contents);
    } catch (error) {
      if (!isAbsent(error)) throw error;
      if (this.#attempt.settings.isOnWorker)
        throw notShared(
          `Cannot write ${this.#folder.path}: the driver made that folder, but this worker does not see it`,
          error,
        );
      await this.#folder.make();
      await this.#folder.write(name, contents);
    }
  }
}
