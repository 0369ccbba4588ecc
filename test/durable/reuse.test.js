import { existsSync, renameSync, rmSync, truncateSync, utimesSync, writeFileSync } from 'node:fs';
import { basename } from 'node:path';
import { gzipSync } from 'node:zlib';
import { perExecutor } from 'stagelet';
import { describe, expect, test, vi } from 'vitest';
import { BACKENDS, rejection, start } from '../support/index.js';
import { flipByte, lines, sorted, upTo, workplace } from './support.js';

const DAYS = { 'in/b.jsonl': lines(upTo(300, 100)), 'in/c.jsonl': lines(upTo(400, 300)), 'in/d.jsonl.gz': gzipSync(lines(upTo(450, 400))) };

describe('a rerun', () => {
  test.each(BACKENDS)('D1: on the %s backend reads what is stored, class instances included', async (backend) => {
    class Price {
      constructor(cents) {
        this.cents = cents;
      }
      get euros() {
        return this.cents / 100;
      }
    }
    const { run, note } = workplace({}, { backend });
    const program = (sc) => sc.range(0, 50).map((x) => new Price(note(x))).durable('prices').map((price) => price.euros).collect();
    const [first, second] = [await run(program), await run(program)];
    expect(first).toMatchObject({ result: upTo(50).map((x) => x / 100), event: { name: 'prices', reused: 0, reason: 'nothing was stored yet' } });
    expect(sorted(first.calls)).toEqual(upTo(50));
    expect(second).toMatchObject({ result: first.result, calls: [], event: { unit: 'partition', total: 2, reused: 2, reason: undefined } });
  });

  test('D1: runs no stage above a join, a sort or zipWithIndex, and keeps the partitioner', async () => {
    const { run, note } = workplace();
    const program = async (sc) => {
      const pairs = sc.range(0, 40, 1, 3).map((x) => [note(x) % 10, x]);
      const kept = pairs.join(pairs.reduceByKey((a, b) => a + b)).values().sortBy(([x]) => -x).zipWithIndex().keyBy(([, at]) => at).sortByKey().durable('joined');
      return [await kept.values().collect(), (await kept.getPartitioner()).bounds];
    };
    const [first, second] = [await run(program), await run(program)];
    expect(first.result[0]).toEqual(upTo(40).map((at) => [[39 - at, 60 + 4 * ((39 - at) % 10)], at]));
    expect(second).toMatchObject({ result: first.result, calls: [], stages: ['result'] });
  });

  test('D1: computes only what an action needs, and two jobs at once compute it once', async () => {
    const { run, note } = workplace();
    const build = (sc) => sc.range(0, 40, 1, 4).mapAsync(async (x) => note(x)).durable('lazy');
    const first = await run((sc) => sc.runJob(build(sc), (_, records) => records.toArray(), { partitions: [1] }));
    expect(sorted(first.calls)).toEqual(upTo(20, 10));
    const second = await run((sc, rdd = build(sc)) => Promise.all([rdd.count(), rdd.sum()]));
    expect([second.result, sorted(second.calls)]).toEqual([[40, 780], [...upTo(10), ...upTo(40, 20)]]);
  });

  test('D1: later steps may change the records, and may checkpoint or cache them', async () => {
    const { run, note } = workplace();
    const program = async (sc) => {
      const kept = sc.range(0, 6).map((x) => ({ n: note(x) })).durable('kept');
      const changed = await kept.map((record) => (record.n += 100)).collect();
      await kept.cache().checkpoint().count();
      return [changed, await kept.map(({ n }) => n).collect()];
    };
    expect((await run(program)).result).toEqual([upTo(106, 100), upTo(6)]);
    expect(await run(program)).toMatchObject({ result: [upTo(106, 100), upTo(6)], calls: [] });
  });
});

describe('input files', () => {
  test('D2: a new file alone is computed, wherever it sorts and however the files would now be cut', async () => {
    const { run, note, at } = workplace(DAYS);
    const program = (sc) => sc.jsonLines(at('in')).mapAsync(async (x) => note(x)).flatMap((x) => (x % 2 ? [x, -x] : [])).durable('days').collect();
    const expected = (start) => upTo(450, start).flatMap((x) => (x % 2 ? [x, -x] : []));
    expect((await run(program)).result).toEqual(expected(100));
    writeFileSync(at('in/a.jsonl'), lines(upTo(100)));
    const second = await run(program, { executors: 5 });
    expect([second.result, sorted(second.calls)]).toEqual([expected(0), upTo(100)]);
    expect(second.event).toMatchObject({ unit: 'file', total: 4, reused: 3, reason: 'its input or its partitioning changed' });
  });

  test('D2: a changed file is computed again, and a removed one gives nothing', async () => {
    const { run, note, at } = workplace(DAYS);
    const program = (sc) => sc.jsonLines(at('in')).map(note).durable('days').collect();
    await run(program);
    rmSync(at('in/b.jsonl'));
    writeFileSync(at('in/c.jsonl'), lines(upTo(600, 500)));
    utimesSync(at('in/c.jsonl'), 1, 1);
    const { result, calls } = await run(program);
    expect([result, sorted(calls)]).toEqual([[...upTo(600, 500), ...upTo(450, 400)], upTo(600, 500)]);
  });

  test('D2: below a shuffle, any new file changes every partition, while a durable RDD above it keeps the old files', async () => {
    const { run, note, at } = workplace(DAYS);
    const program = async (sc) => {
      const parsed = sc.jsonLines(at('in')).map(note).durable('parsed').map((x) => -note(-x)).durable('again');
      return (await parsed.keyBy((x) => x % 2).reduceByKey((a, b) => a + b, 2).durable('sums').values().sum());
    };
    await run(program);
    writeFileSync(at('in/a.jsonl'), lines([7]));
    const { result, calls, events } = await run(program);
    expect([result, calls]).toEqual([7 + (350 * 549) / 2, [7, -7]]);
    expect(events.map(({ name, reused, total }) => [name, reused, total])).toEqual([['parsed', 3, 4], ['again', 3, 4], ['sums', 0, 2]]);
  });

  test('D2: input may move together with the stored work, unless the records can hold its path', async () => {
    const { run, at } = workplace({ 'old/in/a.txt': 'a\n' });
    const program = (home) => run(async (sc) => [
      await sc.textFile(at(`${home}/in`)).durable('lines').collect(),
      await sc.wholeTextFiles(at(`${home}/in`)).keys().durable('paths').collect(),
    ], { checkpointDir: at(`${home}/state`) });
    await program('old');
    renameSync(at('old'), at('new'));
    const { result, events } = await program('new');
    expect([result, events.map(({ reused }) => reused)]).toEqual([[['a'], [at('new/in/a.txt')]], [1, 0]]);
  });

  test('D2: input that moves with the stored work gets the columns of its new folders', async () => {
    const { run, at } = workplace({ 'day=1/in/a.jsonl': lines([{ n: 1 }]) });
    const program = (home) => run((sc) => sc.jsonLines(at(`${home}/in`), { hivePartitioning: true }).durable('days').collect(), { checkpointDir: at(`${home}/state`) });
    await program('day=1');
    renameSync(at('day=1'), at('day=2'));
    expect((await program('day=2')).result).toEqual([{ n: 1, day: '2' }]);
  });

  test('D2, D8: small files are stored together, and reused one by one', async () => {
    const { run, note, at, stored } = workplace(Object.fromEntries(upTo(600).map((n) => [`in/${n + 1000}.jsonl`, lines([n])])));
    const program = (sc) => sc.jsonLines(at('in'), 1).filter((n) => n % 100 === 0).map(note).durable('small').collect();
    const hundreds = upTo(6).map((n) => 100 * n);
    await run(program);
    expect(stored('.pack').length + stored('.segment').length).toBeLessThan(30);
    rmSync(at('in/1100.jsonl'));
    writeFileSync(at('in/1200.jsonl'), lines([-200]));
    const expected = [0, -200, ...hundreds.slice(3)];
    expect(await run(program)).toMatchObject({ result: expected, calls: [-200], event: { reused: 598, total: 599 } });
    for (const position of [-1, 30]) {
      for (const pack of stored('.pack')) flipByte(pack, position);
      expect((await run(program)).result).toEqual(expected);
    }
    expect(await run(program)).toMatchObject({ result: expected, calls: [], event: { reused: 599 } });
  });

  test('D2: mapAsync keeps its concurrency across files of one record', async () => {
    const { run, at } = workplace(Object.fromEntries(upTo(30).map((n) => [`in/${n + 10}.txt`, `${n}`])));
    const program = (sc) => {
      const calls = { running: 0 };
      const call = async ([, text]) => {
        const others = calls.running++;
        await new Promise((resolve) => setTimeout(resolve, 100));
        calls.running--;
        return [Number(text), others];
      };
      return sc.wholeTextFiles(at('in'), 1).mapAsync(call, { concurrency: 10 }).durable('small').collect();
    };
    const first = await run(program);
    expect(first.result.map(([n]) => n)).toEqual(upTo(30));
    expect(Math.max(...first.result.map(([, others]) => others))).toBeGreaterThan(2);
    expect(await run(program)).toMatchObject({ result: first.result, event: { reused: 30 } });
  });

  test('D2: an error names the file and the line of its record', async () => {
    const { run, at } = workplace(DAYS);
    const program = (sc) => sc.jsonLines(at('in')).mapAsync(async (x) => (x === 377 ? x.no.such : x)).durable('days').count();
    expect(await rejection(run(program, { maxFailures: 2 }))).toMatchObject({ file: at('in/c.jsonl'), line: 78 });
  });
});

describe('code and captured values', () => {
  test('D3, D6: a change is named, and the results of the old code are still there when it comes back', async () => {
    const { run, note } = workplace();
    const program = (rate, table, step) => (sc) => {
      const shared = sc.broadcast(table);
      const convert = (x) => note(x) * rate + shared.value.fee;
      return sc.range(1, 3).map((x) => convert(x)).map(step).durable('prices').collect();
    };
    const [same, negated] = [(x) => x, (x) => -x];
    const outcomes = [];
    for (const settings of [[2, { fee: 0 }, same], [3, { fee: 0 }, same], [3, { fee: 1 }, same], [3, { fee: 1 }, negated], [2, { fee: 0 }, same]]) {
      const { result, calls, event } = await run(program(...settings));
      outcomes.push([result, calls.length, event.reason]);
    }
    expect(outcomes).toEqual([
      [[2, 4], 2, 'nothing was stored yet'],
      [[3, 6], 2, '`rate` changed'],
      [[4, 7], 2, '`shared` changed'],
      [[-4, -7], 2, 'the code of the function passed to map() changed'],
      [[2, 4], 0, undefined],
    ]);
  });

  test('D3: large values, the methods of classes, data given to parallelize and the options of a reader all count', async () => {
    const { run, at } = workplace({ 'a.csv': 'x;y\n1;2\n' });
    const results = async (...programs) => {
      const all = [];
      for (const program of programs) all.push((await run((sc) => program(sc).durable('any').collect())).result);
      return all;
    };
    const withTable = (last) => (sc, table = [...upTo(50_000), last]) => sc.range(0, 1).map(() => table.at(-1));
    expect(await results(withTable('a'), withTable('b'))).toEqual([['a'], ['b']]);
    const withRule = (rule) => (sc) => sc.range(0, 1).map(() => rule.apply());
    const rules = [new (class Rule { apply() { return 1; } })(), new (class Rule { apply() { return 2; } })()];
    expect(await results(...rules.map(withRule))).toEqual([[1], [2]]);
    expect(await results((sc) => sc.parallelize([1, 2]), (sc) => sc.parallelize([1, 3]))).toEqual([[1, 2], [1, 3]]);
    const withDelimiter = (delimiter) => (sc) => sc.csvFile(at('a.csv'), { delimiter });
    expect(await results(withDelimiter(';'), withDelimiter('|'))).toEqual([[{ x: '1', y: '2' }], [{ 'x;y': '1;2' }]]);
  });

  test('D3: what a checkpoint has cut off is never taken to be the same', async () => {
    const { run } = workplace();
    const program = (offset, mark) => async (sc) => {
      const cut = sc.range(0, 2).map((x) => x + offset)[mark]();
      await cut.count();
      return cut.durable('cut').collect();
    };
    for (const mark of ['checkpoint', 'localCheckpoint'])
      expect([(await run(program(0, mark))).result, (await run(program(5, mark))).result]).toEqual([[0, 1], [5, 6]]);
  });

  test('D3, D9: ids and concurrency do not count, and accumulators count only what is computed', async () => {
    const { run } = workplace();
    const program = (concurrency) => async (sc) => {
      const [seen, client, shared] = [sc.accumulator(0), perExecutor(() => ({ factor: 2 })), sc.broadcast([1])];
      const call = (x) => (seen.add(1), x * client.get().factor + shared.value[0]);
      const kept = sc.range(0, 10).mapAsync(call, { concurrency }).durable('ids');
      return [await kept.sum(), await kept.sum(), seen.value];
    };
    expect([(await run(program(2))).result, (await run(program(16))).result]).toEqual([[100, 100, 10], [100, 100, 0]]);
  });

  test('D4: a version stands in for the code, but not for the input', async () => {
    const { run } = workplace();
    const program = (end, version, change) => (sc) => change(sc.range(0, end)).durable('pinned', { version }).collect();
    const [plusOne, twoSteps] = [(rdd) => rdd.map((x) => x + 1), (rdd) => rdd.map((x) => x + 50).filter(() => true)];
    await run(program(4, '1', plusOne));
    expect((await run(program(4, '1', twoSteps))).result).toEqual([1, 2, 3, 4]);
    expect(await run(program(4, '2', twoSteps))).toMatchObject({ result: [50, 51, 52, 53], event: { reason: "the option 'version' changed" } });
    expect((await run(program(2, '1', plusOne))).result).toEqual([1, 2]);
  });
});

describe('progress inside a partition', () => {
  test('D5: a retried task carries on, and so does the next program', async () => {
    const { run, note, at, takeCalls } = workplace({ broken: '' });
    const broken = at('broken');
    const program = (sc) => {
      const call = async (x) => (note(x) === 900 && existsSync(broken) ? Promise.reject(new Error('429')) : x);
      return sc.range(0, 1000, 1, 1).filter((x) => x % 3 === 0).mapAsync(call, { concurrency: 2 }).flatMap((x) => [x, x].values()).durable('calls').collect();
    };
    await rejection(run(program));
    const timesOf = (calls, x) => calls.filter((each) => each === x).length;
    const failed = takeCalls();
    expect([timesOf(failed, 900), timesOf(failed, 0), timesOf(failed, 840)]).toEqual([4, 1, 1]);
    rmSync(broken);
    const { result, calls, event } = await run(program);
    expect(result).toEqual(upTo(1000).flatMap((x) => (x % 3 ? [] : [x, x])));
    expect(Math.min(...calls)).toBeGreaterThan(840);
    expect(event).toMatchObject({ reused: 0, resumed: 1, reason: 'an earlier run did not finish' });
  });

  test('D3, D5: records that mapAsync skips keep their places, and other retries keep the work', async () => {
    const { run, note } = workplace({}, { maxFailures: 1 });
    const build = (sc, retries) =>
      sc.range(0, 300, 1, 1).mapAsync(async (x) => (note(x) % 4 ? x.no.such : x), { onError: 'skip', retries, retryDelayMs: 1 }).durable('some');
    await run((sc) => build(sc, 0).take(50));
    const { result, calls } = await run((sc) => build(sc, 1).collect());
    expect(result).toEqual(upTo(75).map((n) => 4 * n));
    expect(Math.min(...calls)).toBeGreaterThan(100);
  });

  test('D5: all that a burst of calls gave is stored while the rate limit holds up the rest', async () => {
    const { run, stored } = workplace();
    await run(async (sc) => {
      const rdd = sc.range(0, 100, 1, 1).mapAsync((x) => x, { rateLimit: { limit: 20, intervalMs: 3_600_000 } }).durable('burst');
      rdd.count().catch(() => {});
      await vi.waitFor(() => expect(stored('.segment').join()).toMatch(/\.20\.\w+\.segment/), { timeout: 20_000 });
    });
  });

  test("D5: a join is not carried on from a count of its groups, since a hot key's may come in pieces", async () => {
    const { run, at, note, takeCalls } = workplace({ broken: '' }, { executors: 1, maxFailures: 1, memory: '16MB' });
    const broken = at('broken');
    const { result, calls } = await run(async (sc) => {
      const sides = [sc.range(0, 3000, 1, 1).map((n) => [n < 2000 ? 0 : n, `${n}`.padEnd(n < 2000 ? 4000 : 1)]), sc.parallelize([[0, 0]], 1)];
      const [left, right] = sides.map((side) => side.partitionBy(1).checkpoint());
      for (const side of [left, right]) await side.count();
      const call = (n) => (note(n) === 2500 && existsSync(broken) ? n.no.such : n);
      const joined = left.leftOuterJoin(right).map(([, [text]]) => call(parseInt(text))).durable('joined');
      await rejection(joined.count());
      rmSync(broken);
      takeCalls();
      return joined.collect();
    });
    expect([result, calls]).toEqual([upTo(3000), upTo(3000)]);
  });

  test('D5: input that turns out shorter than what was done is an error', async () => {
    const { run } = workplace({}, { maxFailures: 1 });
    const program = (length) => (sc) =>
      sc.range(0, 1, 1, 1).mapPartitions(() => upTo(length)).map((x) => (x === 40 ? x.no.such : x)).durable('short', { version: '1' }).count();
    await rejection(run(program(50)));
    expect((await rejection(run(program(3)))).message).toMatch(/but now there are only 3\. .*'version'/);
  });
});

describe('partitions that must agree', () => {
  const dealt = (note) => (sc) => {
    const scrambled = sc.range(0, 60, 1, 3).repartition(3).mapPartitions(async (records) =>
      (await records.toArray()).map((x) => [Math.random(), x]).sort(([a], [b]) => a - b).map(([, x]) => x));
    return scrambled.repartition(4).map(note).durable('dealt').collect();
  };

  test.each([['removed', rmSync], ['damaged', flipByte]])('D7: after an indeterminate shuffle, one %s partition has all computed again', async (_, harm) => {
    const { run, note, stored } = workplace();
    const first = await run(dealt(note));
    expect(await run(dealt(note))).toMatchObject({ result: first.result, calls: [], stages: ['result'] });
    harm(stored('.segment')[1]);
    const { result, calls } = await run(dealt(note));
    expect([sorted(result), sorted(calls)]).toEqual([upTo(60), upTo(60)]);
  });

  test('D7: a barrier stage runs whole or not at all', async () => {
    const { run, note, stored } = workplace();
    const program = (sc) => sc.range(0, 2, 1, 2).barrier().mapPartitionsWithIndex((index) => [note(index)]).durable('met').collect();
    await run(program);
    expect(await run(program)).toMatchObject({ result: [0, 1], calls: [] });
    rmSync(stored('.segment')[0]);
    expect(sorted((await run(program)).calls)).toEqual([0, 1]);
  });
});

describe('damage', () => {
  const swap = (path, other) => renameSync(other, path);
  test.each([
    ['a changed bit', (path) => flipByte(path), 1],
    ['a changed header', (path) => flipByte(path, 8), 1],
    ['an empty file', (path) => truncateSync(path, 0), 1],
    ["another unit's file", swap, 2],
  ])('D8: %s is found, and that partition is computed again from the stages above', async (_, harm, count) => {
    const { run, note, stored } = workplace();
    const program = (sc) => sc.range(0, 30).keyBy((x) => x % 6).reduceByKey((a, b) => a + b, 3).mapPartitionsWithIndex((at, pairs) => (note(at), pairs)).durable('sums').collect();
    const first = await run(program);
    harm(...stored('.segment'));
    const second = await run(program);
    expect([second.result, new Set(second.calls).size]).toEqual([first.result, count]);
    expect(await run(program)).toMatchObject({ result: first.result, calls: [] });
  });

  test('D8: a partition of several files gives no record twice when a late one is damaged', async () => {
    const { run, stored } = workplace();
    const program = (sc) => sc.range(0, 1, 1, 1).mapPartitions(function* () {
      for (let n = 0; n < 200; n++) yield [n, Buffer.alloc(100_000, n)];
    }).durable('large').map(([n, bytes]) => n + bytes[99_999]).collect();
    const expected = upTo(200).map((n) => 2 * n);
    expect((await run(program)).result).toEqual(expected);
    expect(await run(program)).toMatchObject({ result: expected, event: { reused: 1 } });
    expect(stored('.overflow').map((path) => basename(path).split('.')[2])).toEqual(['0', '1']);
    flipByte(stored('.overflow')[1]);
    expect((await run(program)).result).toEqual(expected);
  });

  test('D8: damaged records of runs and of cuts cost at most work', async () => {
    const { run, at, stored } = workplace(DAYS);
    const program = (sc) => sc.jsonLines(at('in')).durable('days').collect();
    await run(program);
    for (const path of [...stored('.run'), ...stored('.cuts')]) flipByte(path);
    expect((await run(program, { executors: 3 })).result).toEqual(upTo(450, 100));
  });
});

test('D10: programs that share a name, at the same time, each get their own results', async () => {
  const { run, at } = workplace(DAYS);
  const program = (factor) => (sc) => sc.jsonLines(at('in')).mapAsync(async (x) => x * factor).durable('shared').sum();
  const sum = (350 * 549) / 2;
  const together = await Promise.all([run(program(1)), run(program(1), { executors: 3 }), run(program(2))]);
  expect(together.map(({ result }) => result)).toEqual([sum, sum, 2 * sum]);
  for (const factor of [1, 2]) expect(await run(program(factor))).toMatchObject({ result: factor * sum, event: { reused: 3 } });
});

test('durable() refuses what it cannot work with', async () => {
  const { sc } = start({ backend: 'inline' });
  const rdd = sc.range(0, 1);
  for (const name of ['', '../up', 'a/b', '.hidden', 'end.', 7]) expect(() => rdd.durable(name)).toThrow(/name passed to durable\(\)/);
  expect(() => rdd.durable('a', { version: 1 })).toThrow(/'version'/);
  expect(() => rdd.durable('a')).toThrow(/'checkpointDir'/);
  const { run, at } = workplace({ file: '' });
  expect((await rejection(run((sc) => sc.range(0, 1).durable('a').count(), { checkpointDir: at('file') }))).message).toMatch(/is a file.*'checkpointDir'/);
});
