import { perExecutor, TaskContext } from 'stagelet';
import { describe, expect, test } from 'vitest';
import { start } from '../support/index.js';
import { each, endings, PATIENTLY, sharedContext } from './support.js';

const COUNT = 400;
const ALL = [...Array(COUNT).keys()];

const wasSentAhead = (sc, starts) => starts.slice(-50).some(({ taskId }) => sc.story(taskId).some(({ state }) => state === 'queued'));

describe.each([
  ['process', 1],
  ['thread', 2],
  ['inline', 2],
])('short tasks on the %s backend, with %i slots', (backend, slots) => {
  const use = sharedContext({ backend, slots });

  test('T1, T17, C5: they are sent ahead, yet each runs once, in a slot, with one start and one end', async () => {
    const { sc, events } = use();
    const [load, runs] = [perExecutor(() => ({ running: 0 })), sc.accumulator(0, { countFailedValues: true })];
    const seen = await each(sc, COUNT)
      .mapAsync(async () => {
        runs.add(1);
        const running = ++load.get().running;
        await new Promise(setImmediate);
        load.get().running--;
        return running;
      })
      .collect();
    expect(wasSentAhead(sc, events.attemptStart)).toBe(true);
    expect(Math.max(...seen)).toBeLessThanOrEqual(slots);
    expect([runs.value, events.attemptStart.length]).toEqual([COUNT, COUNT]);
    expect(endings(events)).toEqual(ALL.map(() => 'succeeded'));
    expect(events.attemptEnd.filter(({ durationMs, metrics }) => durationMs < metrics.runTimeMs)).toEqual([]);
  });

  test('S15: another job gets its turn among them, and cancelling stops those that are held', async () => {
    const { sc, events } = use();
    const controller = new AbortController();
    const many = each(sc, 50_000).count({ signal: controller.signal });
    await expect.poll(() => wasSentAhead(sc, events.attemptStart), PATIENTLY).toBe(true);
    expect(await each(sc, 3).count()).toBe(3);
    controller.abort();
    await expect(many).rejects.toMatchObject({ name: 'AbortError' });
    expect(await each(sc, 2 * slots).barrier().mapPartitions((records) => records).count()).toBe(2 * slots);
    expect([events.attemptEnd.length, events.executorLost]).toEqual([events.attemptStart.length, []]);
  });
});

describe('among short tasks', () => {
  const use = sharedContext();

  test('T4, T17, C5, A3: one that crashes its executor is the only one to be charged', async () => {
    const { sc, events } = use();
    const counted = sc.accumulator(0);
    const crashing = each(sc, COUNT).map((x) => {
      counted.add(1);
      if (x === 200 && TaskContext.get().attemptNumber === 0) process.kill(process.pid, 'SIGKILL');
      return x;
    });
    expect([await crashing.collect(), counted.value]).toEqual([ALL, COUNT]);
    const troubled = events.attemptEnd.filter(({ outcome }) => outcome !== 'succeeded');
    expect(troubled).toMatchObject([{ partitionId: 200, outcome: 'lost', charged: true }]);
    expect(events.attemptStart.filter(({ attemptNumber }) => attemptNumber > 0)).toMatchObject([{ partitionId: 200 }]);
  });

  test('T1, T17, A3: one that blocks its executor keeps no other task waiting, and none runs twice', async () => {
    const { sc, events, board } = use();
    sc.on('attemptEnd', () => events.attemptEnd.length === COUNT - 1 && board.raise('the rest are done'));
    await each(sc, COUNT).forEach((x) => {
      board.note(x);
      while (x === 200 && !board.has('the rest are done'));
    });
    await each(sc, 4).count();
    expect(board.notes().sort((a, b) => a - b)).toEqual(ALL);
    expect([events.attemptStart.length, events.executorLost]).toEqual([COUNT + 4, []]);
    expect(events.attemptStart.filter(({ attemptNumber }) => attemptNumber > 0)).toEqual([]);
  });

  test('an executor that holds them is not replaced for being busy between two', async () => {
    const { sc, events } = start({ backend: 'process', executors: 1, killGrace: 1 });
    const block = () => void Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1500);
    expect(await each(sc, COUNT).map((x) => (x === 200 && setImmediate(block), x)).collect()).toEqual(ALL);
    expect(events.executorLost).toEqual([]);
  });

  test('T3: one that always throws fails the job at its fourth attempt', async () => {
    const { sc } = use();
    const failing = each(sc, COUNT).map((x) => (x === 200 ? null.field : x));
    await expect(failing.count()).rejects.toThrow(/after 4 attempts/);
  });
});
