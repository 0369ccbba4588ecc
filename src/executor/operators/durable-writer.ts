import { type Actor, toPromise } from 'xstate';
import { durableCommitMachine } from '../../../machines/index.ts';
import { actorIdOf } from '../../actors/observation.ts';
import { type Contents, type DurableFolder, isAbsent } from '../../durable/folder.ts';
import { overflowName, segmentName } from '../../durable/segments.ts';
import type { Attempt } from '../attempt.ts';
import { notShared } from '../shared-files.ts';

/** Holds one attempt's output for one unit until it is stored, and does what a `durableCommit` actor asks. */
export class UnitWriter {
  /** Settles when nothing more will be written. */
  readonly ended: Promise<unknown>;
  readonly #attempt: Attempt;
  readonly #folder: DurableFolder;
  readonly #unitKey: string;
  readonly #actor: Actor<typeof durableCommitMachine>;
  readonly #frames: Uint8Array[] = [];
  #heldBytes = 0;
  /** How many input records have had all their output added, and how many of the held frames that output is. */
  #settled: { count: number; frames: number };
  /** The same, as the actor last heard it. */
  #due = { count: 0, frames: 0 };
  #dueAt: number;
  /** The segment that the held frames belong to. */
  #next: { writerId: string; overflowCount: number };
  #writing: Promise<void> | undefined;
  #error: unknown;

  constructor(attempt: Attempt, folder: DurableFolder, unitKey: string, from: number) {
    const { actors, ports } = attempt.services;
    this.#attempt = attempt;
    this.#folder = folder;
    this.#unitKey = unitKey;
    this.#settled = { count: from, frames: 0 };
    this.#dueAt = attempt.now();
    this.#next = { writerId: ports.chance.id(), overflowCount: 0 };
    const parentId = actorIdOf('taskAttempt', attempt.attemptId);
    this.#actor = actors.start(durableCommitMachine, this.#next.writerId, { from }, parentId);
    this.#actor.on('writeSegment', ({ from, to }) => {
      this.#writing = this.#writeSegment(from, to ?? Infinity);
    });
    this.ended = toPromise(this.#actor);
  }

  /** Throws if a write has failed. */
  check(): void {
    if (this.#actor.getSnapshot().matches('failed')) throw this.#error;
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
    const name = overflowName(this.#unitKey, this.#next.writerId, this.#next.overflowCount);
    this.#next.overflowCount++;
    await this.#write(name, { frames: this.#take(this.#frames.length), overflowCount: 0 });
  }

  /** Says that the output for the first `count` input records has all been added, and nothing more. */
  settle(count: number): void {
    const { segmentMs, segmentBytes } = this.#attempt.settings;
    this.#settled = { count, frames: this.#frames.length };
    if (this.#attempt.now() - this.#dueAt >= segmentMs || this.#heldBytes >= segmentBytes) this.#tell('due');
  }

  finish(): void {
    this.check();
    this.#actor.send({ type: 'finish' });
  }

  stop(): void {
    this.#tell('stop');
  }

  #tell(type: 'due' | 'stop'): void {
    if (this.#actor.getSnapshot().status !== 'active') return;
    this.#due = { ...this.#settled };
    this.#dueAt = this.#attempt.now();
    this.#actor.send({ type, settled: this.#due.count });
  }

  #take(count: number): Uint8Array[] {
    const frames = this.#frames.splice(0, count);
    for (const { length } of frames) this.#heldBytes -= length;
    for (const mark of [this.#settled, this.#due]) mark.frames = Math.max(0, mark.frames - count);
    return frames;
  }

  async #writeSegment(from: number, to: number): Promise<void> {
    const { services } = this.#attempt;
    const { writerId, overflowCount } = this.#next;
    const name = segmentName(this.#unitKey, from, to, writerId);
    const frames = this.#take(to === Infinity ? this.#frames.length : this.#due.frames);
    this.#next = { writerId: services.ports.chance.id(), overflowCount: 0 };
    try {
      await this.#write(name, { frames, overflowCount });
    } catch (error) {
      this.#error = error;
      return this.#actor.send({ type: 'writeFailed' });
    }
    services.send({ type: 'segmentUpdated', folder: this.#folder.path, name, isStored: true });
    this.#actor.send({ type: 'written' });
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
