import { type Handle, isPure } from '../closure/index.ts';
import { propertiesOf, reachableFrom } from '../plan/index.ts';
import type { Operator } from '../plan/operators/index.ts';
import type { Action } from '../protocol/plan.ts';
import { BroadcastHandle } from '../scheduler/data/shared-values.ts';
import type { ActionRun } from '../scheduler/jobs/action-run.ts';
import { RddState } from '../scheduler/rdd-state.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';
import type { Dataset } from './dataset.ts';
import { defaultPartitions } from './sources.ts';

// A hash join shuffles only its small side. Each executor puts all of that in a table, and the large side streams past it
// where it is read. The records then come in other partitions and another order, so it serves only an action that is
// blind to both, through functions that are pure. That action runs a copy of the plan, and the RDDs stay as they are.

/** A table may be this many times the large side's input, counted over all executors, since each builds its own. */
const MAX_TABLES_TO_INPUT = 4;
/** For a source whose size is a count of records. */
const BYTES_PER_RECORD = 16;

/** Runs an action whose answer depends neither on the order of the records nor on their partitions. */
export async function runInAnyOrder(dataset: Dataset, run: ActionRun, action: Action): Promise<unknown[][]> {
  const values = await run.runOnly((await withHashJoins(dataset, run)) ?? dataset.node, { action });
  await run.writeCheckpoints(dataset.node);
  return values;
}

/** Gives the sum by a hash join, or nothing if there is none to be had or the order would change the sum's rounding. */
export async function sumInAnyOrder(dataset: Dataset, run: ActionRun): Promise<number | undefined> {
  const copy = await withHashJoins(dataset, run);
  if (!copy) return undefined;
  const sums = over(dataset.scheduler, copy, { kind: 'wholeSum' });
  const parts = (await run.runOnly(sums, { action: { kind: 'collect' } })).flat() as Record<string, number>[];
  const total = (name: string): number => parts.reduce((sum, part) => sum + part[name]!, 0);
  if (total('magnitude') > Number.MAX_SAFE_INTEGER) return undefined;
  await run.writeCheckpoints(dataset.node);
  return total('sum');
}

/** The joins that an action has looked at. The next one shuffles, so that those after it find the output there. */
const considered = new WeakSet<RddState>();

async function withHashJoins({ scheduler, node }: Dataset, run: ActionRun): Promise<RddState | undefined> {
  await run.prepare(node);
  return rewritten({ scheduler, run, freeShare: 1 }, node);
}

interface Rewrite {
  readonly scheduler: Scheduler;
  readonly run: ActionRun;
  /** The part of the room for tables that those chosen so far leave. */
  freeShare: number;
}

/** A copy of the per-record steps that lead up to a join, over a hash join. */
async function rewritten(rewrite: Rewrite, root: RddState): Promise<RddState | undefined> {
  const steps: RddState[] = [];
  let group = root;
  for (; !isKept(group) && propertiesOf(group.plan.operator).isPerRecord; group = group.inputs[0]!) steps.push(group);
  const tableSides = tableSidesFor(steps.at(-1)?.plan.operator);
  if (tableSides.length === 0 || isKept(group) || considered.has(group)) return undefined;
  considered.add(group);

  const { scheduler, run } = rewrite;
  const { inputs, shuffles, layout } = group;
  const bytes = inputs.map(inputBytesOf);
  const tableSide = tableSides.find((side) => bytes[side]! <= bytes[1 - side]!);
  if (tableSide === undefined) return undefined;
  const [small, large, largeBytes] = [inputs[tableSide]!, inputs[1 - tableSide]!, bytes[1 - tableSide]!];
  const unclaimed = [...shuffles];
  const bySide = layout.dependencies!.map((dependency) => (dependency === 'shuffle' ? unclaimed.shift() : undefined));
  const [kept, spared] = [bySide[tableSide], bySide[1 - tableSide]];
  if (!spared || scheduler.stages.hasStarted(spared) || largeBytes < scheduler.settings.minHashJoinBytes)
    return undefined;
  const executors = defaultPartitions(scheduler) / scheduler.settings.slots;
  const maxBytes = Math.max(
    scheduler.settings.minSpillBytes,
    (MAX_TABLES_TO_INPUT * largeBytes) / Math.max(2, executors),
  );
  // A side that is partitioned already needs a shuffle of its own, which is wasted if it then proves too large.
  if (!kept && MAX_TABLES_TO_INPUT * bytes[tableSide]! > maxBytes) return undefined;
  if (spared.write.routing.kind === 'custom' || !steps.every(isPureStep) || !isRepeatable(large)) return undefined;

  // The small side's shuffle is the join's own, so nothing is computed twice if the join has to shuffle after all.
  const { partitionCount, partitioning } = layout;
  const table = over(scheduler, small, { kind: 'shuffled', planning: partitioning! }, group);
  table.setLayout({ partitionCount, partitioning, dependencies: ['shuffle'] }, () => scheduler.nextId('shuffle'), kept);
  const shares = over(scheduler, table, { kind: 'tableShare', maxBytes, partitionCount });
  for (const [share] of await run.runOnly(shares, { action: { kind: 'collect' } }))
    rewrite.freeShare -= share as number;
  if (rewrite.freeShare < 0) return undefined;

  const streamed = (await rewritten(rewrite, large)) ?? large;
  // Another action may have cut the lineage meanwhile.
  if ([group, ...steps].some(({ checkpointed }) => checkpointed)) return undefined;
  const operator = { kind: 'hashGroup', tableSide, tablePartitionCount: partitionCount } as const;
  const joined = copyOf(group, operator, tableSide === 0 ? [table, streamed] : [streamed, table]);
  return steps.reduceRight((input, step) => copyOf(step, step.plan.operator, [input]), joined);
}

/** The sides that may be the table. One whose unmatched values are kept may not, as no task sees all its matches. */
function tableSidesFor(matcher: Operator | undefined): number[] {
  if (matcher?.kind === 'unmatched') return [1];
  if (matcher?.kind !== 'joinGroups') return [];
  return [...(matcher.keepRight ? [] : [1]), ...(matcher.keepLeft ? [] : [0])];
}

const copyOf = ({ plan }: RddState, operator: Operator, inputs: RddState[], rddId = plan.rddId): RddState =>
  new RddState({ ...plan, rddId, operator, inputs: inputs.map((input) => input.plan) }, inputs);

/** A new RDD over another, with the method and call site of `namesake`. */
const over = (scheduler: Scheduler, input: RddState, operator: Operator, namesake = input): RddState =>
  copyOf(namesake, operator, [input], scheduler.nextId('rdd'));

/** Whether its partitions outlast the job, so that they must be the real ones. */
const isKept = ({ cache, durable, pendingCheckpoint }: RddState): boolean =>
  (cache ?? durable ?? pendingCheckpoint) !== undefined;

const isConstant = (handle: Handle): boolean =>
  handle instanceof BroadcastHandle && isPure(handle.contents.closure, isConstant);

/** Calls that wait are calls to the world outside, whatever their text says. */
const isPureStep = ({ plan: { operator }, closures, isBarrier }: RddState): boolean =>
  !isBarrier &&
  !['pipe', 'mapAsync', 'sql'].includes(operator.kind) &&
  closures.every((closure) => isPure(closure, isConstant));

/** Whether a later job could compute it again unnoticed, where it would otherwise have read the shuffle. */
const isRepeatable = (root: RddState): boolean =>
  reachableFrom(root, (node) => (node.cache || node.durable ? [] : node.parents)).every(
    (node) => node.cache ?? node.durable ?? isPureStep(node),
  );

const inputBytes = new WeakMap<RddState, number>();

/** A guess at an RDD's size: that of the sources that it is computed from. */
function inputBytesOf(root: RddState): number {
  for (const node of reachableFrom(root, (each) => (inputBytes.has(each) ? [] : each.inputs))) {
    if (inputBytes.has(node)) continue;
    const { layout, inputs, plan } = node;
    const sizes = layout.sizeOf
      ? Array.from({ length: layout.partitionCount }, (_, at) => layout.sizeOf!(at))
      : inputs.map((input) => inputBytes.get(input)!);
    const isSum = layout.sizeOf ?? plan.operator.kind === 'union';
    const size = sizes.reduce((a, b) => (isSum ? a + b : Math.max(a, b)), 0);
    inputBytes.set(node, ['range', 'fromAsync'].includes(plan.operator.kind) ? BYTES_PER_RECORD * size : size);
  }
  return inputBytes.get(root)!;
}
