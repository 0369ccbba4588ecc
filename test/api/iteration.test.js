import { once } from 'node:events';
import { BarrierTaskContext, TaskContext } from 'stagelet';
import { expect, test } from 'vitest';
import { rejection } from '../support/index.js';
import { eventsDuring, onEveryBackend, upTo } from './support.js';

async function drain(iterable, records = []) {
  for await (const record of iterable) records.push(record);
  return records;
}

/** Only the record 0 ever gets through. */
const stuck = (x) => (x === 0 ? x : once(TaskContext.get().signal, 'abort'));

onEveryBackend(
  (suite) => {
    test('the limit on result size applies to each partition, not to the whole', async () => {
      const rdd = suite.sc.range(0, 12, 1, 12).map((x) => Buffer.alloc(30_000, x));
      expect((await rejection(rdd.collect())).message).toMatch(/maxResultSize/);
      expect((await drain(rdd)).map((bytes) => bytes[0])).toEqual(upTo(12));
    });

    test('while the body runs, only a few partitions are computed, and no slot or lock is held', async () => {
      const rdd = suite.sc.range(0, 20, 1, 20).cache();
      const jobs = await eventsDuring(suite.sc, 'jobStart', async () => {
        for await (const record of rdd.toLocalIterator({ group: 'loop' })) {
          expect([record, await rdd.count()]).toEqual([0, 20]);
          await rdd.unpersist();
          break;
        }
      });
      expect(jobs.filter(({ group }) => group === 'loop')).toHaveLength(3);
    });

    test('break cancels the partitions under way', async () => {
      const ends = await eventsDuring(suite.sc, 'jobEnd', async (events) => {
        for await (const _ of suite.sc.range(0, 9, 1, 9).mapAsync(stuck)) break;
        await expect.poll(() => events.at(-1)?.outcome).toBe('cancelled');
        expect(await suite.sc.range(0, 4).count()).toBe(4);
      });
      expect(ends.filter(({ name, outcome }) => name.startsWith('toLocalIterator') && outcome === 'succeeded')).toHaveLength(1);
    });

    test('return() does not wait for a partition that is under way', async () => {
      const iterator = suite.sc.range(1, 2, 1, 1).mapAsync(stuck).toLocalIterator();
      const pending = rejection(iterator.next());
      expect(await iterator.return()).toEqual({ done: true, value: undefined });
      expect((await pending).name).toBe('AbortError');
    });

    test('a signal ends the loop, even in the middle of a partition', async () => {
      const controller = new AbortController();
      const iterator = suite.sc.range(0, 10, 1, 1).toLocalIterator({ signal: controller.signal });
      await iterator.next();
      controller.abort();
      expect((await rejection(iterator.next())).name).toBe('AbortError');
    });

    test('a failure comes after the partitions before it, and none of its own records do', async () => {
      const records = [];
      const rdd = suite.sc.range(0, 12, 1, 4).map((x) => (x === 7 ? JSON.parse('{') : x));
      const error = await rejection(drain(rdd, records));
      expect([error.name, error.cause.name, records]).toEqual(['JobFailedError', 'SyntaxError', upTo(6)]);
    });

    test('a shuffle runs once for the whole loop', async () => {
      const attempts = await eventsDuring(suite.sc, 'attemptStart', async () => {
        expect(await drain(suite.sc.range(0, 30, 1, 3).repartition(6))).toHaveLength(30);
      });
      expect(attempts).toHaveLength(9);
    });

    test('the tasks of a barrier stage still run together', async () => {
      const rdd = suite.sc.range(0, 2, 1, 2).barrier().mapPartitionsWithIndex((index) => BarrierTaskContext.get().allGather(index));
      expect(await drain(rdd)).toEqual([0, 1, 0, 1]);
    });
  },
  { maxResultSize: '100KB' },
);
