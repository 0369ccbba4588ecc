import { Graph, type GraphLabel, layout } from '@dagrejs/dagre';
import type { VNode } from 'preact';

export interface Size {
  readonly width: number;
  readonly height: number;
}

export interface Point {
  readonly x: number;
  readonly y: number;
}

/** `x` and `y` are its top left corner. */
export type Placed<T> = T & Point;

export interface Layout<Node, Edge> extends Size {
  readonly nodes: Placed<Node>[];
  /** An edge's size and place are those of its label. */
  readonly edges: (Placed<Edge> & { readonly path: string })[];
}

/** Straight through the ends, and curved about the points between them. */
function pathThrough([first, ...rest]: readonly Point[]): string {
  const curves = rest.slice(0, -1).map(({ x, y }, place) => {
    const next = rest[place + 1]!;
    return `Q${x} ${y} ${(x + next.x) / 2} ${(y + next.y) / 2}`;
  });
  const [second, last] = [rest[0]!, rest.at(-1)!];
  return `M${first!.x} ${first!.y}L${(first!.x + second.x) / 2} ${(first!.y + second.y) / 2}${curves.join('')}L${last.x} ${last.y}`;
}

/** Lays a directed graph out in ranks. */
export function layOut<Node extends Size & { id: string }, Edge extends Size & { from: string; to: string }>(
  nodes: readonly Node[],
  edges: readonly Edge[],
  options: GraphLabel,
): Layout<Node, Edge> {
  const graph = new Graph().setGraph({ ...options });
  for (const { id, width, height } of nodes) graph.setNode(id, { width, height });
  for (const { from, to, width, height } of edges) graph.setEdge(from, to, { width, height, labelpos: 'c' });
  layout(graph);
  const place = <T extends Size>(item: T, { x = 0, y = 0 }: Partial<Point>): Placed<T> => ({
    ...item,
    x: x - item.width / 2,
    y: y - item.height / 2,
  });
  const { width, height } = graph.graph() as Size;
  return {
    width,
    height,
    nodes: nodes.map((node) => place(node, graph.node(node.id) as Point)),
    edges: edges.map((edge) => {
      const routed = graph.edge(edge.from, edge.to) as Point & { points: Point[] };
      return { ...place(edge, routed), path: pathThrough(routed.points) };
    }),
  };
}

/** What the class `arrow` ends a path with. */
export function Arrowheads(): VNode {
  return (
    <defs>
      {['head', 'lit-head'].map((id) => (
        <marker
          id={id}
          viewBox="0 0 8 8"
          refX="8"
          refY="4"
          markerWidth="8"
          markerHeight="8"
          markerUnits="userSpaceOnUse"
          orient="auto"
        >
          <path d="M0 0L8 4L0 8z" />
        </marker>
      ))}
    </defs>
  );
}
