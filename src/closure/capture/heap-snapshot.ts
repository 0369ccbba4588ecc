import type { Runtime } from 'node:inspector';
import { getHeapSnapshot, getHeapStatistics } from 'node:v8';
import { idOf, post, releaseIds, valuesOf } from './inspector.ts';

// A heap snapshot gives the `this` of an arrow function, and tells whether two scopes are one, for the few functions that
// `evaluateInside` declines. It takes time and memory in proportion to the heap, so it is the last resort.

const MAX_HEAP_MB = 256;

export const SNAPSHOT_COST = `That takes time and memory in proportion to the heap, and is refused above ${MAX_HEAP_MB} MB.`;

interface Header {
  meta: { node_fields: string[]; edge_fields: string[]; edge_types: [string[]] };
  node_count: number;
  edge_count: number;
}

interface Snapshot {
  meta: Header['meta'];
  nodes: Float64Array;
  edges: Float64Array;
  strings: string[];
}

/** Reads V8's JSON in sections, since the whole of it can be longer than a string may be. */
function parseSnapshot(json: Buffer): Snapshot {
  const startOf = (section: string): number => json.indexOf(`\n"${section}":`) + section.length + 4;
  const header = json.toString('utf8', 0, json.lastIndexOf(',', startOf('nodes')));
  const { snapshot } = JSON.parse(`${header}}`) as { snapshot: Header };
  const { meta } = snapshot;
  return {
    meta,
    nodes: parseIntegers(json, startOf('nodes'), snapshot.node_count * meta.node_fields.length),
    edges: parseIntegers(json, startOf('edges'), snapshot.edge_count * meta.edge_fields.length),
    strings: JSON.parse(json.toString('utf8', startOf('strings'), json.lastIndexOf('}'))) as string[],
  };
}

const [COMMA, ZERO, CLOSE] = Buffer.from(',0]') as unknown as [number, number, number];

function parseIntegers(json: Buffer, bracketAt: number, count: number): Float64Array {
  const integers = new Float64Array(count);
  for (let at = bracketAt + 1, index = 0; json[at] !== CLOSE; at++) {
    if (json[at] === COMMA) index++;
    else if (json[at]! >= ZERO) integers[index] = integers[index]! * 10 + json[at]! - ZERO;
  }
  return integers;
}

/** Gives the heap ids of the scope in which a function finds a name, and of the value there. */
type Lookup = (fn: object, name: string) => { scope: number; value: number } | undefined;

function lookupIn({ meta, nodes, edges, strings }: Snapshot): Lookup {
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
  if (getHeapStatistics().used_heap_size > MAX_HEAP_MB * 2 ** 20) return undefined;
  // The inspector's own snapshots are asynchronous from Node 22 on. This one uses the same ids.
  const stream = getHeapSnapshot({ exposeNumericValues: true });
  const chunks: Buffer[] = [];
  for (let chunk; (chunk = stream.read() as Buffer | null);) chunks.push(chunk);
  try {
    return use(lookupIn(parseSnapshot(Buffer.concat(chunks))));
  } catch (error) {
    // The snapshot is larger than a buffer or a string can be. The caller refuses the function, and gives a remedy.
    if (error instanceof RangeError || (error as { code?: string }).code === 'ERR_STRING_TOO_LONG') return undefined;
    throw error;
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

/** A number for each function, equal for those that mean one variable by the name. */
export function scopesFromHeap(functions: readonly object[], name: string): number[] | undefined {
  const numbers = withSnapshot((lookup) => functions.map((fn) => lookup(fn, name)?.scope));
  return numbers?.every((number) => number !== undefined) ? numbers : undefined;
}
