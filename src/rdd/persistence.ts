import { checkValue, oneOf } from '../check/index.ts';
import { loadSink } from '../io/index.ts';
import { joinLocation } from '../ports/paths.ts';
import { partFileName } from '../protocol/plan.ts';
import { STORAGE_LEVELS, tiersOf } from '../protocol/storage-level.ts';
import type { StorageLevel } from '../protocol/storage-level.ts';
import type { PlanNode } from '../scheduler/plan.ts';
import type { Dataset } from './dataset.ts';
import { writeFolder } from './save.ts';

/** RDDs whose blocks have had their plain ids already. */
const everPersisted = new WeakSet<PlanNode>();

export function persist({ scheduler, node }: Dataset, level: StorageLevel): void {
  checkValue('The storage level passed to persist()', level, oneOf(...STORAGE_LEVELS));
  const current = node.cache?.spec.level;
  if (current !== undefined && current !== level) {
    throw new Error(`This RDD is persisted as ${current}. Await unpersist() before persisting it as ${level}.`);
  }
  node.cache ??= scheduler.caches.open(node, node.rddId, level, everPersisted.has(node));
  everPersisted.add(node);
}

export async function unpersist({ scheduler, node }: Dataset): Promise<void> {
  const { cache } = node;
  node.cache = undefined;
  if (cache) await scheduler.holding(() => scheduler.caches.close(cache));
}

export function checkpoint(dataset: Dataset): void {
  const { scheduler, node } = dataset;
  const { checkpointDir, appId } = scheduler.settings;
  if (checkpointDir === undefined) throw new Error("checkpoint() needs the option 'checkpointDir' of createContext().");
  if (node.checkpointed) return;
  node.writeCheckpoint = async (run) => {
    const path = joinLocation(checkpointDir, appId, `rdd-${node.rddId}`);
    await writeFolder(dataset, run, { path, format: 'object', options: {}, overwrite: false });
    const extension = (await loadSink('object')).extension({});
    const { partitionCount, partitioning } = node.layout;
    node.truncate({
      operator: { kind: 'checkpoint', onCluster: scheduler.backend.cluster !== undefined },
      partitionCount,
      partitioning,
      splitOf: (at) => joinLocation(path, partFileName(at, extension)),
    });
  };
}

export function localCheckpoint(dataset: Dataset): void {
  const { scheduler, node } = dataset;
  if (node.checkpointed) return;
  // Eviction must not lose what can no longer be computed, so the level gains a disk if it has none.
  const level = node.cache?.spec.level ?? 'MEMORY_AND_DISK';
  if (!tiersOf(level).disk) {
    void scheduler.caches.close(node.cache!);
    node.cache = undefined;
  }
  persist(dataset, level.replace('MEMORY_ONLY', 'MEMORY_AND_DISK') as StorageLevel);
  node.writeCheckpoint = async (run) => {
    const { partitionCount, partitioning } = node.layout;
    const partitions = [...new Array(partitionCount).keys()].filter(
      (partition) => !node.cache?.locations.has(partition),
    );
    if (partitions.length > 0) await run.runOnly(node, { action: { kind: 'count' }, partitions });
    // With a block missing already, the lineage is worth more than the cut.
    if (node.cache?.locations.size !== partitionCount) return void (node.writeCheckpoint = undefined);
    node.cache.taints = new Set();
    node.truncate({ operator: { kind: 'lostLineage' }, partitionCount, partitioning });
  };
}
