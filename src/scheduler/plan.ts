import type { SerializedClosure } from '../closure/executor-side.ts';
import type { Combining, Operator, ParentPartition, Routing } from '../protocol/plan.ts';
import type { Partitioner } from '../shuffle/partitioner.ts';
import type { ActionRun } from './jobs/action-run.ts';
import type { CacheEntry } from './data/caches.ts';

export type ClosureMap = Readonly<Record<string, SerializedClosure>>;

/** How keys are spread over partitions. */
export interface Partitioning {
  readonly partitionCount: number;
  readonly routing: Routing;
  readonly closures?: ClosureMap;
  /** The user's own, for a `custom` routing. */
  readonly partitioner?: Partitioner;
}

export function isSamePartitioning(a: Partitioning | undefined, b: Partitioning | undefined): boolean {
  if (!a || !b || a.partitionCount !== b.partitionCount) return false;
  if (a === b || (a.routing.kind === 'hash' && b.routing.kind === 'hash')) return true;
  if (!a.partitioner || !b.partitioner) return false;
  return a.partitioner === b.partitioner || a.partitioner.equals?.(b.partitioner) === true;
}

/** A dependency that cuts the lineage into stages. Its output is kept for as long as this object is reachable. */
export interface Shuffle {
  readonly shuffleId: number;
  readonly parent: PlanNode;
  readonly partitioning: Partitioning;
  readonly method: string;
  readonly callSite: string;
  readonly combining?: Combining;
  readonly closures?: ClosureMap;
}

/** How an RDD's partitions are computed. */
export interface Layout {
  readonly operator: Operator;
  readonly closures?: ClosureMap;
  readonly partitionCount: number;
  /** Narrow dependencies. */
  readonly parents?: readonly PlanNode[];
  readonly shuffles?: readonly Shuffle[];
  readonly partitioning?: Partitioning;
  /** The parent partitions that a partition reads. By default, the same partition of each. */
  readsOf?(partition: number): readonly ParentPartition[];
  /** What the operator needs for this partition alone. It travels with the task. */
  splitOf?(partition: number): unknown;
  /** Executors or hosts. */
  preferredLocations?(partition: number): readonly string[];
  /** Its records depend on the order of its input. */
  readonly orderSensitive?: boolean;
  readonly barrier?: boolean;
}

/** What a rerun gives: the same records in the same order, the same records, or neither. Weakest last. */
const DETERMINISM = ['determinate', 'unordered', 'indeterminate'] as const;
export type Determinism = (typeof DETERMINISM)[number];

const NO_TAINTS: ReadonlySet<number> = new Set();

export interface NodeOrigin {
  readonly rddId: number;
  readonly method: string;
  readonly callSite: string;
  readonly inputs: readonly PlanNode[];
  /** It may read its inputs through a shuffle. */
  readonly wide: boolean;
}

/**
 * One RDD in the lazy plan. Its layout is worked out at the first action, once its inputs have theirs, because it may
 * depend on files or on a sample of the data.
 */
export class PlanNode {
  readonly rddId: number;
  readonly method: string;
  readonly callSite: string;
  readonly wide: boolean;
  inputs: readonly PlanNode[];
  name: string | undefined;
  cache: CacheEntry | undefined;
  /** Set while the RDD is marked for a checkpoint. It runs after the next job that uses the RDD. */
  writeCheckpoint: ((run: ActionRun) => Promise<void>) | undefined;
  checkpointed = false;
  determinism: Determinism = 'determinate';
  /** The indeterminate shuffles upstream. If one runs again, whatever was computed here no longer agrees with it. */
  taints = NO_TAINTS;
  /** The partitions whose accumulator updates have been merged. */
  readonly counted = new Set<number>();
  #layout: Layout | undefined;
  #layOut: ((run: ActionRun) => Layout | Promise<Layout>) | undefined;

  constructor(origin: NodeOrigin, layOut: (run: ActionRun) => Layout | Promise<Layout>) {
    this.rddId = origin.rddId;
    this.method = origin.method;
    this.callSite = origin.callSite;
    this.inputs = origin.inputs;
    this.wide = origin.wide;
    this.#layOut = layOut;
  }

  get isLaidOut(): boolean {
    return this.#layout !== undefined;
  }

  get layout(): Layout {
    return this.#layout!;
  }

  async layOut(run: ActionRun): Promise<void> {
    this.#layout ??= await this.#layOut!(run);
    this.#layOut = undefined;
  }

  /** Forgets the lineage, for a checkpoint. */
  truncate(layout: Layout): void {
    this.#layout = layout;
    this.inputs = [];
    this.checkpointed = true;
    this.writeCheckpoint = undefined;
  }

  /** Works out `determinism` and `taints` from those of the inputs. */
  classify(): void {
    const { parents = [], shuffles = [], orderSensitive } = this.layout;
    const rank = (node: PlanNode): number => DETERMINISM.indexOf(node.determinism);
    let weakest = 0;
    for (const parent of parents) weakest = Math.max(weakest, rank(parent));
    for (const { parent } of shuffles) weakest = Math.max(weakest, 1, rank(parent));
    this.determinism = DETERMINISM[orderSensitive && weakest > 0 ? 2 : weakest]!;

    const sets = [...parents, ...shuffles.map(({ parent }) => parent)]
      .map(({ taints }) => taints)
      .filter(({ size }) => size > 0);
    const own = shuffles
      .filter(({ parent }) => parent.determinism === 'indeterminate')
      .map(({ shuffleId }) => shuffleId);
    const isInherited = own.length === 0 && sets.length <= 1;
    this.taints = isInherited ? (sets[0] ?? NO_TAINTS) : new Set([...own, ...sets.flatMap((set) => [...set])]);
  }
}

/** A node and all that it reaches through `next`, each after those that it reaches. A loop, since lineages get long. */
export function reachableFrom(root: PlanNode, next: (node: PlanNode) => readonly PlanNode[]): PlanNode[] {
  const ordered: PlanNode[] = [];
  const seen = new Set([root]);
  const path = [{ node: root, rest: next(root).values() }];
  while (path.length > 0) {
    const { node, rest } = path.at(-1)!;
    const { value: input } = rest.next();
    if (!input) {
      ordered.push(node);
      path.pop();
    } else if (!seen.has(input)) {
      seen.add(input);
      path.push({ node: input, rest: next(input).values() });
    }
  }
  return ordered;
}

export const lineageOf = (root: PlanNode): PlanNode[] => reachableFrom(root, ({ inputs }) => inputs);
