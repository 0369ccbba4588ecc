import { deserialize } from 'node:v8';
import { type Instantiate, prepare, type Revive, TRAVEL } from '../closure/executor-side.ts';
import { ContentSample } from '../codec/index.ts';
import type { Packed } from '../plan/packed.ts';
import type { NodeSpec, TaskBinary } from '../protocol/plan.ts';
import { TaskAccumulator } from './task-accumulator.ts';
import type { AccumulatorRecipe, Scope } from './accumulators.ts';
import { PerExecutorHandle, type PerExecutorRecipe } from './per-executor.ts';

/** A task binary with its functions compiled. Attempts share it, and each builds its own copies from it. */
export interface StageCode {
  readonly binary: TaskBinary;
  readonly closures: ReadonlyMap<Packed, Instantiate>;
  readonly nodes: ReadonlyMap<number, NodeSpec>;
}

const SAMPLE_OPTIONS = { budget: 256, publicOnly: true };

/** The executor's side of a broadcast. Its value is built on first use, and shared by the executor's attempts. */
class TaskBroadcast {
  readonly #id: string;
  #build: (() => unknown) | undefined;
  #value: unknown;
  /** Some of the value as it was built. It is dropped once a change has been reported. */
  #sample: ContentSample | undefined;
  /** Since the last look at the sample. A stage may have thousands of broadcasts, of which each task reads one. */
  #wasRead = false;

  constructor(id: string, build: () => unknown) {
    this.#id = id;
    this.#build = build;
  }

  get value(): unknown {
    if (this.#build) {
      try {
        [this.#value, this.#build] = [this.#build(), undefined];
      } catch (error) {
        // Its parts are used up, so a second try would hide the cause.
        this.#build = () => {
          throw error;
        };
        throw error;
      }
      this.#sample = new ContentSample(SAMPLE_OPTIONS).add(this.#value);
    }
    this.#wasRead = true;
    return this.#value;
  }

  /** Static, so that it is no method of the handle that tasks get. */
  static warnIfChanged(broadcast: TaskBroadcast, warn: (message: string) => void): void {
    const change = broadcast.#wasRead ? broadcast.#sample?.findChange() : undefined;
    broadcast.#wasRead = false;
    if (change === undefined) return;
    broadcast.#sample = undefined;
    warn(
      `A task changed the value of broadcast ${broadcast.#id}: ${change}. Later tasks on that executor will see that, ` +
        'and others will not. Change a copy, or keep what must change in perExecutor() or an accumulator.',
    );
  }

  destroy(): never {
    throw new Error('A broadcast can be destroyed only on the driver.');
  }

  [TRAVEL](): { kind: string; data: string } {
    return { kind: 'broadcast', data: this.#id };
  }
}

/** What the driver has sent an executor: task binaries, broadcasts and large captured values. */
export class CodeStore {
  readonly #blobs = new Map<string, Uint8Array>();
  readonly #stages = new Map<string, Promise<StageCode>>();
  readonly #broadcasts = new Map<string, TaskBroadcast>();
  readonly #broadcastLoads = new Map<string, Promise<void>>();
  readonly #handleKinds: Readonly<Record<string, (data: unknown) => unknown>>;
  readonly #ownsBlobs: boolean;

  /** `handleKinds` revives any further kinds of handle. `ownsBlobs` says that blobs are copies of the driver's. */
  constructor(handleKinds: Readonly<Record<string, (data: unknown) => unknown>> = {}, { ownsBlobs = false } = {}) {
    this.#handleKinds = handleKinds;
    this.#ownsBlobs = ownsBlobs;
  }

  put(blobId: string, bytes: Uint8Array): void {
    this.#blobs.set(blobId, bytes);
  }

  drop(blobId: string): void {
    this.#blobs.delete(blobId);
    this.#stages.delete(blobId);
    this.#broadcasts.delete(blobId);
    this.#broadcastLoads.delete(blobId);
  }

  binary(binaryId: string): TaskBinary {
    return deserialize(this.#blob(binaryId)) as TaskBinary;
  }

  /** Builds a value that belongs to no attempt. */
  async build<T>(closure: Uint8Array): Promise<T> {
    return (await prepare(closure, this.#blob))(this.reviverFor(undefined)) as T;
  }

  stage(binaryId: string): Promise<StageCode> {
    let stage = this.#stages.get(binaryId);
    if (!stage) {
      stage = this.#load(binaryId);
      this.#stages.set(binaryId, stage);
      stage.catch(() => this.#stages.delete(binaryId));
    }
    return stage;
  }

  /** Looks at a sample of each broadcast that a stage uses, and warns once of each that has been changed. */
  checkBroadcasts({ broadcastIds }: TaskBinary, warn: (message: string) => void): void {
    for (const id of broadcastIds) {
      const broadcast = this.#broadcasts.get(id);
      if (broadcast) TaskBroadcast.warnIfChanged(broadcast, warn);
    }
  }

  reviverFor(scope: Scope | undefined): Revive {
    return (kind, data) => {
      if (kind === 'accumulator') return new TaskAccumulator(data as AccumulatorRecipe, scope);
      if (kind === 'perExecutor') return new PerExecutorHandle(data as PerExecutorRecipe);
      if (kind === 'broadcast') return this.#broadcasts.get(data as string) ?? destroyed();
      const revive = this.#handleKinds[kind];
      if (!revive) throw new Error(`A task captured a '${kind}' value, which this backend does not support.`);
      return revive(data);
    };
  }

  async #load(binaryId: string): Promise<StageCode> {
    const binary = this.binary(binaryId);
    for (const id of binary.broadcastIds) {
      if (!this.#broadcastLoads.has(id)) this.#broadcastLoads.set(id, this.#loadBroadcast(id, this.#blob(id)));
      await this.#broadcastLoads.get(id);
    }
    const closures = new Map<Packed, Instantiate>();
    for (const [packed, shared] of binary.closures)
      closures.set(packed, await prepare(packed.bytes, this.#blob, shared));
    return { binary, closures, nodes: new Map(binary.nodes.map((spec) => [spec.rddId, spec])) };
  }

  async #loadBroadcast(id: string, bytes: Uint8Array): Promise<void> {
    const part = (partId: string): Uint8Array => this.#take(`${id}/${partId}`);
    const instantiate = await prepare(bytes, Object.assign(part, { givesAway: true }));
    const broadcast = new TaskBroadcast(id, () => instantiate(this.reviverFor(undefined)));
    if (this.#blobs.has(id)) this.#broadcasts.set(id, broadcast);
  }

  /** Gives a blob away, in a buffer that holds nothing else and that the caller may keep. */
  #take(blobId: string): Uint8Array {
    const bytes = this.#blob(blobId);
    this.#blobs.delete(blobId);
    return this.#ownsBlobs && bytes.length === bytes.buffer.byteLength ? bytes : new Uint8Array(bytes);
  }

  readonly #blob = (blobId: string): Uint8Array => this.#blobs.get(blobId) ?? destroyed();
}

/** The driver sends everything that a task needs before the task, and takes back early only what the user destroys. */
function destroyed(): never {
  throw new Error('A task needs a broadcast that has been destroyed. Destroy it only after the last job that uses it.');
}
