import type { SerializedClosure } from '../closure/executor-side.ts';
import type { SettingsWatch } from '../closure/index.ts';
import { serialize } from '../ports/serialization.ts';
import { partitionKey } from '../protocol/plan.ts';
import type { Action, ClosureBytes, SetupSpec, ShuffleWrite, TaskBinary } from '../protocol/plan.ts';
import type { Caches } from './data/caches.ts';
import { reachableFrom } from './plan.ts';
import type { Layout, ClosureMap, PlanNode } from './plan.ts';
import { brokenIdentities, sharedAmong } from './data/shared-objects.ts';
import { AccumulatorHandle, BroadcastHandle } from './data/shared-values.ts';
import type { Blob } from './data/shipper.ts';

export interface StageBody {
  readonly body: ShuffleWrite | Action;
  readonly closures: ClosureMap;
}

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

interface Part {
  readonly node: PlanNode;
  readonly layout: Layout;
  readonly cacheId: string | undefined;
}

export const ANYWHERE: Preference = { locations: [], loading: false };

/** A stage's narrow lineage as it was when the stage attempt began. A later persist or checkpoint does not reach it. */
export class StagePlan {
  readonly binary: Blob;
  /** What the binary refers to: broadcasts and large captured values. */
  readonly blobs = new Set<Blob>();
  readonly accumulators = new Map<string, AccumulatorHandle>();
  readonly parts = new Map<number, Part>();
  readonly isBarrier: boolean;
  readonly hasPreferences: boolean;
  /** About functions that would not work as they do on the driver. */
  readonly warnings: readonly string[];
  readonly #root: PlanNode;
  readonly #caches: Caches;
  readonly #broadcastIds = new Set<string>();

  constructor(
    binaryId: string,
    root: PlanNode,
    { body, closures }: StageBody,
    caches: Caches,
    preparation?: Preparation,
  ) {
    this.#root = root;
    this.#caches = caches;
    const nodes = reachableFrom(root, ({ layout }) => layout.parents ?? []);
    for (const node of nodes)
      this.parts.set(node.rddId, { node, layout: node.layout, cacheId: node.cache?.spec.cacheId });
    this.isBarrier = nodes.some(({ layout }) => layout.barrier);
    this.hasPreferences = nodes.some(({ layout, cache }) => cache ?? layout.preferredLocations);
    this.warnings = [
      ...nodes.flatMap((node) => brokenIdentities(node.layout.closures, node.layout.parents ?? [], node)),
      ...brokenIdentities(closures, [root]),
    ];
    const sharedIn = sharedAmong(
      [closures, ...nodes.map(({ layout }) => layout.closures ?? {})].flatMap(Object.values),
    );
    const pack = (map: ClosureMap = {}): ClosureBytes => {
      for (const closure of Object.values(map)) this.#include(closure);
      return Object.fromEntries(
        Object.entries(map).map(([name, closure]) => [name, { bytes: closure.bytes, shared: sharedIn(closure) }]),
      );
    };
    const { modules = [], closure: setup } = preparation ?? {};
    if (setup) this.#include(setup);
    const binary: TaskBinary = {
      rddId: root.rddId,
      body,
      closures: pack(closures),
      nodes: nodes.map(({ rddId, layout, cache, determinism }) => ({
        rddId,
        operator: layout.operator,
        closures: pack(layout.closures),
        parents: (layout.parents ?? []).map((parent) => parent.rddId),
        cache: cache?.spec,
        determinate: determinism === 'determinate',
      })),
      broadcastIds: [...this.#broadcastIds],
      setup: setup || modules.length > 0 ? { modules, closure: setup?.bytes } : undefined,
    };
    this.binary = { id: binaryId, bytes: serialize(binary) };
  }

  /** Whether each task computes its own partition of every barrier RDD, and no other. */
  get runsBarriersInStep(): boolean {
    const { partitionCount } = this.#root.layout;
    let inStep = true;
    for (let task = 0; task < partitionCount && inStep; task++) {
      this.#walk(task, ({ layout }, partition) => {
        if (layout.barrier && (partition !== task || layout.partitionCount !== partitionCount)) inStep = false;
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

  /** From the first source that has any: where the partition is cached or loading, its own wish, then its parents. */
  preferenceOf(task: number): Preference {
    if (!this.hasPreferences) return ANYWHERE;
    let first: Preference | undefined;
    let loading: Preference | undefined;
    this.#walk(task, ({ layout, cacheId }, partition) => {
      const holders = cacheId ? this.#caches.holdersOf(cacheId, partition) : [];
      const loaders = cacheId && holders.length === 0 ? this.#caches.loadersOf(cacheId, partition) : [];
      if (loaders.length > 0) loading ??= { locations: [...new Set(loaders)], loading: true };
      const locations = holders.length > 0 ? holders : (layout.preferredLocations?.(partition) ?? []);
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
    this.#walk(task, ({ cacheId }, partition) => {
      if (cacheId === undefined) return true;
      if (this.#caches.holdersOf(cacheId, partition).length > 0) return false;
      return loads.push([cacheId, partition]) > 0;
    });
    return loads;
  }

  /** Visits the partitions that a task reads, depth first. `visit` says whether to go on to a partition's parents. */
  #walk(task: number, visit: (part: Part, partition: number) => boolean): void {
    const seen = new Set<string>();
    const stack: [PlanNode, number][] = [[this.#root, task]];
    while (stack.length > 0) {
      const [{ rddId }, partition] = stack.pop()!;
      const part = this.parts.get(rddId)!;
      const key = partitionKey(rddId, partition);
      if (seen.has(key)) continue;
      seen.add(key);
      if (!visit(part, partition)) continue;
      const { parents = [], readsOf } = part.layout;
      const reads = readsOf?.(partition) ?? parents.map((_, index) => [index, partition] as const);
      for (const [index, parentPartition] of reads.toReversed()) stack.push([parents[index]!, parentPartition]);
    }
  }

  #include({ parts, handles }: SerializedClosure): void {
    for (const part of parts) this.blobs.add(part);
    for (const handle of handles) {
      if (handle instanceof AccumulatorHandle) this.accumulators.set(handle.id, handle);
      if (handle instanceof BroadcastHandle && !this.#broadcastIds.has(handle.id)) {
        this.#include(handle.contents.closure);
        this.blobs.add(handle.contents.blob);
        this.#broadcastIds.add(handle.id);
      }
    }
  }
}
