import { layOut } from '../../plan/index.ts';
import type { LayoutContext } from '../../plan/layout.ts';
import type { Collector } from '../../ports/index.ts';
import { AbortError, JobFailedError } from '../../protocol/errors.ts';
import type { Action } from '../../protocol/plan.ts';
import { ResultDecoder } from '../data/result-decoder.ts';
import { pendingCheckpointsIn, type RddState, unclassifiedIn } from '../rdd-state.ts';
import type { SlotQuota } from '../slots/slot-quota.ts';
import { rollbackFailure } from './failures.ts';
import type { JobHandle } from './jobs.ts';
import type { JobRequest } from './stage.ts';

export interface ActionDescription {
  /** The action and where it was called. */
  readonly name: string;
  readonly group: string | undefined;
  readonly properties: Readonly<Record<string, string>>;
  readonly quota: SlotQuota | undefined;
}

export interface JobSpec {
  readonly action: Action;
  /** By default, all. */
  readonly partitions?: readonly number[];
  readonly local?: boolean;
  readonly hasEffects?: boolean;
  /** How many arrays of all the results the action goes on to make, for which the heap must have room. Default 1. */
  readonly copies?: number;
  readonly beginUpload?: JobRequest['beginUpload'];
}

export interface ActionHost {
  readonly collector: Collector;
  submit(request: JobRequest): JobHandle;
  nextShuffleId(this: void): number;
  generationOf(shuffleIds: ReadonlySet<number>): number;
  /** On a cluster: waits until its size is known, on which default partition counts depend. */
  readonly assemble?: () => Promise<void>;
}

/** The steps of an action that need more than the scheduler knows, such as file formats. They may run jobs. */
export interface Planner {
  /** Makes the decisions that need a view of all that is about to be laid out for an RDD. */
  beforeLayout(root: RddState): void;
  /** `root` is the RDD for whose sake the node is laid out. */
  layoutContextOf(node: RddState, root: RddState): LayoutContext;
  writeCheckpoint(node: RddState): Promise<void>;
}

/** Work that belongs to an RDD, and that whichever action comes first does for all: laying out, or checkpointing. */
const sharedWork = new WeakMap<RddState, Promise<void>>();

/** One call of an action. It may take several jobs, which share its options and are cancelled with it. */
export class ActionRun {
  readonly description: ActionDescription;
  readonly #host: ActionHost;
  readonly #planner: Planner;
  readonly #cancels = new Set<(error: AbortError) => void>();
  #cancelledBy: AbortError | undefined;
  /** For each RDD that it has results from, the runs of the indeterminate shuffles that those came from. */
  readonly #generations = new Map<RddState, number>();

  constructor(host: ActionHost, description: ActionDescription, planner: Planner) {
    this.#host = host;
    this.#planner = planner;
    this.description = description;
  }

  cancel(error: AbortError): void {
    this.#cancelledBy ??= error;
    for (const cancel of [...this.#cancels]) cancel(error);
  }

  check(): void {
    if (this.#cancelledBy) throw this.#cancelledBy;
  }

  /** Lays out an RDD and its lineage, and gives its partition count. */
  async prepare(root: RddState): Promise<number> {
    this.check();
    if (this.#host.assemble && !root.isLaidOut) await this.unlessCancelled(this.#host.assemble());
    if (!root.isLaidOut) this.#planner.beforeLayout(root);
    for (const node of unclassifiedIn(root)) {
      const work = async (): Promise<void> => {
        const layout = await layOut(node.plan.operator, this.#planner.layoutContextOf(node, root));
        node.setLayout(layout, this.#host.nextShuffleId);
      };
      while (!node.isLaidOut) await this.#share(node, work);
      node.classify();
    }
    return root.layout.partitionCount;
  }

  /** Runs a job, then writes any checkpoints in its lineage. Gives the values that each partition sent. */
  async run(node: RddState, spec: JobSpec): Promise<unknown[][]> {
    const values = await this.runOnly(node, spec);
    await this.writeCheckpoints(node);
    return values;
  }

  async writeCheckpoints(root: RddState): Promise<void> {
    for (const node of pendingCheckpointsIn(root))
      while (node.pendingCheckpoint) await this.#share(node, () => this.#planner.writeCheckpoint(node));
  }

  /** Runs a job that is part of laying out or of checkpointing. */
  async runOnly(node: RddState, spec: JobSpec): Promise<unknown[][]> {
    return new ResultDecoder(this.#host.collector).decodeAll(await this.runEncoded(node, spec), spec.copies ?? 1);
  }

  /** As `runOnly`, but it gives each partition's batches as bytes, for a caller that needs only one at a time. */
  async runEncoded(
    node: RddState,
    { action, partitions, local = false, hasEffects = false, beginUpload }: JobSpec,
  ): Promise<(readonly Uint8Array[])[]> {
    const count = await this.prepare(node);
    this.check();
    const asked = partitions ?? Array.from({ length: count }, (_, partition) => partition);
    const request = { ...this.description, node, action, partitions: asked, local, hasEffects, beginUpload };
    const { results, cancel } = this.#host.submit(request);
    this.#cancels.add(cancel);
    const encoded = await results.finally(() => this.#cancels.delete(cancel));

    const generation = this.#host.generationOf(node.taints);
    if ((this.#generations.get(node) ?? generation) !== generation && !node.checkpointed) {
      throw new JobFailedError(`Job failed: ${rollbackFailure('some of its results have already been delivered')}`);
    }
    this.#generations.set(node, generation);
    return encoded;
  }

  /** Does the work, or waits for another action that is doing it. That one may fail, so the caller checks and repeats. */
  #share(node: RddState, work: () => Promise<void>): Promise<unknown> {
    const others = sharedWork.get(node);
    if (others) return this.unlessCancelled(others.catch(() => {}));
    const own = work().finally(() => sharedWork.delete(node));
    sharedWork.set(node, own);
    return own;
  }

  /** Stops waiting for some work, though it cannot stop the work. */
  unlessCancelled<T>(work: Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      if (this.#cancelledBy) reject(this.#cancelledBy);
      this.#cancels.add(reject);
      void work.then(resolve, reject).then(() => this.#cancels.delete(reject));
    });
  }
}
