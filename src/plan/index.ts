// What to compute, as data. A plan is a graph of nodes, one for each RDD, each with an operator and its inputs. It has
// no run state, so it can be read, rewritten and fingerprinted without a scheduler. `rdd` builds plans, `scheduler` runs
// them, and `executor` implements the operators. Start with `PlanNode` below, then read `operators/steps.ts`.

import { countOf, DETERMINISM, type Determinism, type LaidOut, type Layout, type LayoutContext } from './layout.ts';
import type { Properties } from './operators/declaration.ts';
import { declarationOf, type Operator } from './operators/index.ts';

/** One RDD. Only a checkpoint changes a node: it replaces the operator and drops the inputs, so that they can be freed. */
export interface PlanNode {
  readonly rddId: number;
  /** What the user called, and where. */
  readonly method: string;
  readonly callSite: string;
  operator: Operator;
  inputs: readonly PlanNode[];
}

export const propertiesOf = (operator: Operator): Partial<Properties> => declarationOf(operator).properties(operator);

export async function layOut(operator: Operator, context: LayoutContext): Promise<Layout> {
  const input = context.inputs[0]!;
  const layout = (await declarationOf(operator).layOut?.(operator, context)) ?? { partitionCount: countOf(input) };
  return propertiesOf(operator).keepsPartitioner ? { ...layout, partitioning: input.layout.partitioning } : layout;
}

/** An RDD is as weak as its weakest input. A shuffle loses the order, and depending on a lost order loses the records. */
export function determinismOf(operator: Operator, { layout, inputs }: Omit<LaidOut, 'determinism'>): Determinism {
  let weakest = 0;
  for (const [index, { determinism }] of inputs.entries()) {
    const dependency = layout.dependencies?.[index];
    if (dependency === 'unused') continue;
    weakest = Math.max(weakest, DETERMINISM.indexOf(determinism), dependency === 'shuffle' ? 1 : 0);
  }
  const { mayVary, dependsOnOrder } = propertiesOf(operator);
  return mayVary || (weakest > 0 && dependsOnOrder) ? 'indeterminate' : DETERMINISM[weakest]!;
}

/** A node and all that it reaches through `next`, each after those that it reaches. A loop, since lineages get long. */
export function reachableFrom<Node>(root: Node, next: (node: Node) => readonly Node[]): Node[] {
  const ordered: Node[] = [];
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

export const lineageOf = <Node extends { readonly inputs: readonly Node[] }>(root: Node): Node[] =>
  reachableFrom(root, ({ inputs }) => inputs);

/** Works out a value for each node from the values of its inputs, once each. With nodes as values, it is a rewrite. */
export function foldPlan<Value>(
  root: PlanNode,
  visit: (node: PlanNode, inputs: Value[]) => Value,
  inputsOf = (node: PlanNode): readonly PlanNode[] => node.inputs,
): Value {
  const values = new Map<PlanNode, Value>();
  const valueOf = (node: PlanNode): Value => values.get(node)!;
  for (const node of reachableFrom(root, inputsOf)) values.set(node, visit(node, inputsOf(node).map(valueOf)));
  return valueOf(root);
}
