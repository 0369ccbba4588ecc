import { checkValue, oneOf } from '../check/index.ts';
import { isS3, joinLocation } from '../ports/paths.ts';
import { STORAGE_LEVELS, type StorageLevel, tiersOf } from '../protocol/storage-level.ts';
import type { ActionRun } from '../scheduler/jobs/action-run.ts';
import type { RddState } from '../scheduler/rdd-state.ts';
import type { Dataset } from './dataset.ts';
import { writeFolder } from './write-folder.ts';

/** The RDDs that have been persisted before. Their next blocks need ids that differ from the earlier ones. */
const everPersisted = new WeakSet<RddState>();

/** How often each RDD's checkpoint has been begun. */
const checkpointTries = new WeakMap<RddState, number>();

export function persist({ scheduler, node }: Dataset, level: StorageLevel): void {
  checkValue('The storage level passed to persist()', level, oneOf(...STORAGE_LEVELS));
  const current = node.cache?.spec.level;
  if (current !== undefined && current !== level) {
    throw new Error(`This RDD is persisted as ${current}. Await unpersist() before persisting it as ${level}.`);
  }
  if (node.cache) return;
  node.cache = scheduler.caches.open(node, node.rddId, level, everPersisted.has(node));
  if (node.isClassified) node.cache.taints = node.taints;
  everPersisted.add(node);
}

export async function unpersist({ scheduler, node }: Dataset): Promise<void> {
  const { cache } = node;
  node.cache = undefined;
  if (cache) await scheduler.holding(() => scheduler.caches.close(cache));
}

export function checkpoint({ scheduler, node }: Dataset): void {
  if (scheduler.settings.checkpointDir === undefined)
    throw new Error("checkpoint() needs the option 'checkpointDir' of createContext().");
  if (!node.checkpointed) node.pendingCheckpoint = 'reliable';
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
  node.pendingCheckpoint = 'local';
}

/** A commit to S3 that failed may have left objects, which would turn every later try away, so each has its own folder. */
function nextCheckpointFolder({ scheduler: { settings }, node }: Dataset): string {
  const tries = (checkpointTries.get(node) ?? 0) + 1;
  checkpointTries.set(node, tries);
  const folder = joinLocation(settings.checkpointDir!, settings.appId, `rdd-${node.rddId}`);
  return tries > 1 && isS3(folder) ? `${folder}-${tries}` : folder;
}

/** Makes the checkpoint that an RDD is marked for, and cuts its lineage. */
export async function writeCheckpoint(dataset: Dataset, run: ActionRun): Promise<void> {
  const { node } = dataset;
  const { partitionCount, partitioning } = node.layout;
  const planning = { partitionCount, partitioning };
  if (node.pendingCheckpoint === 'reliable') {
    const folder = nextCheckpointFolder(dataset);
    await writeFolder(dataset, run, { path: folder, format: 'object', options: {}, mode: 'error', partitionBy: [] });
    return node.truncate({ kind: 'checkpoint', folder, planning });
  }
  const partitions = [...new Array(partitionCount).keys()].filter((partition) => !node.cache?.locations.has(partition));
  if (partitions.length > 0) await run.runOnly(node, { action: { kind: 'count' }, partitions });
  node.pendingCheckpoint = undefined;
  // If a block has been lost already, the lineage stays, since nothing else could compute that block.
  if (node.cache?.locations.size !== partitionCount) return;
  node.cache.taints = new Set();
  node.truncate({ kind: 'lostLineage', planning });
}
