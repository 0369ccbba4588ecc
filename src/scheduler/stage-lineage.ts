// Which RDDs a stage takes along. A program that loops has all its earlier rounds behind each stage, and must not pay for
// them in every task.
import { reachableFrom } from '../plan/index.ts';
import { countOf, type Layout } from '../plan/layout.ts';
import { united } from '../plan/operators/combinations.ts';
import type { RddState } from './rdd-state.ts';

export interface StageLineage {
  /** Each comes after those that it reads. */
  readonly nodes: readonly RddState[];
  /** The cached RDDs among them whose parents are left out. A task that misses one of their blocks asks for those. */
  readonly cut: ReadonlySet<RddState>;
}

const hidesParents = (node: RddState): boolean =>
  node.cache?.locations.size === node.layout.partitionCount && !node.hasBarrier;

/** The RDDs that a stage's tasks may compute. It ends at fully cached RDDs, if more than `maxHidden` lie behind those. */
export function stageLineageOf(root: RddState, maxHidden: number): StageLineage {
  const nodes = reachableFrom(root, (node) => (hidesParents(node) ? [] : node.parents));
  const cut = nodes.filter((node) => hidesParents(node) && node.parents.length > 0);
  if (cut.length === 0) return { nodes, cut: new Set() };
  const reached = new Set(nodes);
  for (const { parents } of reached) {
    for (const parent of parents)
      if (reached.add(parent).size > nodes.length + maxHidden) return { nodes, cut: new Set(cut) };
  }
  return { nodes: reachableFrom(root, ({ parents }) => parents), cut: new Set() };
}

export interface FlatUnion {
  readonly inputs: readonly RddState[];
  readonly layout: Layout;
}

/**
 * Makes one union of unions that read each other, so that a task reaches its partition in one step. It gives the outer
 * ones with their new inputs, and the inner ones, which are no longer needed.
 */
export function flattenUnions({ nodes, cut }: StageLineage): { outer: Map<RddState, FlatUnion>; inner: Set<RddState> } {
  const isUnion = (node: RddState): boolean => node.plan.operator.kind === 'union' && !cut.has(node);
  // A union that several RDDs read has no sole reader, and stays, or its inputs would be listed once for each.
  const soleReaders = new Map<RddState, RddState | undefined>();
  for (const node of nodes)
    for (const parent of node.parents.filter(isUnion))
      soleReaders.set(parent, soleReaders.has(parent) ? undefined : node);
  const inner = new Set<RddState>();
  const readers = new Set<RddState>();
  for (const [node, reader] of soleReaders) {
    if (!reader || !isUnion(reader) || node.cache || !node.layout.partitioning !== !reader.layout.partitioning)
      continue;
    inner.add(node);
    readers.add(reader);
  }
  const outer = new Map<RddState, FlatUnion>();
  for (const node of readers) {
    if (inner.has(node)) continue;
    const inputs: RddState[] = [];
    for (const stack = node.parents.toReversed(); stack.length > 0;) {
      const next = stack.pop()!;
      if (inner.has(next)) for (const parent of next.parents.toReversed()) stack.push(parent);
      else inputs.push(next);
    }
    outer.set(node, { inputs, layout: united(inputs.map(countOf), node.layout.partitioning) });
  }
  return { outer, inner };
}
