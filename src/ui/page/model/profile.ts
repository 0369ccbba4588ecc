import { functionKeyOf, mergeCalls } from '../../call-tree.ts';
import type { Activity, LineOf, LoggedCall } from '../../log.ts';

/** All that was sampled for a stage. */
export type StageProfile = Pick<LineOf<'profile'>, 'root' | 'sharedMs'>;

export function addToProfile(earlier: StageProfile | undefined, later: StageProfile): StageProfile {
  if (!earlier) return later;
  return { root: mergeCalls([earlier.root, later.root]), sharedMs: earlier.sharedMs + later.sharedMs };
}

/** One of the user's functions, or one activity of the engine, with the time that went to it. */
export interface Cost {
  readonly key: string;
  readonly activity: Activity;
  /** Present for a function. */
  readonly call?: LoggedCall;
  /** With the packages and built-ins that it calls, but without the other costs. */
  ownMs: number;
  /** With the user's other functions that it calls. */
  totalMs: number;
}

/** Which cost a call's time goes to, if not to its caller's. */
function activityOf({ activity, file }: LoggedCall, caller: Activity | undefined): Activity | undefined {
  // A package that has wrapped one of Node's functions, as loaders do, is not charged for the engine beneath it.
  if (activity === undefined) return caller === 'package' && file.startsWith('stagelet:') ? 'engine' : undefined;
  return activity === 'package' && caller !== 'engine' ? undefined : activity;
}

/** The costs, largest first. Their own times add up to the profile's. */
export function costsOf(root: LoggedCall): Cost[] {
  const costs = new Map<string, Cost>();
  function costOf(call: LoggedCall, activity: Activity): Cost {
    const isFunction = activity === 'user' || activity === 'package';
    const key = isFunction ? functionKeyOf(call) : activity;
    if (!costs.has(key)) costs.set(key, { key, activity, call: isFunction ? call : undefined, ownMs: 0, totalMs: 0 });
    return costs.get(key)!;
  }
  function visit(call: LoggedCall, callers: readonly Cost[]): void {
    const activity = activityOf(call, callers.at(-1)?.activity);
    const stack = activity ? [...callers, costOf(call, activity)] : callers;
    const owner = stack.at(-1)!;
    owner.ownMs += call.selfMs;
    for (const cost of owner.call ? new Set(stack.filter((each) => each.call)) : [owner]) cost.totalMs += call.selfMs;
    for (const child of call.children) visit(child, stack);
  }
  visit(root, []);
  return [...costs.values()].filter(({ totalMs }) => totalMs > 0).sort((a, b) => b.ownMs - a.ownMs);
}

const MAX_SAMPLES = 200_000;

/** The tree as a V8 `.cpuprofile`, whose samples are spaced evenly and grouped by caller. */
export function cpuProfileOf(root: LoggedCall): object {
  const totalOf = ({ selfMs, children }: LoggedCall): number =>
    children.reduce((sum, child) => sum + totalOf(child), selfMs);
  const intervalUs = Math.max(100, Math.ceil((1000 * totalOf(root)) / MAX_SAMPLES));
  const nodes: object[] = [];
  const samples: number[] = [];
  let elapsedUs = 0;
  function add({ name, file, line, column, selfMs, children }: LoggedCall): number {
    const id = nodes.length + 1;
    elapsedUs += 1000 * selfMs;
    const hitCount = Math.round(elapsedUs / intervalUs) - samples.length;
    for (let hit = 0; hit < hitCount; hit++) samples.push(id);
    const callFrame = { functionName: name, scriptId: '0', url: file, lineNumber: line - 1, columnNumber: column - 1 };
    const node = { id, callFrame, hitCount, children: [] as number[] };
    nodes.push(node);
    node.children = children.map(add);
    return id;
  }
  add(root);
  return {
    nodes,
    startTime: 0,
    endTime: samples.length * intervalUs,
    samples,
    timeDeltas: samples.map(() => intervalUs),
  };
}
