// Events in any order, whether or not they make sense: about attempts that never were, repeated, early and late.
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { blockInfoMachine, loadingGateMachine, taskAttemptMachine, taskMachine } from '../../machines/index.ts';
import { drive, RUNS } from './support.js';

const statesIn = (state) => [state, ...Object.values(state.states).flatMap(statesIn)];
const pathOf = (value) => (typeof value === 'string' ? value : Object.entries(value).map(([key, inner]) => `${key}.${pathOf(inner)}`)[0]);

/** Every type of event that a machine knows, with those of `likely` four times as often, and these fields. */
const scriptsFor = (machine, likely, fields) =>
  fc.array(fc.record({ type: fc.constantFrom(...machine.events, ...likely, ...likely, ...likely), ...fields }), { maxLength: 60, size: 'max' });

/** The states in which an actor can rest, since no transition leaves them without a condition. */
const restingStatesOf = ({ root }) =>
  statesIn(root).filter(({ type, always }) => type !== 'compound' && !always?.some(({ guard }) => !guard)).map(({ path }) => path.join('.'));

const TIMERS = { launchMs: 1, timeoutMs: 2, graceMs: 3, interruptMs: 4, backOff: { firstMs: 5, maxMs: 6 } };

/** Keeps the books of a task from its instructions alone, and holds each instruction to them. */
class TaskBooks {
  /** By attempt: `held`, `started`, and whether it has been told to stop. */
  open = new Map();
  timers = new Set();
  verdicts = 0;

  note(instruction, event) {
    const { type, attemptId, timerId } = instruction;
    const attempt = this.open.get(attemptId);
    switch (type) {
      case 'startAttempt':
      case 'sendAhead':
        expect([attempt, this.verdicts]).toEqual([undefined, 0]);
        return this.open.set(attemptId, { phase: type === 'sendAhead' ? 'held' : 'started' });
      case 'beginAttempt':
        expect([attempt.phase, event.type, event.attemptId ?? attemptId]).toEqual(['held', 'attemptBegan', attemptId]);
        return (attempt.phase = 'started');
      case 'dropAttempt':
      case 'endAttempt':
        expect([attempt.phase, event.type]).toEqual(type === 'dropAttempt' ? ['held', 'attemptReturned'] : ['started', 'attemptEnded']);
        expect(event.attemptId).toBe(attemptId);
        return this.open.delete(attemptId);
      case 'withdrawAttempt':
      case 'killAttempt':
        expect(attempt.phase).toBe(type === 'killAttempt' ? 'started' : 'held');
        return expect(instruction.reason).toBe((attempt.reason ??= instruction.reason));
      case 'replaceExecutor':
        return expect([attempt, event.type]).toEqual([expect.anything(), 'overdue']);
      case 'claimCommit':
        return expect(attempt).toEqual({ phase: 'started' });
      case 'accept':
      case 'fail':
        return expect(++this.verdicts).toBe(1);
      case 'startTimer':
        return this.timers.add(timerId);
      case 'cancelTimer':
        return this.timers.delete(timerId);
    }
  }
}

test('T18: no event crashes a task, makes it lose an attempt, leaves a timer running, or keeps it from ending', () => {
  const scripts = scriptsFor(taskMachine, ['launch', 'launch', 'attemptEnded', 'attemptEnded', 'speculate', 'sendAhead', 'recall'], {
    attemptId: fc.constantFrom('a', 'a', 'b', 'c'),
    executorId: fc.constant('x'),
    reason: fc.constantFrom('one', 'two'),
    outcome: fc.constantFrom('succeeded', 'failed', 'failed', 'killed', 'lost', 'fetchFailed', 'commitDenied', 'commitDenied'),
    interrupt: fc.boolean(),
    mayHaveRun: fc.boolean(),
  });
  const seen = new Set();
  const property = fc.property(scripts, fc.boolean(), (script, hasTimers) => {
    const input = { kind: 'ResultTask', stageId: 0, partitionId: 0, barrier: false, maxFailures: 2, maxRetries: 6 };
    const [task, books] = [drive(taskMachine, { ...input, timers: hasTimers ? TIMERS : undefined }), new TaskBooks()];
    const send = (event) => {
      if (task.done) return;
      const instructions = task.send(event);
      for (const instruction of instructions) books.note(instruction, event);
      const { held, attempts } = task.context;
      expect([held ?? [], attempts].flat().map(({ attemptId }) => attemptId).sort()).toEqual([...books.open.keys()].sort());
      if (event.type === 'askCommit') expect(instructions).toHaveLength(1);
      if (!hasTimers) expect(books.timers.size).toBe(0);
      seen.add(pathOf(task.state));
    };
    for (const event of script) send(event.type === 'attemptBegan' && event.interrupt ? { type: event.type } : event);
    send({ type: 'cancel', reason: 'enough' });
    for (const [attemptId, { phase, reason }] of [...books.open]) {
      expect(reason).toBeDefined();
      send(phase === 'held' ? { type: 'attemptReturned', attemptId } : { type: 'attemptEnded', attemptId, outcome: 'killed' });
    }
    expect([task.actor.getSnapshot().output?.verdict, books.open.size, books.timers.size]).toEqual([task.state, 0, 0]);
  });
  fc.assert(property, { ...RUNS, numRuns: 600 });
  expect([...seen].sort()).toEqual(restingStatesOf(taskMachine).sort());
});

test('T18: no event crashes an attempt, answers a request twice, or leaves a lock or a gate in its hands', () => {
  const scripts = scriptsFor(taskAttemptMachine, ['launch', 'ready', 'lock', 'enterGate', 'addCallback', 'addCallback'], {
    requestId: fc.constantFrom('p', 'q', 'r'),
    mode: fc.constantFrom('read', 'create', 'write'),
    callback: fc.constantFrom('failure', 'completion'),
    stored: fc.boolean(),
  });
  const seen = new Set();
  const property = fc.property(scripts, (script) => {
    const attempt = drive(taskAttemptMachine, { attemptId: 'a' });
    const [lock, gate] = [drive(blockInfoMachine, { blockId: 'b', level: '' }), drive(loadingGateMachine, { blockId: 'b' })];
    // Another attempt is ahead at both, so requests have to wait until it ends.
    const other = drive(taskAttemptMachine, { attemptId: 'other' });
    other.send({ type: 'launch' }, { type: 'ready' }, { type: 'enterGate', requestId: 'g', actor: gate.actor });
    other.send({ type: 'lock', requestId: 'l', actor: lock.actor, mode: 'create' }, { type: 'downgrade', requestId: 'l', size: 1 });
    const [asked, ran] = [new Map(), []];
    const send = (event) => {
      if (attempt.done) return;
      if (['lock', 'enterGate', 'wait'].includes(event.type)) asked.set(event.requestId, (asked.get(event.requestId) ?? 0) + 1);
      for (const { type, requestId, callbackId } of attempt.send(event)) {
        if (type !== 'resume' && type !== 'abort') ran.push(`${type} ${callbackId}`);
        if (type === 'resume') expect(asked.set(requestId, asked.get(requestId) - 1).get(requestId)).toBeGreaterThanOrEqual(0);
      }
      seen.add(pathOf(attempt.state));
    };
    for (const [callbackId, { callback, ...event }] of script.entries()) {
      // An attempt has to believe a lock or a gate which says that it has dropped a request, so that is not faked.
      const { kind: claimed } = attempt.context.claims.find(({ requestId, held }) => requestId === event.requestId && !held) ?? {};
      if (event.type === { lock: 'lockDenied', gate: 'loaded' }[claimed]) continue;
      const [kind, actor] = [event.type === 'wait' ? 'memory' : callback, event.type === 'lock' ? lock.actor : gate.actor];
      send({ ...event, kind, actor, callbackId, reason: 'enough', access: 'read', size: 1 });
    }
    for (let round = 0; round <= script.length; round++)
      for (const type of ['launch', 'ready', 'bodyReturned', 'callbackReturned', 'cleanedUp']) send({ type });
    expect(attempt.actor.getSnapshot().output?.outcome).toBe(attempt.state);
    expect(ran).toEqual([...new Set(ran)]);
    const { readers, writer, queue } = lock.context;
    expect([readers, writer ?? [], queue, gate.context.loader, gate.context.waiters].flat().map(({ owner }) => owner)).toEqual(['other', 'other']);
  });
  fc.assert(property, { ...RUNS, numRuns: 600 });
  expect([...seen].sort()).toEqual(restingStatesOf(taskAttemptMachine).sort());
});
