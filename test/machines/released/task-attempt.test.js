import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { taskAttemptMachine } from '../../../machines/index.ts';
import { drive, pick, RUNS } from '../support.js';

const newAttempt = () => drive(taskAttemptMachine, { attemptId: 'a' });
const named = (...types) => types.map((type) => ({ type }));
const kill = (reason) => ({ type: 'kill', reason });

/** The rules A1 to A26, as far as they are decisions. */
class Model {
  phase = 'created';
  marks = new Set();
  errors = [];
  failure = [];
  completion = [];
  waits = [];
  killReason = null;

  /** What the runtime and the running code can do now. */
  get possible() {
    const userCode = ['addCallback', 'addCallback', 'addCallback', 'addCallback', 'wait', 'wait', 'waitEnded'];
    const faults = ['fetchFailed', 'commitDenied'];
    return {
      created: ['launch'],
      settingUp: ['ready'],
      body: [...userCode, ...userCode, ...faults, 'bodyReturned', 'bodyReturned', 'bodyThrew'],
      callback: [...userCode.slice(3), 'callbackReturned', 'callbackReturned', 'callbackThrew', 'bodyThrew'],
      cleaning: ['cleanedUp', 'bodyReturned', 'callbackThrew'],
    }[this.phase];
  }

  get outcome() {
    const applies = { killed: this.killReason, fetchFailed: this.marks.has('fetchFailed') };
    Object.assign(applies, {
      commitDenied: this.marks.has('commitDenied'),
      failed: this.errors.length,
      succeeded: true,
    });
    return Object.keys(applies).find((outcome) => applies[outcome]);
  }

  step({ type, serial, kind }) {
    const abort = () => ({ type: 'abort', reason: this.killReason });
    switch (type) {
      case 'kill':
        this.killReason ??= `reason ${serial}`;
        return this.phase === 'created' || this.phase === 'settingUp' ? [] : [abort(), ...this.endWaits()];
      case 'launch':
        return this.enter('settingUp', { type: 'setUp' });
      case 'ready':
        return this.killReason
          ? this.enter('cleaning', abort(), { type: 'cleanUp' })
          : this.enter('body', { type: 'runBody' });
      case 'addCallback':
        return this[kind].push(serial) && [];
      case 'wait':
        return this.waits.push(serial) && (this.killReason ? this.endWaits() : []);
      case 'waitEnded':
        return this.waits.splice(0, 1).map((requestId) => ({ type: 'resume', requestId, answer: 'done' }));
      case 'fetchFailed':
      case 'commitDenied':
        return this.marks.add(type) && [];
      case 'cleanedUp':
        return this.enter('done');
      default:
        // Marking it completed or failed again does nothing.
        if (!type.startsWith(this.phase)) return [];
        if (type.endsWith('Threw')) this.errors.push(serial);
        return this.next();
    }
  }

  next() {
    const callbackId = (this.errors.length > 0 ? this.failure.pop() : undefined) ?? this.completion.pop();
    if (callbackId !== undefined) return this.enter('callback', { type: 'runCallback', callbackId });
    return this.enter('cleaning', ...this.endWaits(), { type: 'cleanUp' });
  }

  endWaits() {
    return this.waits
      .splice(0)
      .reverse()
      .map((requestId) => ({ type: 'resume', requestId, answer: 'refused' }));
  }

  enter(phase, ...instructions) {
    this.phase = phase;
    return instructions;
  }
}

test('A1, A10-A15, A19-A21, A23, A25, A26: any life gives the instructions and the outcome that the rules give', () => {
  const step = fc.record({ choice: fc.nat(999), kind: fc.constantFrom('failure', 'completion') });
  const kills = fc.array(fc.nat(30), { maxLength: 2 });
  const outcomes = new Set();
  const property = fc.property(fc.array(step, { maxLength: 60, size: 'max' }), kills, (steps, kills) => {
    const [attempt, model] = [newAttempt(), new Model()];
    for (const [serial, { choice, kind }] of steps.entries()) {
      const type = kills.includes(serial) ? 'kill' : pick(model.possible, choice);
      const requestId = type === 'waitEnded' ? model.waits[0] : serial;
      const fields = { reason: `reason ${serial}`, error: serial, callbackId: serial, requestId, subject: '' };
      const instructions = attempt.send({ type, ...fields, kind: type === 'wait' ? 'memory' : kind });
      expect(instructions).toEqual(model.step({ type, serial, kind }));
      const { errors, killReason } = attempt.context;
      expect([errors, killReason, attempt.done && attempt.state]).toEqual([
        model.errors,
        model.killReason,
        model.phase === 'done' && model.outcome,
      ]);
      if (attempt.done) return void outcomes.add(attempt.state);
    }
  });
  fc.assert(property, { ...RUNS, numRuns: 600 });
  expect([...outcomes].sort()).toEqual(['commitDenied', 'failed', 'fetchFailed', 'killed', 'succeeded']);
});

describe('an attempt', () => {
  const LIFE = [
    ...named('launch', 'ready'),
    { type: 'addCallback', kind: 'completion', callbackId: 0 },
    ...named('bodyReturned', 'callbackReturned', 'cleanedUp'),
  ];

  test('A1: it sets up, runs the body, runs callbacks and cleans up', () => {
    const attempt = newAttempt();
    expect(attempt.send(...LIFE).map(({ type }) => type)).toEqual(['setUp', 'runBody', 'runCallback', 'cleanUp']);
    expect(attempt.state).toBe('succeeded');
  });

  test.each([
    ['before its launch', 0, ['setUp', 'abort', 'cleanUp']],
    ['while it sets up', 1, ['setUp', 'abort', 'cleanUp']],
    ['in its body', 3, ['setUp', 'runBody', 'abort', 'runCallback', 'cleanUp']],
    ['in a callback', 4, ['setUp', 'runBody', 'runCallback', 'abort', 'cleanUp']],
    ['while it cleans up', 5, ['setUp', 'runBody', 'runCallback', 'cleanUp', 'abort']],
  ])('A2, A20, A21, A25: killed %s, it aborts its signal once there is one, and ends as killed', (_, at, expected) => {
    const attempt = newAttempt();
    expect(attempt.send(...LIFE.toSpliced(at, 0, kill('enough'))).map(({ type }) => type)).toEqual(expected);
    expect([attempt.state, attempt.context.killReason]).toEqual(['killed', 'enough']);
  });

  test.each([
    ['expires', named('hold', 'expire')],
    ['is killed', [{ type: 'hold' }, kill('enough')]],
    ['was killed before it came', [kill('enough'), { type: 'hold' }]],
  ])('A21: a held one that %s is returned, and nothing of it runs', (_, events) => {
    const attempt = newAttempt();
    expect([attempt.send(...events), attempt.state]).toEqual([[], 'returned']);
  });

  test('A25: of the outcomes that apply, the first in the order of the rule is its outcome', () => {
    const causes = [kill('enough'), ...named('fetchFailed', 'commitDenied', 'bodyThrew')];
    const outcomes = [0, 1, 2, 3, 4].map((from) => {
      const attempt = newAttempt();
      attempt.send(...named('launch', 'ready'), ...causes.slice(from), ...named('bodyReturned', 'cleanedUp'));
      return attempt.state;
    });
    expect(outcomes).toEqual(['killed', 'fetchFailed', 'commitDenied', 'failed', 'succeeded']);
  });
});
