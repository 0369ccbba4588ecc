import type { SerializedClosure } from '../closure/executor-side.ts';
import { determinismOf, type PlanNode, propertiesOf, reachableFrom } from '../plan/index.ts';
import type { Determinism, DurableUnit, LaidOut, Layout } from '../plan/layout.ts';
import { type Operator, withoutPlanning } from '../plan/operators/index.ts';
import { packedIn } from '../plan/packed.ts';
import type { DurableSpec, NodeSpec, ShuffleWrite } from '../protocol/plan.ts';
import type { CacheEntry } from './data/caches.ts';

/** A dependency that cuts the lineage into stages. Its output is kept for as long as this object is reachable. */
export interface Shuffle {
  readonly shuffleId: number;
  readonly parent: RddState;
  /** The method that needs it, and where that was called. */
  readonly name: string;
  readonly write: ShuffleWrite;
}

/** The part of a durable RDD that is stored, reused or computed again as one: a split of a file, or a partition. */
export interface Unit {
  readonly key: string;
  /** The same for all the splits of a file. */
  readonly fileKey?: string;
  input?(): DurableUnit['input'];
}

/** A durable RDD that has been laid out. */
export interface Durable {
  readonly spec: DurableSpec;
  /** The fingerprint of its code. */
  readonly version: string;
  /** The RDDs of `spec.chain`, and the one whose partitions they read, unless they read files. */
  readonly steps: readonly RddState[];
  readonly base: RddState | undefined;
  /** By partition: its units, and a hash of all that its records depend on. */
  readonly units: readonly (readonly Unit[])[];
  readonly keys: readonly string[];
  /** A cache without blocks. It notes where partitions are being computed, so that a second job waits and then reads. */
  readonly loadId: string;
  describe(unit: Unit): DurableUnit;
  isStored(partition: number): boolean;
  isComplete(): boolean;
  onStageStart(): void;
}

const NO_TAINTS: ReadonlySet<number> = new Set();

/** Rises when a checkpoint is asked for or made. Nothing else changes what `classify` has found for the RDDs after it. */
let revision = 0;

/** The part of a lineage that has yet to be classified, so that a job costs no more for all the jobs before it. */
export const unclassifiedIn = (root: RddState): RddState[] =>
  root.isClassified ? [] : reachableFrom(root, ({ inputs }) => inputs.filter((input) => !input.isClassified));

/** The RDDs of a lineage that are marked for a checkpoint, earliest first. */
export const pendingCheckpointsIn = (root: RddState): RddState[] =>
  reachableFrom(root, ({ inputs }) => inputs.filter((input) => input.mayAwaitCheckpoint)).filter(
    (node) => node.pendingCheckpoint,
  );

/** What the scheduler knows of one node of the plan: its layout, its shuffles, its cache and what has been counted. */
export class RddState implements LaidOut {
  readonly plan: PlanNode;
  readonly rddId: number;
  inputs: readonly RddState[];
  /** The inputs that are computed in the same task. Like `shuffles`, it is empty until the layout. */
  parents: readonly RddState[] = [];
  shuffles: readonly Shuffle[] = [];
  name: string | undefined;
  cache: CacheEntry | undefined;
  durable: Durable | undefined;
  checkpointed = false;
  determinism: Determinism = 'determinate';
  /** The indeterminate shuffles upstream. If one runs again, whatever was computed here no longer agrees with it. */
  taints = NO_TAINTS;
  /** Whether it, or an RDD that is computed in the same task, is a barrier. */
  hasBarrier = false;
  /** The partitions whose accumulator updates have been merged. */
  readonly counted = new Set<number>();
  #layout: Layout | undefined;
  #isLaidOut = false;
  #inputSpecs: NodeSpec['inputs'] = [];
  #pendingCheckpoint: 'reliable' | 'local' | undefined;
  #awaitsCheckpoint = false;
  /** The `revision` for which it was classified. */
  #classifiedAt = -1;

  constructor(plan: PlanNode, inputs: readonly RddState[]) {
    this.plan = plan;
    this.rddId = plan.rddId;
    this.inputs = inputs;
  }

  get isLaidOut(): boolean {
    return this.#isLaidOut;
  }

  get layout(): Layout {
    return this.#layout!;
  }

  get isClassified(): boolean {
    return this.#classifiedAt === revision;
  }

  /** The checkpoint to make after the next job that uses the RDD. */
  get pendingCheckpoint(): 'reliable' | 'local' | undefined {
    return this.#pendingCheckpoint;
  }

  set pendingCheckpoint(kind: 'reliable' | 'local' | undefined) {
    this.#pendingCheckpoint = kind;
    if (this.isLaidOut) revision++;
  }

  /** False only if no RDD of its lineage has a pending checkpoint. */
  get mayAwaitCheckpoint(): boolean {
    return this.#awaitsCheckpoint || !this.isClassified;
  }

  get isBarrier(): boolean {
    return propertiesOf(this.plan.operator).isBarrier === true;
  }

  /** Whether all its partitions are in the cache or durable, so that nothing above it has to run. */
  get isFullyCached(): boolean {
    return this.cache?.locations.size === this.layout.partitionCount || this.durable?.isComplete() === true;
  }

  /** The RDD as it is now, for executors. */
  get spec(): NodeSpec {
    const { rddId, method, operator } = this.plan;
    return {
      rddId,
      method,
      operator: withoutPlanning(operator),
      inputs: this.#inputSpecs,
      cache: this.cache?.spec,
      durable: this.durable?.spec,
      determinate: this.determinism === 'determinate',
      counted: this.cache && this.counted.size > 0 ? this.counted : undefined,
    };
  }

  /** The user's functions and values that its operator calls. */
  get closures(): SerializedClosure[] {
    return packedIn(withoutPlanning(this.plan.operator)).map(({ closure }) => closure);
  }

  /** A durable RDD reads past the per-record steps above it. */
  get #readInputs(): readonly RddState[] {
    return this.durable ? [this.durable.base ?? []].flat() : this.inputs;
  }

  /** Takes a layout, and makes a shuffle for each input that needs one. An RDD of one input may be given another's. */
  setLayout(layout: Layout, nextShuffleId: () => number, borrowed?: Shuffle): void {
    const { method, callSite, operator } = this.plan;
    const inputs = this.#readInputs;
    const shuffles = inputs.map((parent, index): Shuffle | undefined => {
      if (layout.dependencies?.[index] !== 'shuffle') return undefined;
      if (borrowed) return borrowed;
      const shuffleId = nextShuffleId();
      const { partitionCount, routing } = layout.partitioning!;
      const combining = 'combining' in operator ? operator.combining : undefined;
      const write = { kind: 'shuffle', shuffleId, partitionCount, routing, method, combining } as const;
      return { shuffleId, parent, name: `${method} at ${callSite}`, write };
    });
    this.#layout = layout;
    this.#isLaidOut = true;
    this.parents = inputs.filter((_, index) => (layout.dependencies?.[index] ?? 'narrow') === 'narrow');
    this.shuffles = shuffles.filter((shuffle) => shuffle !== undefined);
    this.#inputSpecs = inputs.map(({ rddId }, at) =>
      shuffles[at] ? { shuffleId: shuffles[at].shuffleId } : { rddId },
    );
  }

  /** Has it laid out again. No job may have computed it. RDDs that name it as an unused input see the old layout meanwhile. */
  discardLayout(): void {
    this.#isLaidOut = false;
    this.#classifiedAt = -1;
  }

  /** Replaces the lineage by a checkpoint. */
  truncate(operator: Operator<'checkpoint' | 'lostLineage'>): void {
    Object.assign(this.plan, { operator, inputs: [] });
    this.#layout = operator.planning;
    this.#isLaidOut = true;
    [this.inputs, this.parents, this.shuffles, this.#inputSpecs] = [[], [], [], []];
    this.durable = undefined;
    this.checkpointed = true;
    this.pendingCheckpoint = undefined;
  }

  /** Works out what follows from its lineage, such as `determinism` and `taints`. Its inputs must have been classified. */
  classify(): void {
    const { inputs, parents, shuffles } = this;
    this.#classifiedAt = inputs.reduce((oldest, input) => Math.min(oldest, input.#classifiedAt), revision);
    this.#awaitsCheckpoint = this.#pendingCheckpoint !== undefined || inputs.some((input) => input.#awaitsCheckpoint);
    this.hasBarrier = this.isBarrier || parents.some(({ hasBarrier }) => hasBarrier);
    this.determinism = determinismOf(this.plan.operator, { layout: this.layout, inputs: this.#readInputs });
    // What a durable RDD has yet to store, or finds damaged, is computed by its steps.
    if (this.durable?.steps.some(({ plan }) => propertiesOf(plan.operator).mayVary)) this.determinism = 'indeterminate';
    const inherited = [...parents, ...shuffles.map(({ parent }) => parent)].map(({ taints }) => taints);
    const sets = [...new Set(inherited)].filter(({ size }) => size > 0);
    const own = shuffles
      .filter(({ parent }) => parent.determinism === 'indeterminate')
      .map(({ shuffleId }) => shuffleId);
    const isInherited = own.length === 0 && sets.length <= 1;
    this.taints = isInherited ? (sets[0] ?? NO_TAINTS) : new Set([...own, ...sets.flatMap((set) => [...set])]);
    if (this.cache && this.taints.size > 0) this.cache.taints = this.taints;
  }
}
