import { shared, simulate } from 'stagelet/testing';

export const CALM = { executors: 1, slots: 1, speculation: false, seed: 0, order: [], faults: [] };

/** Lets a task wait for the program, or the program for a task. */
export function latch() {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  return shared({ open, opened });
}

/** The first event of this name that has these fields. */
export const when = (sc, name, fields = {}) =>
  new Promise((resolve) => sc.on(name, (event) => Object.keys(fields).every((key) => event[key] === fields[key]) && resolve(event)));

/** Calls back with the actor, each time that one whose id has this start is in this state after an event. */
export const whenever = (watch, idStart, state, callback) =>
  watch(({ type, actorRef, snapshot }) => type === '@xstate.snapshot' && actorRef.id.startsWith(idStart) && snapshot.matches(state) && callback(actorRef));

/** The same, but only the first time. */
export function once(watch, idStart, state, callback) {
  let calls = 0;
  whenever(watch, idStart, state, (actor) => calls++ === 0 && callback(actor));
}

/** What became of each stage attempt. It has no times and no ids, so it changes only when the engine's decisions do. */
function summarize(trace) {
  const of = (type) => trace.filter((line) => line.type === type);
  const names = new Map(of('executorAdded').map(({ executorId }, index) => [executorId, 'ABCDEFGH'[index]]));
  const starts = of('attemptStart');
  for (const { attemptId, stageId, stageAttemptId, partitionId, attemptNumber } of starts) {
    names.set(attemptId, `${stageId}.${stageAttemptId}.${partitionId}#${attemptNumber}`);
  }
  const named = (text) => text.replace(/(shuffle-\d+|rdd_\d+_\d+)[-.][\w.-]*\w/g, '$1').replace(/\bn\d+\b/g, (id) => names.get(id));
  const lines = of('note').map(({ text }) => named(text));
  for (const { stageId, stageAttemptId } of of('stageStart')) {
    const isOwn = (line) => line.stageId === stageId && line.stageAttemptId === stageAttemptId;
    lines.push(`stage ${stageId}, attempt ${stageAttemptId}: ${of('stageEnd').find(isOwn).outcome}`);
    for (const [partition, attempts] of [...groupBy(starts.filter(isOwn), 'partitionId')].sort(([a], [b]) => a - b)) {
      const outcomes = attempts.map(({ attemptId, executorId }) => `${of('attemptEnd').find((end) => end.attemptId === attemptId).outcome} on ${names.get(executorId)}`);
      lines.push(`  partition ${partition}: ${outcomes.length > 8 ? `${outcomes.length} attempts, the last ${outcomes.at(-1)}` : outcomes.join(', then ')}`);
    }
  }
  // Every block goes in the end, when the simulator drops all RDDs.
  for (const [blockId, updates] of [...groupBy(of('blockUpdated'), 'blockId')].sort()) {
    lines.push(`block ${blockId}: ${updates.slice(0, -1).map(({ stored, diskBytes }) => (!stored ? 'gone' : diskBytes ? 'on disk' : 'in memory')).join(', then ')}`);
  }
  return lines;
}

const groupBy = (lines, key) => lines.reduce((groups, line) => groups.set(line[key], [...(groups.get(line[key]) ?? []), line]), new Map());

/** Runs a scenario, and gives its result and the text of its golden file. Its program can `watch` every actor. */
export async function play({ about, schedule, options, program }, inspect) {
  const watchers = inspect ? [inspect] : [];
  const run = (sc) => program(sc, (watcher) => watchers.push(watcher));
  const all = { ...options, patience: 0, inspect: (event) => watchers.forEach((watcher) => watcher(event)) };
  const { result, trace } = await simulate({ ...CALM, ...schedule }, run, all);
  const comment = about.split('\n').map((line) => `# ${line.trim()}`);
  return { result, text: [...comment, `> ${JSON.stringify({ ...schedule, ...options })}`, ...summarize(trace), `result: ${JSON.stringify(result)}`, ''].join('\n') };
}
