import { lineageOf, propertiesOf } from '../plan/index.ts';
import type { RddState } from '../scheduler/rdd-state.ts';

/** Until an RDD is laid out, it is not known whether its inputs are partitioned so that a shuffle can be skipped. */
function describeInput(node: RddState, input: RddState): string {
  const isShuffled = node.isLaidOut
    ? node.shuffles.some(({ parent }) => parent === input)
    : propertiesOf(node.plan.operator).mayShuffle;
  return `${isShuffled ? 'shuffle of ' : ''}#${input.rddId}`;
}

function describe(node: RddState): string {
  const count = node.isLaidOut && node.layout.partitionCount;
  const facts = [
    `#${node.rddId} ${node.plan.method} at ${node.plan.callSite}`,
    node.name !== undefined && JSON.stringify(node.name),
    count !== false && `${count} partition${count === 1 ? '' : 's'}`,
    node.cache?.spec.level,
    node.checkpointed && 'checkpointed',
  ];
  const inputs = node.inputs.map((input) => describeInput(node, input));
  return facts.filter(Boolean).join(', ') + (inputs.length > 0 ? ` <- ${inputs.join(', ')}` : '');
}

/** A list with references rather than a tree, which would double at each diamond and drift right at each shuffle. */
export const debugString = (root: RddState): string => lineageOf(root).reverse().map(describe).join('\n');
