import type { Runtime } from 'node:inspector';
import { getHeapSnapshot, getHeapStatistics } from 'node:v8';
import { idOf, post, releaseIds, valuesOf } from './inspector.ts';

// `[[Scopes]]` leaves out `this`, and does not say whether two scopes are one. A heap snapshot tells both without
// running any of the program, but takes time in proportion to the heap, so it is the last resort.

const MAX_HEAP_BYTES = 256 * 1024 * 1024;

interface Snapshot {
  snapshot: { meta: { node_fields: string[]; edge_fields: string[]; edge_types: [string[]] } };
  nodes: number[];
  edges: number[];
  strings: string[];
}

/** Gives the heap ids of the scope in which a function finds a name, and of the value there. */
type Lookup = (fn: object, name: string) => { scope: number; value: number } | undefined;

function lookupIn({ snapshot: { meta }, nodes, edges, strings }: Snapshot): Lookup {
  const [nodeSize, edgeSize] = [meta.node_fields.length, meta.edge_fields.length];
  const [idField, countField] = [meta.node_fields.indexOf('id'), meta.node_fields.indexOf('edge_count')];
  const firstEdges = new Float64Array(nodes.length / nodeSize + 1);
  for (let i = 1; i < firstEdges.length; i++) {
    firstEdges[i] = firstEdges[i - 1]! + nodes[(i - 1) * nodeSize + countField]! * edgeSize;
  }
  const follow = (node: number, type: string, name: string): number | undefined => {
    for (let edge = firstEdges[node / nodeSize]!; edge < firstEdges[node / nodeSize + 1]!; edge += edgeSize) {
      if (meta.edge_types[0][edges[edge]!] === type && strings[edges[edge + 1]!] === name) return edges[edge + 2];
    }
    return undefined;
  };
  return (fn, name) => {
    const found = post<{ heapSnapshotObjectId: string }>('HeapProfiler.getHeapObjectId', { objectId: idOf(fn) });
    const id = Number(found.heapSnapshotObjectId);
    let node = 0;
    while (node < nodes.length && nodes[node + idField] !== id) node += nodeSize;
    for (let scope = follow(node, 'internal', 'context'); scope; scope = follow(scope, 'internal', 'previous')) {
      const value = follow(scope, 'context', name);
      if (value !== undefined) return { scope: nodes[scope + idField]!, value: nodes[value + idField]! };
    }
    return undefined;
  };
}

function withSnapshot<T>(use: (lookup: Lookup) => T): T | undefined {
  if (getHeapStatistics().used_heap_size > MAX_HEAP_BYTES) return undefined;
  // The inspector's own snapshots are asynchronous from Node 22 on. This one uses the same ids.
  const stream = getHeapSnapshot({ exposeNumericValues: true });
  const chunks: Buffer[] = [];
  for (let chunk; (chunk = stream.read() as Buffer | null);) chunks.push(chunk);
  try {
    return use(lookupIn(JSON.parse(Buffer.concat(chunks).toString()) as Snapshot));
  } finally {
    stream.destroy();
    post('HeapProfiler.disable');
    releaseIds();
  }
}

export function thisFromHeap(arrow: object): { value: unknown } | undefined {
  return withSnapshot((lookup) => {
    const found = lookup(arrow, 'this');
    if (!found) return undefined;
    try {
      const params = { objectId: String(found.value), objectGroup: 'stagelet' };
      const { result } = post<{ result: Runtime.RemoteObject }>('HeapProfiler.getObjectByHeapObjectId', params);
      return { value: valuesOf([result])[0] };
    } catch {
      // Only objects can be fetched.
      return undefined;
    }
  });
}

const known = new WeakMap<object, Map<string, { snapshot: object; scope: number | undefined }>>();

/** A number for each function, equal for those that mean one variable by the name. */
export function scopeNumbers(functions: readonly object[], name: string): number[] | undefined {
  const recall = () => functions.map((fn) => known.get(fn)?.get(name));
  if (!recall().every((entry, _, [first]) => entry && entry.snapshot === first!.snapshot)) {
    const snapshot = {};
    const taken = withSnapshot((lookup) =>
      functions.map((fn) => {
        const entry = { snapshot, scope: lookup(fn, name)?.scope };
        return known.set(fn, new Map(known.get(fn)).set(name, entry));
      }),
    );
    if (!taken) return undefined;
  }
  const numbers = recall().map((entry) => entry!.scope);
  return numbers.includes(undefined) ? undefined : (numbers as number[]);
}
