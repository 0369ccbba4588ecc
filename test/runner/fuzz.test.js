// Random tasks, loads, kills, aborts and evictions on a fake clock. RUNS=5000 runs more of them.
import * as fc from 'fast-check';
import { createTaskRunner } from 'stagelet/machines';
import { expect, onTestFinished, test, vi } from 'vitest';
import { aborted, never, sleep, watch } from './support.js';

const BLOCKS = ['a', 'b', 'c'];
const MAX_FAILURES = 2;

const blockId = fc.constantFrom(...BLOCKS);
/** Milliseconds, and then turns of the microtask queue, which is where the actors race. */
const delay = fc.record({ ms: fc.nat(3), turns: fc.nat(25) });
const ending = fc.constantFrom('return', 'return', 'return', 'throw', 'heed', 'hang');
const load = fc.record({ blockId, delay, ending, needs: fc.option(blockId, { freq: 2 }) });
const step = fc.record({ delay, loads: fc.array(load, { maxLength: 2 }), evicts: fc.option(blockId, { freq: 2 }) });
const attempt = fc.record({ steps: fc.array(step, { maxLength: 2 }), ending, callbacks: fc.array(ending, { maxLength: 2 }) });
const task = fc.record({ delay, attempts: fc.array(attempt, { minLength: 1, maxLength: 3 }) });
const blow = fc.record({ delay, kind: fc.constantFrom('kill', 'kill', 'abort', 'speculate', 'evict', 'evict'), task: fc.nat(3), blockId });
const program = fc.record({ tasks: fc.array(task, { minLength: 1, maxLength: 4 }), blows: fc.array(blow, { maxLength: 6 }) });

async function wait({ ms, turns }) {
  if (ms > 0) await sleep(ms);
  for (let turn = 0; turn < turns; turn++) await undefined;
}

async function end(how, signal) {
  if (how === 'throw') throw new Error('planned');
  if (how === 'heed') await (signal.throwIfAborted(), aborted(signal));
  if (how === 'hang') await never();
}

/** Runs a program, keeps its own record of what was loaded, read and evicted, and checks the runner against that. */
async function check({ tasks, blows }, reached) {
  const [actors, faults, attempts, evictions] = [[], [], [], []];
  const demand = (holds, fault) => void (holds || faults.push(fault));
  const inspect = ({ type, actorRef }) => type === '@xstate.actor' && actors.push(actorRef);
  const runner = createTaskRunner({ maxFailures: MAX_FAILURES, taskTimeout: 50, killGrace: 5, inspect });
  /** How often each block has been evicted, and the loads of it that have begun. */
  const blocks = Object.fromEntries(BLOCKS.map((id) => [id, { generation: 0, loads: [] }]));

  async function read(run, { blockId, delay, ending, needs }) {
    const block = blocks[blockId];
    const [askedAt, isFirst] = [block.generation, !run.asked.has(blockId)];
    run.asked.add(blockId);
    const value = await run.attempt.getOrCompute(blockId, async () => {
      const made = { blockId, run, generation: block.generation, isRunning: true };
      demand(!block.loads.some((other) => other.isRunning && other.run.isLive), 'two loads at once');
      demand(!block.loads.some((other) => other.wasRead && other.generation === made.generation), 'a stored block was loaded again');
      block.loads.push(made);
      try {
        await wait(delay);
        if (needs) await read(run, { blockId: needs, delay, ending: 'return', needs: BLOCKS[BLOCKS.indexOf(needs) + 1] });
        await end(ending, run.attempt.signal);
        return Object.assign(made, { wasKilled: run.attempt.signal.aborted });
      } finally {
        made.isRunning = false;
      }
    });
    demand(value.blockId === blockId && !value.wasKilled, 'a wrong value');
    demand(!isFirst || value.generation >= askedAt, 'a value from before an eviction');
    value.wasRead = true;
    if (value.run === run) return;
    run.shared.add(value);
    reached.add('shared');
  }

  const bodyOf = (plan, index) => async (attempt) => {
    const { steps, ending, callbacks } = plan.attempts[attempt.attemptNumber] ?? { steps: [], ending: 'return', callbacks: [] };
    const run = { attempt, index, isLive: true, asked: new Set(), shared: new Set(), owed: callbacks.map((_, at) => at) };
    attempts.push(run);
    attempt.onCompletion(() => (demand(run.isLive && run.owed.length === 0, 'a callback was skipped or repeated'), (run.isLive = false)));
    callbacks.forEach((how, at) => attempt.onCompletion(() => (demand(run.owed.pop() === at, 'callbacks out of order'), end(how, attempt.signal))));
    for (const { delay, loads, evicts } of steps) {
      await wait(delay);
      await Promise.all(loads.map((planned) => read(run, planned)));
      if (!evicts) continue;
      blocks[evicts].generation++;
      attempt.evict(evicts);
    }
    await end(ending, attempt.signal);
    return run;
  };

  async function evict(blockId) {
    const generation = ++blocks[blockId].generation;
    await runner.evict(blockId);
    const isOld = (value) => value.blockId === blockId && value.generation < generation;
    demand(!attempts.some((run) => run.isLive && [...run.shared].some(isOld)), 'an eviction did not wait for a reader');
  }

  const started = tasks.map((plan, index) => {
    const handle = { controller: new AbortController() };
    const run = () => (handle.task = runner.run(bodyOf(plan, index), { signal: handle.controller.signal })).result;
    const checkEnded = () => demand(!attempts.some((run) => run.index === index && run.isLive), 'a result came before a callback');
    return Object.assign(handle, { result: watch(wait(plan.delay).then(run).finally(checkEnded)) });
  });
  for (const { delay, kind, task, blockId } of blows) {
    const target = started[task % started.length];
    const act = {
      kill: () => target.task?.kill(),
      abort: () => target.controller.abort(),
      speculate: () => target.task?.actor.getSnapshot().status === 'active' && target.task.actor.send({ type: 'speculate' }),
      evict: () => evictions.push(watch(evict(blockId))),
    };
    void wait(delay).then(act[kind]);
  }
  await vi.runAllTimersAsync();
  evictions.push(...BLOCKS.map((id) => watch(evict(id))));
  await vi.runAllTimersAsync();

  expect(faults).toEqual([]);
  expect(evictions.filter(({ status }) => status !== 'resolved')).toEqual([]);
  expect(actors.filter((actor) => actor.getSnapshot().status !== 'done').map(({ id }) => id)).toEqual([]);
  started.forEach(({ result: { status, value, error }, controller, task }, index) => {
    reached.add(error?.name ?? status);
    if (status === 'resolved') return expect([value.index, value.attempt.signal.aborted]).toEqual([index, false]);
    if (error?.name === 'AbortError') return expect(controller.signal.aborted).toBe(true);
    expect(error?.message).toMatch(/^The task failed \d times. Its last error: (planned|The load of a block needs|.* it timed out)/);
    expect(task.actor.getSnapshot().context.failures).toBeGreaterThanOrEqual(MAX_FAILURES);
    if (error.message.includes('needs')) reached.add('circle');
  });
}

test('N1-N8: whatever happens, every task settles, no value is wrong, and every actor ends', { timeout: 600_000 }, async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const reached = new Set();
  await fc.assert(fc.asyncProperty(program, (planned) => check(planned, reached)), { seed: 1, numRuns: Number(process.env.RUNS ?? 300) });
  expect([...reached].sort()).toEqual(['AbortError', 'TaskFailedError', 'circle', 'resolved', 'shared']);
});
