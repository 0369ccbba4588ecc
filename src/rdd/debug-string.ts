import { show } from '../check/index.ts';
import type { Condition } from '../closure/index.ts';
import type { Pruning } from '../io/index.ts';
import { lineageOf, propertiesOf, reachableFrom } from '../plan/index.ts';
import { sharedAmong } from '../scheduler/data/shared-objects.ts';
import { getOrInsert } from '../scheduler/get-or-insert.ts';
import { pruned } from '../scheduler/pruning.ts';
import type { RddState } from '../scheduler/rdd-state.ts';
import { describeSql } from './sql.ts';

/** Until an RDD is laid out, it is not known whether its inputs are partitioned so that a shuffle can be skipped. */
const isShuffled = (node: RddState, input: RddState): boolean =>
  node.isLaidOut
    ? node.shuffles.some(({ parent }) => parent === input)
    : propertiesOf(node.plan.operator).mayShuffle === true;

const showField = (name: string): string => (/^[\p{L}_$][\p{L}\p{N}_$]*$/u.test(name) ? name : JSON.stringify(name));

function showCondition(condition: Condition, within?: Condition['kind']): string {
  const { kind } = condition;
  if (kind === 'opaque') return '…';
  if (kind === '!') return `!(${showCondition(condition.operand)})`;
  if (kind === 'field') {
    const { field, asNumber, against } = condition;
    const operand = asNumber ? `Number(${showField(field)})` : showField(field);
    return against ? `${operand} ${against.operator} ${show(against.constant)}` : operand;
  }
  const text = `${showCondition(condition.left, kind)} ${kind} ${showCondition(condition.right, kind)}`;
  return within && within !== kind ? `(${text})` : text;
}

function showPruning({ fields, condition }: Pruning): string {
  const read = !fields
    ? 'all fields'
    : fields.length === 0
      ? 'no fields'
      : `only [${fields.map(showField).join(', ')}]`;
  return condition ? `${read} of the row groups that may have ${showCondition(condition)}` : read;
}

/** The RDD whose records a durable RDD takes. It runs the per-record steps above it by itself, and those get whole rows. */
function baseOfDurable({ inputs }: RddState): RddState {
  let base = inputs[0]!;
  while (propertiesOf(base.plan.operator).isPerRecord) base = base.inputs[0]!;
  return base;
}

/** For each table, by its RDD's id: what the stages that compute `root` read of it. Two may read different parts. */
function readsOf(root: RddState): Map<number, Set<string>> {
  const reads = new Map<number, Set<string>>();
  const lasts = new Set([root]);
  const inputsOf = (node: RddState): readonly RddState[] =>
    node.plan.operator.kind === 'durable' ? [baseOfDurable(node)] : node.inputs;
  const parentsOf = (node: RddState): RddState[] => inputsOf(node).filter((input) => !isShuffled(node, input));
  for (const last of lasts) {
    const nodes = reachableFrom(last, parentsOf);
    for (const node of nodes) for (const input of node.inputs) if (isShuffled(node, input)) lasts.add(input);
    const specs = nodes.map((node) => ({ ...node.spec, inputs: parentsOf(node).map(({ rddId }) => ({ rddId })) }));
    for (const { rddId, operator } of pruned(
      specs,
      undefined,
      sharedAmong(nodes.flatMap(({ closures }) => closures)),
    )) {
      if (operator.kind === 'files' && operator.tuning)
        getOrInsert(reads, rddId, () => new Set()).add(showPruning(operator.tuning.pruning));
    }
  }
  return reads;
}

function describe(node: RddState, reads: readonly string[]): string {
  const count = node.isLaidOut && node.layout.partitionCount;
  const facts = [
    `#${node.rddId} ${node.plan.method} at ${node.plan.callSite}`,
    describeSql(node),
    node.name !== undefined && JSON.stringify(node.name),
    count !== false && `${count} partition${count === 1 ? '' : 's'}`,
    reads.some((read) => read !== showPruning({})) && `reads ${reads.join(', or ')}`,
    node.cache?.spec.level,
    node.checkpointed && 'checkpointed',
  ];
  const inputs = node.inputs.map((input) => `${isShuffled(node, input) ? 'shuffle of ' : ''}#${input.rddId}`);
  return facts.filter(Boolean).join(', ') + (inputs.length > 0 ? ` <- ${inputs.join(', ')}` : '');
}

/** A list with references rather than a tree, which would double at each diamond and drift right at each shuffle. */
export function debugString(root: RddState): string {
  const lineage = lineageOf(root);
  const reads = lineage.some(({ plan }) => plan.operator.kind === 'files') ? readsOf(root) : undefined;
  const lines = lineage.map((node) => describe(node, [...(reads?.get(node.rddId) ?? [])]));
  return lines.reverse().join('\n');
}
