import { isDeepStrictEqual } from 'node:util';
import * as fc from 'fast-check';
import { createContext } from 'stagelet';
import { afterAll, expect, test } from 'vitest';
import { start } from '../support/index.js';

const sc = createContext({ executors: 1, backend: 'inline', progress: false });
afterAll(() => sc.stop());

const tableOf = (count, entryAt) => new Map(Array.from({ length: count }, (_, n) => entryAt(n)));
/** Enough values that the functions of an attempt would not share them. */
const rows = () => tableOf(15_000, (n) => [`key ${n}`, { n, tags: ['a', n], at: new Date(n) }]);
const inTasks = (fn, count = 1) => sc.range(0, count, 1, count).map(fn).collect();

const values = fc.oneof(
  fc.anything({ withBigInt: true, withDate: true, withTypedArray: true, maxDepth: 2 }),
  fc.uint8Array().map((bytes) => Buffer.from(bytes)),
  fc.constant(0).map(() => JSON.parse('{"__proto__":1,"a\\"b":[1.5,-0]}')),
);

test('A29 a large Map or Set in which keys are only looked up gives what the original gives', async () => {
  const keys = ['text', '', 7, '7', 7n, -3, 0, 0.5, 2 ** 40, NaN, null, undefined, true];
  await fc.assert(fc.asyncProperty(fc.array(values, { minLength: keys.length, maxLength: keys.length }), async (held) => {
    const map = tableOf(1100, (n) => [`filler ${n}`, Array(100).fill(n)]);
    keys.forEach((key, at) => map.set(key, held[at]));
    const set = new Set([...map.keys(), ...Array.from({ length: 100_000 }, (_, n) => -10 - n)]);
    const asked = [...keys, -0, 'filler 5', 'absent', 8, false, ['text']];
    const answers = () => [map.size, set.size, asked.map((key) => [map.get(key), map.has(key), set.has(key)])];
    expect(await inTasks(answers)).toEqual([answers()]);
  }), { seed: 5, numRuns: 6 });
});

test('A29 each attempt has its own copies of the values that it looks up, and builds no others', async () => {
  const table = rows();
  const change = () => [table.get('key 3').tags.push('b'), table.get('key 3') === table.get('key 3')];
  expect(await inTasks(change, 3)).toEqual(Array(3).fill([3, true]));

  const RealDate = Date;
  let built = 0;
  const rdd = sc.range(0, 3, 1, 3).map((n) => table.get(`key ${n}`).n);
  globalThis.Date = new Proxy(RealDate, { construct: (_, given) => ((built += given.length), new RealDate(...given)) });
  expect(await rdd.collect().finally(() => (globalThis.Date = RealDate))).toEqual([0, 1, 2]);
  expect(built).toBe(3);
});

test('A29 a large Map is a real one, with its shared objects, wherever code could tell', async () => {
  const table = rows();
  const first = table.get('key 0');
  const holder = { table };
  const grow = (map) => map.set('new', 1).size;
  expect(await inTasks(() => table.get('key 0') === first)).toEqual([true]);
  expect(await inTasks(() => (first.n++, table.get('key 0').n), 2)).toEqual([1, 1]);
  expect(await inTasks(() => [table.has('new'), grow(holder.table), table.has('new')], 2)).toEqual(Array(2).fill([false, 15_001, true]));
  table.set('again', first);
  expect(await inTasks(() => table.get('key 0') === table.get('again'))).toEqual([true]);
});

test('A29 a value in a large Map keeps a field that is named by a symbol, or is not enumerable', async () => {
  for (const [name, enumerable] of [[Symbol.for('mark'), true], ['hidden', false]]) {
    const table = rows();
    Object.defineProperty(table.get('key 9'), name, { value: 'kept', enumerable, writable: true, configurable: true });
    expect(await inTasks(() => Object.getOwnPropertyDescriptor(table.get('key 9'), name))).toMatchObject([{ value: 'kept', enumerable }]);
  }
});

test('A29 functions share what holds a Set that they only look into, and what a Map holds, up to 100,000 values', async () => {
  const stopWords = new Set(Array(2000).keys());
  const english = { skips: (word) => stopWords.has(word) };
  expect(await sc.range(0, 4).map((n) => (n % 2 ? english : {})).filter((language) => language === english).count()).toBe(2);
  const nested = tableOf(10_000, (n) => [n, [[[n]]]]);
  expect(await sc.range(0, 2).map((n) => nested.get(n)).map((value) => value === nested.get(0)).collect()).toEqual([true, false]);
});

test('a large Map is as each call saw it, whether it is a member, from collectAsMap, or used by the class of a record', async () => {
  const config = { squares: await sc.range(0, 51_000).map((n) => [n, n * n]).collectAsMap() };
  const before = sc.parallelize([3], 1).map((n) => config.squares.get(n));
  config.squares.set(3, 'changed');
  expect(await before.map((square) => [square, config.squares.get(3)]).collect()).toEqual([[9, 'changed']]);

  const { squares } = config;
  class Side {
    length = 5;
    get area() {
      return squares.get(this.length);
    }
  }
  const { sc: other } = start({ executors: 1 });
  expect(await other.range(0, 1).map(() => new Side()).repartition(1).map((side) => side.area).collect()).toEqual([25]);
});

test.each(['process', 'inline'])('a broadcast of large collections and buffers arrives whole, and apart from every other, on %s', async (backend) => {
  const { sc } = start({ backend });
  const make = () => {
    const buffer = new Float64Array(400_000).fill(1.5);
    const list = Array.from({ length: 2000 }, (_, n) => ({ n, text: 'x'.repeat(3000) }));
    return {
      buffer, view: buffer.subarray(8, 16), zeros: [new Uint8Array(70_000), new Uint8Array(70_000)], list, numbers: list.map(({ n }) => n / 2),
      map: tableOf(1500, (n) => [[n], Float32Array.of(n)]), set: new Set(list.keys()), fields: Object.fromEntries(tableOf(1500, (n) => [`k${n}`, [n, null]])),
      shared: Array(1500).fill(buffer.subarray(0, 1)),
    };
  };
  const [one, two] = [sc.broadcast(make()), sc.broadcast(make())];
  const check = () => {
    const { buffer, view, zeros, shared } = one.value;
    const apart = zeros[0].buffer !== zeros[1].buffer && buffer.buffer !== two.value.buffer.buffer;
    return [isDeepStrictEqual({ ...one.value, shared: [] }, { ...make(), shared: [] }), view.buffer === buffer.buffer, shared[0] === shared[1], apart];
  };
  const both = await Promise.all([0, 1].map(() => sc.range(0, 2, 1, 2).map(check).collect()));
  expect(both.flat()).toEqual(Array(4).fill([true, true, true, true]));
  one.destroy();
  expect(await sc.range(0, 2, 1, 2).map(() => two.value.list[1999].n).collect()).toEqual([1999, 1999]);
});
