import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { taskMachine } from '../../../machines/index.ts';
import { drive, pick, RUNS } from '../support.js';

const INPUT = { kind: 'ResultTask', stageId: 0, partitionId: 0, barrier: false, maxFailures: 4, maxRetries: 8 };
const newTask = (input) => drive(taskMachine, { ...INPUT, ...input });
const launch = (attemptId) => ({ type: 'launch', attemptId, executorId: `on-${attemptId}` });
const ended = (attemptId, outcome, more) => ({ type: 'attemptEnded', attemptId, outcome, ...more });
const kill = (attemptId, reason = 'asked') => ({ type: 'kill', attemptId, reason, interrupt: false });
const timeout = (attemptId) => ({ type: 'timeout', attemptId, reason: 'slow' });
const SPECULATE = { type: 'speculate' };
const types = (instructions) => instructions.map(({ type }) => type);

/** The rules T1 to T9, with A19, A24, A39, S8 and S11 as they bear on one task. */
class Model {
  /** By attempt: how it was first killed, if it was. */
  running = new Map();
  launches = 0;
  charged = 0;
  uncharged = 0;
  wantsSlot = true;
  alone = false;
  stale = false;
  verdict;

  constructor(input) {
    this.input = input;
  }

  launch({ attemptId, executorId }) {
    if (!this.wantsSlot) return [];
    this.wantsSlot = false;
    this.running.set(attemptId, undefined);
    return [{ type: 'startAttempt', attemptId, executorId, attemptNumber: this.launches++ }];
  }

  speculate() {
    const isOneHealthy = this.running.size === 1 && ![...this.running.values()][0];
    if (!isOneHealthy || this.wantsSlot || this.stale || this.input.barrier) return [];
    this.wantsSlot = true;
    return [{ type: 'enqueue' }];
  }

  kill({ type, attemptId, reason, interrupt = false }) {
    if (!this.running.has(attemptId)) return [];
    const first = this.running.get(attemptId) ?? { type, reason };
    this.running.set(attemptId, first);
    return [{ type: 'killAttempt', attemptId, ...(first.reason && { reason: first.reason }), interrupt }];
  }

  timeout(event) {
    return this.kill(event);
  }

  overdue({ attemptId }) {
    return this.running.has(attemptId) ? [{ type: 'replaceExecutor', executorId: `on-${attemptId}` }] : [];
  }

  supersede() {
    [this.stale, this.wantsSlot] = [true, false];
    return this.running.size === 0 ? this.decide('abandoned') : [];
  }

  cancel({ reason }) {
    return this.decide('abandoned', reason);
  }

  attemptEnded({ attemptId, outcome, fatal, crashed }) {
    if (!this.running.has(attemptId)) return [];
    const killed = this.running.get(attemptId);
    this.running.delete(attemptId);
    if (killed && outcome === 'lost') [outcome, crashed] = ['killed', undefined];
    const charged = outcome === 'failed' || crashed === 'alone' || (outcome === 'killed' && killed?.type === 'timeout');
    if (crashed) this.alone = true;
    if (charged) this.charged++;
    else this.uncharged++;
    const end = { type: 'endAttempt', attemptId, outcome, charged };
    return [end, ...(this.verdict ? [] : this.judge(attemptId, outcome, fatal))];
  }

  judge(attemptId, outcome, fatal) {
    const fail = (why) => [{ type: 'fail', attemptId, why }, ...this.decide('failed')];
    if (outcome === 'succeeded') return [{ type: 'accept', attemptId }, ...this.decide('succeeded')];
    if (fatal) return fail('fatal');
    if (this.stale) return this.supersede();
    if (this.input.barrier || outcome === 'fetchFailed')
      return [{ type: 'failStageAttempt', attemptId }, ...this.supersede()];
    if (this.charged === this.input.maxFailures) return fail('tooManyFailures');
    if (this.uncharged === this.input.maxRetries) return fail('tooManyRetries');
    this.wantsSlot = this.running.size === 0;
    return this.wantsSlot ? [{ type: 'enqueue' }] : [];
  }

  decide(verdict, reason) {
    if (this.verdict) return [];
    [this.verdict, this.wantsSlot] = [verdict, false];
    const healthy = [...this.running].filter(([, killed]) => !killed);
    return healthy.flatMap(([attemptId]) => this.kill({ type: 'kill', attemptId, reason }));
  }
}

test('T1-T9: any sequence of events gives the instructions and the verdict that the rules give', () => {
  const ending = fc.constantFrom(
    ...['succeeded', 'failed', 'failed', 'killed', 'killed', 'lost', 'fetchFailed', 'commitDenied'].map((outcome) => ({
      outcome,
    })),
    { outcome: 'failed', fatal: true },
    { outcome: 'lost', crashed: 'alone' },
    { outcome: 'lost', crashed: 'shared' },
  );
  const weighted = (weight, type, fields = fc.constant({})) => ({
    weight,
    arbitrary: fields.map((more) => ({ type, ...more })),
  });
  const reason = fc.constantFrom('one', 'two');
  const event = fc.oneof(
    weighted(12, 'launch'),
    weighted(10, 'attemptEnded', ending),
    weighted(8, 'speculate'),
    weighted(3, 'kill', fc.record({ reason, interrupt: fc.boolean() })),
    weighted(4, 'timeout', fc.record({ reason })),
    weighted(2, 'overdue'),
    weighted(1, 'supersede'),
    weighted(1, 'cancel', fc.record({ reason })),
  );
  const input = fc.record({
    barrier: fc.constantFrom(false, false, false, true),
    maxFailures: fc.integer({ min: 1, max: 4 }),
    maxRetries: fc.integer({ min: 1, max: 4 }),
  });
  const verdicts = new Set();
  const steps = fc.array(fc.tuple(event, fc.nat(99)), { maxLength: 50, size: 'max' });
  const property = fc.property(input, steps, (input, steps) => {
    const [task, model, ids] = [newTask(input), new Model(input), ['stranger']];
    for (const [index, [fields, choice]] of steps.entries()) {
      const event =
        fields.type === 'launch' ? launch(`a${index}`) : { ...fields, attemptId: pick(ids.slice(-2), choice) };
      if (event.type === 'launch' && model.wantsSlot) ids.push(event.attemptId);
      expect(task.send(event)).toMatchObject(model[event.type](event));
      const isOver = model.verdict !== undefined && model.running.size === 0;
      expect([task.actor.getSnapshot().hasTag('wantsSlot'), task.context.alone, task.done && task.state]).toEqual([
        model.wantsSlot,
        model.alone,
        isOver && model.verdict,
      ]);
      if (isOver) return void verdicts.add(model.verdict);
    }
  });
  fc.assert(property, { ...RUNS, numRuns: 1000 });
  expect([...verdicts].sort()).toEqual(['abandoned', 'failed', 'succeeded']);
});

describe('a task that is sent ahead', () => {
  const AHEAD = { type: 'sendAhead', attemptId: 'a', executorId: 'on-a' };
  const [BEGAN, RECALL] = [{ type: 'attemptBegan' }, { type: 'recall' }];
  const returned = (mayHaveRun) => ({ type: 'attemptReturned', attemptId: 'a', mayHaveRun });

  test('T1: once it has begun, its attempt is like any other', () => {
    const task = newTask();
    expect(types(task.send(AHEAD, BEGAN, ended('a', 'failed')))).toEqual(['sendAhead', 'beginAttempt', 'endAttempt', 'enqueue']);
    expect(task.send(launch('b'))).toMatchObject([{ attemptNumber: 1 }]);
  });

  test.each([
    ['given back', [returned(false)], 0],
    ['lost with its worker', [returned(true)], 1],
    ['taken back', [RECALL], 0],
    ['taken back and then given back', [RECALL, returned(false)], 0],
  ])('A3, T5: %s, it counts towards no limit, and uses up a number only if it may have run', (_, events, attemptNumber) => {
    const task = newTask();
    expect(types(task.send(AHEAD, ...events))).not.toContain('endAttempt');
    expect(task.send(launch('b'))).toMatchObject([{ type: 'startAttempt', attemptNumber }]);
    expect(task.context).toMatchObject({ failures: 0, retries: 0 });
  });

  test.each([RECALL, kill('a'), { type: 'supersede' }, { type: 'cancel', reason: 'enough' }])(
    'A21, A24: $type withdraws it, and kills it if it began meanwhile',
    (event) => {
      const task = newTask();
      expect(task.send(AHEAD, event)[1]).toMatchObject({ type: 'withdrawAttempt', attemptId: 'a' });
      expect(task.done).toBe(false);
      expect(types(task.send(BEGAN))).toEqual(['beginAttempt', 'killAttempt']);
    },
  );

  test('T2: decided elsewhere, it ends only when the held attempt is accounted for', () => {
    const task = newTask();
    expect(types(task.send(AHEAD, RECALL, launch('b'), ended('b', 'succeeded'))).at(-1)).toBe('accept');
    expect(task.state).toBe('draining');
    task.send(returned(false));
    expect(task.state).toBe('succeeded');
  });
});

describe('a task', () => {
  test('T2: the first success decides it, its other attempt is killed, and a second result is dropped', () => {
    const task = newTask();
    task.send(launch('a'), SPECULATE, launch('b'));
    expect(task.send(ended('b', 'succeeded'))).toMatchObject([
      { type: 'endAttempt' },
      { type: 'accept', attemptId: 'b' },
      { type: 'killAttempt', attemptId: 'a', reason: 'another attempt succeeded' },
    ]);
    expect(types(task.send(ended('a', 'succeeded')))).toEqual(['endAttempt']);
    expect(task.state).toBe('succeeded');
  });

  test('T3: it fails at its fourth charged failure, whatever came between them', () => {
    const task = newTask();
    for (const id of 'abc') task.send(launch(id), ended(id, 'failed'), launch(id + id), ended(id + id, 'lost'));
    expect(task.state).toBe('pending');
    expect(task.send(launch('d'), ended('d', 'failed')).at(-1)).toEqual({
      type: 'fail',
      attemptId: 'd',
      why: 'tooManyFailures',
    });
  });

  test.each([
    ['T4: an error', true, [ended('a', 'failed')]],
    ['T4: a timeout', true, [timeout('a'), ended('a', 'killed')]],
    ['T4: a timeout that cost the executor', true, [timeout('a'), kill('a'), ended('a', 'lost')]],
    ['T4: a crash while alone', true, [ended('a', 'lost', { crashed: 'alone' })]],
    ['T4: a crash in company', false, [ended('a', 'lost', { crashed: 'shared' })]],
    ['T5: a kill', false, [kill('a'), ended('a', 'killed')]],
    ['T5: a kill and then a timeout', false, [kill('a'), timeout('a'), ended('a', 'killed')]],
    ['T5: a denied commit', false, [ended('a', 'commitDenied')]],
    ['T5: a loss that was no crash of its own', false, [ended('a', 'lost')]],
  ])('%s (charged: %s) is followed by another attempt', (_, charged, events) => {
    expect(
      newTask()
        .send(launch('a'), ...events)
        .slice(-2),
    ).toMatchObject([{ charged }, { type: 'enqueue' }]);
  });

  test('T5: a fetch failure is not charged, and leaves the partition to another stage attempt', () => {
    const task = newTask();
    expect(task.send(launch('a'), ended('a', 'fetchFailed')).slice(1)).toMatchObject([
      { charged: false },
      { type: 'failStageAttempt' },
    ]);
    expect(task.state).toBe('abandoned');
  });

  test('T9: it gets one copy, and none in a barrier stage or a superseded stage attempt', () => {
    expect(types(newTask().send(launch('a'), SPECULATE, SPECULATE, launch('b'), SPECULATE, launch('c')))).toEqual([
      'startAttempt',
      'enqueue',
      'startAttempt',
    ]);
    expect(types(newTask({ barrier: true }).send(launch('a'), SPECULATE))).toEqual(['startAttempt']);
    expect(types(newTask().send(launch('a'), { type: 'supersede' }, SPECULATE))).toEqual(['startAttempt']);
  });
});
