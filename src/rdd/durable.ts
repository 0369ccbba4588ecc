import { type Check, checkOptions, checkValue, isNonEmptyString } from '../check/index.ts';
import type { DurableFolder } from '../durable/folder.ts';
import { folderOf, readValues, recordRun, RUNS, writeValues } from '../durable/runs.ts';
import { SegmentIndex } from '../durable/segments.ts';
import { fileUnitsOf, type StoredFiles } from '../durable/units.ts';
import type { SizedSplit } from '../io/splits.ts';
import { lineageOf, propertiesOf } from '../plan/index.ts';
import { type DurableUnit, type Layout, splitBytesOf } from '../plan/layout.ts';
import type { Operator } from '../plan/operators/index.ts';
import { getOrInsert } from '../scheduler/get-or-insert.ts';
import type { ActionRun } from '../scheduler/jobs/action-run.ts';
import type { RddState, Unit } from '../scheduler/rdd-state.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';
import { digestOf } from '../serializer/digest.ts';
import { chain, type Dataset } from './dataset.ts';
import { Generation } from './durable-generation.ts';
import { DurableKeys } from './durable-keys.ts';
import { reuseOf } from './durable-reuse.ts';
import type { DurableOptions } from './types.ts';

const isFolderName: Check = {
  expected: 'up to 100 letters, digits, dots, dashes and underscores, with a letter or a digit at each end',
  test: (value) => typeof value === 'string' && /^[a-z\d](?:[\w.-]{0,98}[a-z\d])?$/i.test(value),
};

export function durable(parent: Dataset, name: string, options: DurableOptions = {}): Dataset {
  checkValue('The name passed to durable()', name, isFolderName);
  checkOptions('durable()', options, { version: isNonEmptyString });
  if (parent.scheduler.settings.checkpointDir === undefined)
    throw new Error("durable() needs the option 'checkpointDir' of createContext().");
  return chain(parent, 'durable', { kind: 'durable', planning: { name, version: options.version } });
}

const nameOf = ({ plan }: RddState): string => (plan.operator as Operator<'durable'>).planning.name;

async function open(dataset: Dataset): Promise<{ keys: DurableKeys; folder: DurableFolder }> {
  const { ports, settings } = dataset.scheduler;
  const keys = new DurableKeys(dataset);
  const folder = folderOf(ports, settings.checkpointDir!, nameOf(dataset.node), keys.version);
  await folder.make();
  return { keys, folder };
}

/**
 * Runs a job that laying out needs, such as sampling for a sort. Above a durable RDD its result is stored too, so that a
 * later program neither runs the stages again nor comes to other partitions. `request` tells such jobs apart.
 */
export async function rememberedAbove(
  { scheduler, node: root }: Dataset,
  input: RddState,
  request: { readonly kind: 'count' | 'sampleKeys' },
  job: () => Promise<unknown[][]>,
): Promise<unknown[][]> {
  if (scheduler.settings.checkpointDir === undefined) return job();
  const node = lineageOf(root).find(
    (each) => each.plan.operator.kind === 'durable' && lineageOf(each.inputs[0]!).includes(input),
  );
  if (!node) return job();
  const { keys, folder } = await open({ scheduler, node });
  // Any sample gives a correct sort, but counts are right only for the very same code.
  const name = `${digestOf([request, request.kind === 'count' ? keys.exactKeyOf(input) : keys.partitionKeysOf(input)])}.layout`;
  const stored = await readValues<unknown[]>(folder, name);
  if (stored) return stored;
  const results = await job();
  await folder.remove(name);
  await writeValues(folder, name, results);
  return results;
}

/** Finds what is stored for a durable RDD whose lineage has been laid out, and says so in an event. */
export async function layOutDurable(dataset: Dataset, run: ActionRun): Promise<Layout<readonly DurableUnit[]>> {
  const { scheduler, node } = dataset;
  const { ports, settings, caches } = scheduler;
  const { keys, folder } = await open(dataset);
  const index = getOrInsert(scheduler.segments, folder.path, () => new SegmentIndex());
  const stored = { folder, index, names: await index.refresh(folder) };

  // The per-record operators just above are run by the durable RDD itself, so that it can start them at any record.
  const steps: RddState[] = [];
  let base = node.inputs[0]!;
  for (; propertiesOf(base.plan.operator).isPerRecord; base = base.inputs[0]!) steps.unshift(base);
  const isByFile = base.plan.operator.kind === 'files' || base.durable?.spec.source !== undefined;
  const units = isByFile
    ? await unitsByFile(scheduler, base, keys, stored)
    : keys.partitionKeysOf(base).map((key): Unit[] => [{ key }]);
  const generation = await Generation.of(
    scheduler,
    base,
    units.flat().map(({ key }) => key),
    stored,
  );
  const isStored = (partition: number): boolean =>
    units[partition]!.every(({ key }) => index.isFinished(generation.keyOf(key)));
  // Each job asks, and an iteration has a job for each partition, so those found stored are not looked at again.
  let found = { losses: index.losses, count: 0 };
  const isComplete = (): boolean => {
    if (found.losses !== index.losses || generation.isAllOrNothing) found = { losses: index.losses, count: 0 };
    while (found.count < units.length && isStored(found.count)) found.count++;
    return found.count === units.length;
  };
  const describe = ({ key, input }: Unit): DurableUnit => ({
    key: generation.keyOf(key),
    segments: index.rowOf(generation.keyOf(key)).map(({ name }) => name),
    input: input?.(),
    isIrreplaceable: generation.isIrreplaceable,
  });

  // How many pieces a join's hot key comes in depends on the memory at hand, so their count marks no place.
  const { operator } = base.plan;
  const hasFixedInput = base.determinism === 'determinate' && !(operator.kind === 'group' && operator.tuning);
  const record = { time: Date.now(), ingredients: keys.ingredients, unitKeys: units.flat().map(({ key }) => key) };
  const runs = folderOf(ports, settings.checkpointDir!, nameOf(node), RUNS);
  const before = await recordRun(runs, keys.version, ports.chance.id(), record);
  // Once the action is cancelled, another may have taken over the layout.
  run.check();
  const progressOf = (key: string): number => index.rowOf(generation.keyOf(key)).at(-1)?.to ?? 0;
  scheduler.emit('durable', {
    name: nameOf(node),
    rddId: node.rddId,
    unit: isByFile ? 'file' : 'partition',
    ...reuseOf(units.flat(), progressOf, record, before),
  });

  node.durable = {
    spec: {
      folder: folder.path,
      source: isByFile ? base.spec : undefined,
      chain: steps.map(({ spec }) => spec),
      isResumable: steps.length > 0 && hasFixedInput && !generation.isAllOrNothing,
    },
    version: keys.version,
    steps,
    base: isByFile ? undefined : base,
    units,
    keys: units.map((each) => digestOf([keys.version, each.map(({ key }) => key)])),
    loadId: caches.open(node, node.rddId, 'DISK_ONLY', true).spec.cacheId,
    describe,
    isStored,
    isComplete,
    onStageStart: () => generation.onStageStart(),
  };
  const sizeOf = (partition: number): number =>
    units[partition]!.reduce((sum, unit) => sum + splitBytesOf({ input: unit.input?.() }), 0);
  const splitOf = (partition: number): DurableUnit[] => units[partition]!.map(describe);
  return { partitionCount: units.length, splitOf, sizeOf: isByFile ? sizeOf : undefined };
}

async function unitsByFile(
  scheduler: Scheduler,
  base: RddState,
  keys: DurableKeys,
  stored: StoredFiles,
): Promise<Unit[][]> {
  const { durable: above, layout } = base;
  if (above) {
    const follow = (unit: Unit): Unit => ({
      key: digestOf([above.version, unit.key]),
      fileKey: unit.fileKey,
      input: () => above.describe(unit),
    });
    return above.units.map((units) => units.map(follow));
  }
  const splitsOf = (at: number): SizedSplit[] => layout.splitOf!(at) as SizedSplit[];
  const partitions = Array.from({ length: layout.partitionCount }, (_, at) => splitsOf(at));
  const found = await fileUnitsOf(partitions, keys.fileKeysOf(base), stored, scheduler.ports.chance.id());
  return found.map((units) => units.map(({ key, fileKey, split }) => ({ key, fileKey, input: () => split })));
}
