import { type Handle, isPure } from '../closure/index.ts';
import { propertiesOf, reachableFrom } from '../plan/index.ts';
import type { Operator, OperatorKind } from '../plan/operators/index.ts';
import { STEPS } from '../plan/operators/steps.ts';
import type { Action } from '../protocol/plan.ts';
import { BroadcastHandle } from '../scheduler/data/shared-values.ts';
import type { ActionRun } from '../scheduler/jobs/action-run.ts';
import { RddState, type Shuffle } from '../scheduler/rdd-state.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';
import type { Dataset } from './dataset.ts';
import { defaultPartitions } from './sources.ts';

// A hash join shuffles only its small side. Each executor puts all of that in a table, and the large side streams past it
// where it is read. The records then come in other partitions and another order, so it serves only an action that is
// blind to both, through functions that are pure. That action runs a copy of the plan, and the RDDs stay as they are.

/** About how much larger a table is than the files that it comes from. */
const TABLE_TO_INPUT = 4;
/** The tables of all the executors together may be this many times the large side's input. More cost more than a shuffle. */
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
  const forms = formsOf(steps.at(-1)?.plan.operator);
  if (forms.length === 0 || isKept(group) || considered.has(group)) return undefined;
  considered.add(group);

  const { inputs, layout } = group;
  const form = forms.find(({ tableSide }) => inputBytesOf(inputs[tableSide]!) <= inputBytesOf(inputs[1 - tableSide]!));
  if (!form) return undefined;
  const large = inputs[1 - form.tableSide]!;
  if (!isWorthSparing(rewrite.scheduler, group, 1 - form.tableSide)) return undefined;
  if (!steps.every((step) => isPureStep(step, isConstant)) || !isRepeatable(large)) return undefined;
  const table = await tableOf(rewrite, group, form.tableSide);
  if (!table) return undefined;

  const streamed = (await rewritten(rewrite, large)) ?? large;
  // Another action may have cut the lineage meanwhile.
  if ([group, ...steps].some(({ checkpointed }) => checkpointed)) return undefined;
  const operator = { kind: 'hashJoin', ...form, tablePartitionCount: layout.partitionCount } as const;
  const joined = copyOf(steps.pop()!, operator, form.tableSide === 0 ? [table, streamed] : [streamed, table]);
  return steps.reduceRight((input, step) => copyOf(step, step.plan.operator, [input]), joined);
}

type Form = Pick<Operator<'hashJoin'>, 'tableSide' | 'gives'>;

/** The hash joins that do what a step does with groups. No task sees which of a table's values stay unmatched. */
function formsOf(step: Operator | undefined): Form[] {
  if (step?.kind === 'unmatched') return [{ tableSide: 1, gives: 'unmatched' }];
  if (step?.kind !== 'joinGroups') return [];
  const keeps = [step.keepLeft, step.keepRight];
  const sides = [1, 0].filter((side) => !keeps[side]);
  return sides.map((tableSide) => ({ tableSide, gives: keeps[1 - tableSide] ? 'all' : 'matched' }));
}

function shuffleOf({ layout: { dependencies }, shuffles }: RddState, side: number): Shuffle | undefined {
  if (dependencies![side] !== 'shuffle') return undefined;
  return side === 0 ? shuffles[0] : shuffles.at(-1);
}

/** Whether a side is large, and has a shuffle still to come. A user's partitioner could tell if it were not called. */
function isWorthSparing({ stages, settings }: Scheduler, group: RddState, side: number): boolean {
  const shuffle = shuffleOf(group, side);
  if (!shuffle || stages.hasStarted(shuffle) || shuffle.write.routing.kind === 'custom') return false;
  return inputBytesOf(shuffle.parent) >= settings.minHashJoinBytes;
}

/** Shuffles one side of a join and measures it. Gives an RDD of its pairs if there is room for them. */
async function tableOf(rewrite: Rewrite, group: RddState, side: number): Promise<RddState | undefined> {
  const { scheduler, run } = rewrite;
  const { minSpillBytes, slots } = scheduler.settings;
  const [small, large] = [group.inputs[side]!, group.inputs[1 - side]!];
  const executors = Math.max(2, defaultPartitions(scheduler) / slots);
  const maxBytes = Math.max(minSpillBytes, (MAX_TABLES_TO_INPUT * inputBytesOf(large)) / executors);
  // With the join's own shuffle, nothing is computed twice if the side proves too large. A side that is partitioned
  // already has none, so it must look small beforehand.
  const shuffle = shuffleOf(group, side);
  if (!shuffle && (TABLE_TO_INPUT * inputBytesOf(small) > maxBytes || !canShuffleAgain(small))) return undefined;

  const { partitionCount, partitioning } = group.layout;
  const table = over(scheduler, small, { kind: 'shuffled', planning: partitioning! }, group);
  const layout = { partitionCount, partitioning, dependencies: ['shuffle'] } as const;
  table.setLayout(layout, () => scheduler.nextId('shuffle'), shuffle);
  const shares = over(scheduler, table, { kind: 'tableShare', maxBytes, partitionCount });
  for (const [share] of await run.runOnly(shares, { action: { kind: 'collect' } }))
    rewrite.freeShare -= share as number;
  return rewrite.freeShare >= 0 ? table : undefined;
}

/** Only records that have just come out of a shuffle are sure to pass through another unchanged. */
const canShuffleAgain = (node: RddState): boolean =>
  node.shuffles.length > 0 && node.parents.length === 0 && isRepeatable(node);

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

/** Beside the steps, the operators that touch nothing outside the engine but through the user's functions. */
const SELF_CONTAINED: readonly OperatorKind[] = [
  ...(['files', 'range', 'parallelize', 'fromAsync', 'checkpoint'] as const),
  ...(['union', 'coalesce', 'shuffled', 'combine', 'group', 'numbered'] as const),
];

const isPureStep = ({ plan: { operator }, closures }: RddState, mayUse: (handle: Handle) => boolean): boolean =>
  (operator.kind in STEPS || SELF_CONTAINED.includes(operator.kind)) &&
  closures.every((closure) => isPure(closure, mayUse));

const repeatable = new WeakMap<RddState, boolean>();

/**
 * Whether a later job could compute it again unnoticed, where it would otherwise have read the shuffle. By then a cache
 * may have been dropped, and a broadcast destroyed.
 */
function isRepeatable(root: RddState): boolean {
  for (const node of reachableFrom(root, (each) => (repeatable.has(each) || each.durable ? [] : each.parents))) {
    if (repeatable.has(node)) continue;
    const hasRepeatableParents = node.parents.every((parent) => repeatable.get(parent));
    repeatable.set(node, node.durable !== undefined || (hasRepeatableParents && isPureStep(node, () => false)));
  }
  return repeatable.get(root)!;
}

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
