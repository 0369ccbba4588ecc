import { readFileSync } from 'node:fs';
import type { Profiler as V8, Runtime } from 'node:inspector';
import { basename, dirname, sep } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { CallNode } from '../ports/index.ts';
import { executorEntry } from './executor-entry.ts';

export interface Sample {
  readonly nodeId: number;
  readonly time: number;
  /** The time since the sample before, all of which it stands for. */
  readonly durationMs: number;
}

export function* samplesOf({ samples = [], timeDeltas = [] }: V8.Profile, startedAt: number): Generator<Sample> {
  let time = startedAt;
  for (const [index, nodeId] of samples.entries()) {
    const durationMs = timeDeltas[index]! / 1000;
    time += durationMs;
    // The time before the first sample is that in which V8 got ready.
    if (index > 0 && durationMs > 0) yield { nodeId, time, durationMs };
  }
}

/** The calls in which some of a recording's samples fell. */
export function callTreeOf({ nodes }: V8.Profile, samples: readonly Sample[]): CallNode {
  const byId = new Map(nodes.map((node) => [node.id, node]));
  const times = new Map<number, number>();
  for (const { nodeId, durationMs } of samples) times.set(nodeId, (times.get(nodeId) ?? 0) + durationMs);

  const treeAt = ({ id, callFrame, children: childIds = [] }: V8.ProfileNode): CallNode[] => {
    const children = childIds.flatMap((childId) => treeAt(byId.get(childId)!));
    const selfMs = times.get(id) ?? 0;
    if (selfMs === 0 && children.length === 0) return [];
    return [{ name: callFrame.functionName, ...placeOf(callFrame), selfMs, children }];
  };
  return treeAt(nodes[0]!)[0]!;
}

/** A function of stagelet's own is placed in its source file, since the file that runs is a bundle of many. */
function placeOf({ url, lineNumber, columnNumber }: Runtime.CallFrame): Pick<CallNode, 'file' | 'line' | 'column'> {
  const sources = sourcesIn(url);
  if (sources.length === 0) return { file: url, line: lineNumber + 1, column: columnNumber + 1 };
  // The code that runs when a bundle is loaded begins above all of its sources.
  const path = sources.findLast(({ line }) => line <= lineNumber)?.path ?? basename(url);
  return { file: `stagelet:${path}`, line: 0, column: 0 };
}

const sourcesByUrl = new Map<string, { path: string; line: number }[]>();

/** Where each source file begins in one of stagelet's bundles. The build marks that with a `#region` comment. */
function sourcesIn(url: string): { path: string; line: number }[] {
  if (!sourcesByUrl.has(url)) {
    const file = url.startsWith('file:') ? fileURLToPath(url) : url;
    const lines = file.startsWith(dirname(executorEntry()) + sep) ? readFileSync(file, 'utf8').split('\n') : [];
    const sources = lines.flatMap((text, line) => {
      const path = /^\/\/#region (.*)/.exec(text)?.[1];
      return path === undefined ? [] : [{ path, line }];
    });
    sourcesByUrl.set(url, sources);
  }
  return sourcesByUrl.get(url)!;
}
