import type { SerializedClosure } from '../closure/executor-side.ts';
import type { SettingsWatch } from '../closure/index.ts';
import { propertiesOf } from '../plan/index.ts';
import type { Layout } from '../plan/layout.ts';
import { type Packed, packedIn } from '../plan/packed.ts';
import { serialize } from '../ports/serialization.ts';
import { type NodeSpec, partitionKey, type SetupSpec, type TaskBinary } from '../protocol/plan.ts';
import type { Caches } from './data/caches.ts';
import { brokenIdentities, sharedAmong } from './data/shared-objects.ts';
import { AccumulatorHandle, BroadcastHandle } from './data/shared-values.ts';
import type { Blob } from './data/shipper.ts';
import { getOrInsert } from './get-or-insert.ts';
import { pruned } from './pruning.ts';
import type { Durable, RddState } from './rdd-state.ts';
import { type FlatUnion, flattenUnions, type StageLineage, stageLineageOf } from './stage-lineage.ts';

/** What the options `importOnExecutors` and `setup` ask of each executor. */
export interface Preparation {
  readonly modules: SetupSpec['modules'];
  readonly closure: SerializedClosure | undefined;
  readonly settingsWatch: SettingsWatch;
  /** Makes the modules the program's own again, when the context stops. */
  release(): void;
}

export interface Preference {
  /** Executors or hosts, without duplicates. */
  readonly locations: readonly string[];
  /** A block is being loaded there, so the task waits for as long as that takes. */
  readonly loading: boolean;
}

/** One RDD of the stage, with the fields that a later checkpoint or persist would change. */
interface Part {
  readonly node: RddState;
  readonly layout: Layout;
  readonly inputs: readonly RddState[];
  readonly parents: readonly RddState[];
  readonly cacheId: string | undefined;
  readonly durable: Durable | undefined;
}

function partOf(node: RddState, flat: FlatUnion | undefined): Part {
  const { layout, inputs } = flat ?? node;
  const { parents, cache, durable } = node;
  return { node, layout, inputs, parents: flat?.inputs ?? parents, cacheId: cache?.spec.cacheId, durable };
}

/** An RDD whose lineage is left out, and of which tasks know only the cache. */
function cutPartOf(node: RddState): Part {
  const layout = { partitionCount: node.layout.partitionCount };
  return { node, layout, inputs: [], parents: [], cacheId: node.cache!.spec.cacheId, durable: undefined };
}

function specOf(node: RddState, flat: FlatUnion | undefined, isCut: boolean): NodeSpec {
  const { spec } = node;
  if (isCut) return { ...spec, operator: { kind: 'lostLineage' }, inputs: [], durable: undefined, isCut };
  return flat ? { ...spec, inputs: flat.inputs.map(({ rddId }) => ({ rddId })) } : spec;
}

/** The cache that knows where a partition is, or is being computed. */
const cacheIdOf = ({ cacheId, durable }: Part, partition: number): string | undefined =>
  cacheId ?? (durable?.isStored(partition) === false ? durable.loadId : undefined);

function packedInNode({ operator, durable }: NodeSpec): Packed[] {
  const inner = durable ? [durable.source ?? [], durable.chain].flat() : [];
  return [...packedIn(operator), ...inner.flatMap(packedInNode)];
}

export const ANYWHERE: Preference = { locations: [], loading: false };

/** A stage's narrow lineage as it was when the stage attempt began. A later persist or checkpoint does not reach it. */
export class StagePlan {
  readonly binary: Blob;
  /** What the binary refers to: broadcasts and large captured values. */
  readonly blobs = new Set<Blob>();
  /** By the id of a cut RDD, the plan that computes it. One is made when a task first misses a block. */
  readonly behind = new Map<number, StagePlan>();
  readonly isBarrier: boolean;
  readonly usesMachine: boolean;
  readonly hasPreferences: boolean;
  /** Warnings about functions that would not work as they do on the driver. */
  readonly warnings: readonly string[];
  readonly #root: RddState;
  readonly #parts = new Map<number, Part>();
  readonly #accumulators = new Map<string, AccumulatorHandle>();
  readonly #cut: ReadonlySet<RddState>;
  /** The RDDs behind the cut ones, once an attempt has reported accumulator updates of one. */
  #hidden: Map<number, RddState> | undefined;
  readonly #caches: Caches;
  readonly #broadcastIds = new Set<string>();

  constructor(
    binaryId: string,
    lineage: StageLineage,
    body: TaskBinary['body'],
    caches: Caches,
    preparation?: Preparation,
  ) {
    const { cut } = lineage;
    const root = lineage.nodes.at(-1)!;
    this.#root = root;
    this.#cut = cut;
    this.#caches = caches;
    const { outer, inner } = flattenUnions(lineage);
    const nodes = lineage.nodes.filter((node) => !inner.has(node));
    for (const node of nodes) {
      node.durable?.onStageStart();
      this.#parts.set(node.rddId, cut.has(node) ? cutPartOf(node) : partOf(node, outer.get(node)));
    }
    this.isBarrier = nodes.some(({ isBarrier }) => isBarrier);
    this.usesMachine = nodes.some(({ plan }) => propertiesOf(plan.operator).usesMachine);
    this.hasPreferences = nodes.some(({ layout, cache, durable }) => cache ?? durable ?? layout.preferredLocations);
    const bodyClosures = packedIn(body).map(({ closure }) => closure);
    this.warnings = [
      ...nodes
        .filter((node) => !cut.has(node))
        .flatMap((node) => [...(node.durable?.steps ?? []), node])
        .flatMap((node) => brokenIdentities(node.closures, node.parents, node)),
      ...brokenIdentities(bodyClosures, [root]),
    ];
    const specs = nodes.map((node) => specOf(node, outer.get(node), cut.has(node)));
    const packed = [...packedIn(body), ...specs.flatMap(packedInNode)];
    const sharedIn = sharedAmong(packed.map(({ closure }) => closure));
    const { modules = [], closure: setup } = preparation ?? {};
    if (setup) this.#include(setup);
    for (const { closure } of packed) this.#include(closure);
    const binary: TaskBinary = {
      rddId: root.rddId,
      body,
      nodes: pruned(specs, body, sharedIn),
      closures: new Map(packed.map((each) => [each, sharedIn(each.closure)])),
      broadcastIds: [...this.#broadcastIds],
      setup: setup || modules.length > 0 ? { modules, closure: setup?.bytes } : undefined,
    };
    this.binary = { id: binaryId, bytes: serialize(binary) };
  }

  planBehind(rddId: number): StagePlan {
    return getOrInsert(this.behind, rddId, () => {
      const lineage = stageLineageOf(this.#parts.get(rddId)!.node, Infinity);
      return new StagePlan(`${this.binary.id}-${rddId}`, lineage, { kind: 'collect' }, this.#caches);
    });
  }

  /** An RDD whose accumulator updates a task may report, if only because they are kept with a block that it read. */
  nodeOf(rddId: number): RddState | undefined {
    return this.#parts.get(rddId)?.node ?? this.#findHidden().get(rddId);
  }

  accumulatorOf(id: string): AccumulatorHandle | undefined {
    if (!this.#accumulators.has(id)) this.#findHidden();
    return this.#accumulators.get(id);
  }

  /** Whether each task computes its own partition of every barrier RDD, and no other. */
  get runsBarriersInStep(): boolean {
    const { partitionCount } = this.#root.layout;
    let inStep = true;
    for (let task = 0; task < partitionCount && inStep; task++) {
      this.#walk(task, ({ node, layout }, partition) => {
        if (node.isBarrier && (partition !== task || layout.partitionCount !== partitionCount)) inStep = false;
        return true;
      });
    }
    return inStep;
  }

  splitsOf(task: number): Map<string, unknown> {
    const splits = new Map<string, unknown>();
    this.#walk(task, ({ node, layout }, partition) => {
      if (layout.splitOf) splits.set(partitionKey(node.rddId, partition), layout.splitOf(partition));
      return true;
    });
    return splits;
  }

  /** How much input a task reads, if all of it comes from sources that know their size. */
  sizeOf(task: number): number | undefined {
    let [size, isKnown] = [0, true];
    this.#walk(task, ({ node, layout, parents }, partition) => {
      if (layout.sizeOf) size += layout.sizeOf(partition);
      else if (parents.length === 0 || node.shuffles.length > 0) isKnown = false;
      return true;
    });
    return isKnown ? size : undefined;
  }

  /** Where a task should run: where a partition that it reads is being loaded, or else the nearest one's cache or wish. */
  preferenceOf(task: number): Preference {
    if (!this.hasPreferences) return ANYWHERE;
    let first: Preference | undefined;
    let loading: Preference | undefined;
    this.#walk(task, (part, partition) => {
      const cacheId = cacheIdOf(part, partition);
      const holders = cacheId ? this.#caches.holdersOf(cacheId, partition) : [];
      const loaders = cacheId && holders.length === 0 ? this.#caches.loadersOf(cacheId, partition) : [];
      if (loaders.length > 0) loading ??= { locations: [...new Set(loaders)], loading: true };
      const locations = holders.length > 0 ? holders : (part.layout.preferredLocations?.(partition) ?? []);
      if (locations.length > 0) first ??= { locations: [...new Set(locations)], loading: false };
      return holders.length === 0 && loaders.length === 0;
    });
    // A block that is cached elsewhere can be fetched, but one that is still loading would be computed again.
    return loading ?? first ?? ANYWHERE;
  }

  /** The blocks that a task will have to compute. */
  loadsOf(task: number): [cacheId: string, partition: number][] {
    const loads: [string, number][] = [];
    if (!this.hasPreferences) return loads;
    this.#walk(task, (part, partition) => {
      const cacheId = cacheIdOf(part, partition);
      if (cacheId === undefined) return true;
      if (this.#caches.holdersOf(cacheId, partition).length > 0) return false;
      loads.push([cacheId, partition]);
      return true;
    });
    return loads;
  }

  /** Visits the partitions that a task reads, depth first. `visit` says whether to go on to a partition's parents. */
  #walk(task: number, visit: (part: Part, partition: number) => boolean): void {
    const seen = new Set<string>();
    const stack: (readonly [RddState, number])[] = [[this.#root, task]];
    while (stack.length > 0) {
      const [{ rddId }, partition] = stack.pop()!;
      const part = this.#parts.get(rddId)!;
      const key = partitionKey(rddId, partition);
      if (seen.has(key)) continue;
      seen.add(key);
      if (!visit(part, partition)) continue;
      const reads = part.layout.readsOf?.(partition).map(([index, at]) => [part.inputs[index]!, at] as const);
      for (const read of (reads ?? part.parents.map((parent) => [parent, partition] as const)).toReversed())
        stack.push(read);
    }
  }

  /** Also takes in their accumulators. */
  #findHidden(): Map<number, RddState> {
    if (this.#hidden) return this.#hidden;
    const nodes = new Set(this.#cut);
    for (const { parents, spec } of nodes) {
      for (const parent of parents) nodes.add(parent);
      for (const handle of packedInNode(spec).flatMap(({ closure }) => closure.handles))
        if (handle instanceof AccumulatorHandle) this.#accumulators.set(handle.id, handle);
    }
    this.#hidden = new Map([...nodes].map((node) => [node.rddId, node]));
    return this.#hidden;
  }

  #include({ parts, handles }: Pick<SerializedClosure, 'parts' | 'handles'>): void {
    for (const part of parts) this.blobs.add(part);
    for (const handle of handles) {
      if (handle instanceof AccumulatorHandle) this.#accumulators.set(handle.id, handle);
      if (handle instanceof BroadcastHandle && !this.#broadcastIds.has(handle.id)) {
        this.#include({ parts: handle.contents.blobs, handles: handle.contents.closure.handles });
        this.#broadcastIds.add(handle.id);
      }
    }
  }
}
