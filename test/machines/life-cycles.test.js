// The executor, the stage attempt and the commit right: every sequence of a few events, held to the rules.
import { expect, test } from 'vitest';
import { commitRightMachine, executorMachine, stageAttemptMachine } from '../../machines/index.ts';
import { drive } from './support.js';

/** Calls `check` after each event of each sequence, with the events so far, all instructions so far, and the snapshot. */
function everySequence(machine, input, events, length, check, before = []) {
  for (const event of events) {
    const [actor, script] = [drive(machine, input), [...before, event]];
    const instructions = actor.send(...script);
    check(script, instructions, actor.actor.getSnapshot());
    if (!actor.done && length > 1) everySequence(machine, input, events, length - 1, check, script);
  }
}

const ofType = (list, ...types) => list.filter(({ type }) => types.includes(type));

test('E4: an executor takes work only between being ready and being told to go, and is blamed only if it went by itself', () => {
  const events = [
    ...['ready', 'leave', 'retire'].map((type) => ({ type })),
    ...['one', 'two'].map((reason) => ({ type: 'remove', reason })),
    ...[true, false].map((isBlameless) => ({ type: 'exited', reason: 'exited', isBlameless })),
  ];
  const check = (script, instructions, snapshot) => {
    const [[removal], [exit]] = [ofType(script, 'remove'), ofType(script, 'exited')];
    const untilRemoval = (removal ? script.slice(0, script.indexOf(removal)) : script).map(({ type }) => type);
    const [wasReady, hasLeft] = [untilRemoval.includes('ready'), untilRemoval.includes('leave')];
    const hasRetired = wasReady && hasLeft && untilRemoval.lastIndexOf('retire') > Math.max(untilRemoval.indexOf('ready'), untilRemoval.indexOf('leave'));
    const isOver = Boolean(removal ?? exit);
    const tags = { starting: !wasReady && !isOver, ready: wasReady && !isOver, removing: removal && !exit };
    Object.assign(tags, { draining: tags.ready && hasLeft && !hasRetired, hasPlace: !exit && (removal || !hasLeft) });
    expect([...snapshot.tags].sort()).toEqual(Object.keys(tags).filter((tag) => tags[tag]).sort());
    const counts = ['announce', 'dispose', 'kill', 'cancelTimer'].map((type) => ofType(instructions, type).length);
    expect(counts).toEqual([wasReady, hasRetired, Boolean(removal), !tags.starting].map(Number));
    expect(ofType(instructions, 'startTimer')).toMatchObject([{ delayMs: 9, event: { type: 'remove', reason: 'was not ready after 9 ms' } }]);
    const ending = !wasReady ? 'failedToStart' : removal || exit?.isBlameless ? 'lost' : 'crashed';
    expect(snapshot.output).toEqual(exit && { ending, reason: (removal ?? exit).reason });
  };
  everySequence(executorMachine, { startTimeoutMs: 9 }, events, 4, check, [{ type: 'start' }]);
});

test.each([true, false])('S10-S12, S15: a stage attempt ends once, and tells its tasks once (takes late results: %s)', (takesLateResults) => {
  const events = [{ type: 'end', outcome: 'succeeded' }, { type: 'cancel', reason: 'why', outcome: 'failed' }, { type: 'drained' }];
  everySequence(stageAttemptMachine, { takesLateResults }, events, 4, (script, instructions, snapshot) => {
    const [[first], [cancel]] = [ofType(script, 'end', 'cancel'), ofType(script, 'cancel')];
    const isDone = first !== undefined && script.at(-1).type === 'drained';
    const tags = { active: !first, takesResults: !cancel && (!first || takesLateResults), takesFailures: !cancel };
    expect([...snapshot.tags].sort()).toEqual(Object.keys(tags).filter((tag) => tags[tag] && !isDone).sort());
    expect(ofType(instructions, 'announceEnd')).toEqual(first ? [{ type: 'announceEnd', outcome: first.outcome }] : []);
    expect(ofType(instructions, 'supersedeTasks', 'cancelTasks')).toEqual(
      [first?.type === 'end' && { type: 'supersedeTasks' }, cancel && { type: 'cancelTasks', reason: 'why' }].filter(Boolean),
    );
    expect(snapshot.output).toEqual(isDone ? { outcome: first.outcome } : undefined);
  });
});

test('S20, S21: the commit right goes to the first to ask, and only the end of that attempt ends it', () => {
  const events = ['a', 'b'].flatMap((attemptId) => [
    { type: 'claim', attemptId },
    ...['succeeded', 'killed'].map((outcome) => ({ type: 'attemptEnded', attemptId, outcome })),
  ]);
  everySequence(commitRightMachine, undefined, events, 4, (script, instructions, snapshot) => {
    const claims = ofType(script, 'claim');
    expect(instructions).toEqual(claims.map(({ attemptId }, index) => ({ type: index === 0 ? 'grant' : 'deny', attemptId })));
    const { type, attemptId, outcome } = script.at(-1);
    const hasHolderEnded = type === 'attemptEnded' && attemptId === claims[0]?.attemptId;
    expect(snapshot.output).toEqual(hasHolderEnded ? { committedBy: outcome === 'succeeded' ? attemptId : null } : undefined);
  });
});

test('an executor cancels the timer that it started, and handles late news while it is removed', () => {
  const executor = drive(executorMachine, { startTimeoutMs: 9 });
  const timers = ofType(executor.send({ type: 'start' }, { type: 'remove', reason: 'one' }), 'startTimer', 'cancelTimer');
  expect(timers.map(({ timerId }) => timerId)).toEqual(['start', 'start']);
  expect(['ready', 'leave', 'remove'].map((type) => executor.actor.getSnapshot().can({ type }))).toEqual([true, true, true]);
});

test('a new commit right has no holder', () => {
  expect(drive(commitRightMachine).context).toEqual({ holder: null });
});
