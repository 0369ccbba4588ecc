import * as fc from 'fast-check';
import { describe, expect, it } from 'vitest';
// As in a driver, this lets records hold instances of classes.
import '../../src/closure/index.ts';
import { RecordError } from '../../src/codec/records.ts';
import { mayShareObjects } from '../../src/codec/decode.ts';
import { cloneRecord, CODEC_VERSION, decodeBatch, encodeBatch, OverBudgetError } from '../../src/codec/index.ts';
import { Item, lists, portrait, richLists, settings, values } from './arbitraries.js';

const roundTrip = (records) => decodeBatch(encodeBatch(records));
const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));

async function expectExact(records) {
  expect(portrait(await roundTrip(records))).toBe(portrait(records));
}

class Point {
  constructor(x, owner) {
    this.x = x;
    this.owner = owner;
  }
}

describe('batches', () => {
  it('come back exactly, from any alignment, without aliasing the bytes', async () => {
    await fc.assert(fc.asyncProperty(lists, fc.nat(7), async (records, offset) => {
      const bytes = Uint8Array.from([...Array(offset).fill(0), ...encodeBatch(records), 0]).subarray(offset, -1);
      const decoded = await decodeBatch(bytes);
      bytes.fill(1);
      expect(portrait(decoded)).toBe(portrait(records));
    }), settings);
  });

  it('own their whole buffer', () => {
    const bytes = encodeBatch(['a']);
    const copy = bytes.slice();
    encodeBatch(['b']);
    expect(bytes).toEqual(copy);
    expect(bytes.buffer.byteLength).toBe(bytes.length);
  });

  it.each([1, 40])('keep odd field names as data in %i rows', async (count) => {
    const names = ['b', '__proto__', 'a', '2', '"};throw 1;({"', '\u2028', '\ud800', '\\', '${x}', 'constructor'];
    await expectExact(times(count, (i) => Object.fromEntries(names.map((name) => [name, { i }]))));
  });

  it('carry objects of many shapes, and very wide ones', async () => {
    await expectExact(times(200, (i) => ({ [`k${i}`]: i, ['__proto__']: 'x' })));
    await expectExact([Object.fromEntries(times(2000, (i) => [`k${i}`, i]))]);
  });

  it('carry text of both widths across chunks', async () => {
    await expectExact(times(3000, (i) => (i === 1500 ? '\udc00' : 'é').repeat(i % 70)));
    await expectExact(['', 'x'.repeat(5_000_000), '', '\ud800'.repeat(40_000), '']);
  });

  it('keep the type and content of binary values', async () => {
    const pool = Buffer.from('0123456789');
    await expectExact([pool.subarray(3, 5), Buffer.alloc(0), Float32Array.of(1.5, -0), BigInt64Array.of(-1n)]);
  });

  it('keep holes and the named properties of arrays', async () => {
    const holey = (array) => (delete array[1], array);
    await expectExact([[1, 2, 3], holey([1, 2, 3])]);
    await expectExact([['a', 'b'], holey(['a', 'b'])]);
    await expectExact([Object.assign([1], { total: 1 })]);
    await expectExact([['a'], 'ab'.match(/b/)]);
    const named = (length) => Object.assign(Array.from({ length }, (_, i) => i), { total: 1 });
    await expectExact([[0], [1], named(1)]);
    await expectExact([{ rows: [named(1000)] }]);
    expect(cloneRecord({ rows: [[0], named(1000)] }).rows[1].total).toBe(1);
    expect((await roundTrip([new Array(1e9)]))[0].length).toBe(1e9);
  });

  it('keep cycles, also through an instance', async () => {
    const bushy = { text: 'x'.repeat(1e6), list: [] };
    for (let i = 0; i < 10_000; i++) bushy.list.push(bushy);
    const [copy] = await roundTrip([bushy]);
    expect(copy.list[9999] === copy).toBe(true);

    const owner = {};
    owner.point = new Point(1, owner);
    const [other] = await roundTrip([owner]);
    expect(other.point.owner).toBe(other);
    expect(other.point.constructor.name).toBe('Point');
  });

  it('do not unfold a graph with exponentially many paths', () => {
    let graph = [1];
    for (let i = 0; i < 35; i++) graph = [graph, graph];
    expect(encodeBatch([graph]).length).toBeLessThan(10_000);
  });

  it('carry deep nesting', async () => {
    let list = null;
    for (let i = 0; i < 20_000; i++) list = { next: list };
    let length = 0;
    for (let [link] = await roundTrip([list]); link !== null; link = link.next) length++;
    expect(length).toBe(20_000);
  });

  it('run a getter once, even one that encodes', async () => {
    let calls = 0;
    const record = { a: 'x', get b() { return encodeBatch([++calls]).length > 0; } };
    expect(await roundTrip([record])).toEqual([{ a: 'x', b: true }]);
    expect(calls).toBe(1);
  });

  it('show the record that cannot travel', () => {
    const encode = () => encodeBatch([{ id: 1 }, { id: 2, cache: new WeakMap() }]);
    expect(encode).toThrow(RecordError);
    expect(encode).toThrow(/id: 2, cache/);
  });

  it('refuse bytes that are cut short, too long or from a newer release', async () => {
    const bytes = encodeBatch([['a', 1.5], { b: [1n] }]);
    for (let length = 0; length < bytes.length; length++) {
      await expect(decodeBatch(bytes.subarray(0, length))).rejects.toThrow(/damaged/);
    }
    await expect(decodeBatch(Uint8Array.of(...bytes, 0))).rejects.toThrow(/damaged/);
    await expect(decodeBatch(Uint8Array.of(CODEC_VERSION + 1, 0, 0, 0, 0, 0))).rejects.toThrow(/Upgrade/);
  });
});

describe('batches with instances, Sets and Maps', () => {
  const isByColumn = (records) => !mayShareObjects(encodeBatch([...records, 1, 2]));

  it('go by column, and come back exactly', async () => {
    await fc.assert(fc.asyncProperty(richLists, async (records) => {
      expect(isByColumn(records)).toBe(true);
      await expectExact(records);
    }), { ...settings, numRuns: 120 });
  });

  it('keep an object as one, wherever two references to it lie', async () => {
    const shared = fc.constantFrom(() => ({}), () => [1], () => new Date(1), () => new Item(), () => new Set(), () => new Map(), () => Uint8Array.of(1));
    const places = [
      [(object) => new Point(object), (point) => point.x],
      [(object) => new Set([object]), (set) => [...set][0]],
      [(object) => new Map([[object, 1]]), (map) => [...map.keys()][0]],
      [(object) => new Map([[1, object]]), (map) => map.get(1)],
    ];
    const anywhere = fc.constantFrom(...places, [(object) => [[object]], (rows) => rows[0][0]], [(object) => object, (object) => object]);
    await fc.assert(fc.asyncProperty(shared, anywhere, fc.constantFrom(...places), async (make, [put, take], [putOther, takeOther]) => {
      const object = make();
      const [first, second] = await roundTrip([put(object), putOther(object)]);
      expect(take(first)).toBe(takeOther(second));
    }), { ...settings, numRuns: 150 });
  });

  it('keep what columns have no place for', async () => {
    const key = Symbol.for('key');
    const copyOf = async (record) => (await roundTrip([new Point(record)]))[0].x;
    expect((await copyOf(Object.defineProperty(new Item(), 'hidden', { value: 1 }))).hidden).toBe(1);
    for (const make of [() => new Item(), () => ({}), () => new Set(), () => new Map(), () => new Date(1)]) {
      expect((await copyOf(Object.assign(make(), { [key]: 1 })))[key]).toBe(1);
      expect((await copyOf(Object.assign(make(), { note: 1 }))).note).toBe(1);
    }
    const bytes = Uint8Array.of(1, 2);
    const [whole, tail] = await copyOf([bytes, bytes.subarray(1)]);
    expect(tail.buffer).toBe(whole.buffer);
    class Tags extends Set {}
    class Row extends Array {}
    class Failure extends Error {}
    expect(await copyOf(new Tags([1]))).toStrictEqual(new Tags([1]));
    expect(await copyOf(Row.of(1))).toStrictEqual(Row.of(1));
    expect((await copyOf(new Failure('why'))).message).toBe('why');
  });

  it('refuse hidden state and imitations', () => {
    class Secret {
      #value = 1;
      read = () => this.#value;
    }
    class Counter {
      #count = 0;
      next() {
        return this.#count++;
      }
    }
    for (const record of [new Secret(), new Counter(), Object.create(Set.prototype), Promise.resolve(), new WeakSet(), new Set([() => 1])]) {
      expect(() => encodeBatch([new Point(1), record])).toThrow(RecordError);
    }
  });

  it('are in version 2, which plain data does not need', () => {
    expect([[{ a: [1] }], [new Set()], [new Point(1)]].map((records) => encodeBatch(records)[0])).toEqual([1, 2, 2]);
  });

  it('count their tables against a budget', async () => {
    const bytes = encodeBatch([new Set(times(10_000, (i) => i))]);
    await expect(decodeBatch(bytes, { bytes: 300_000 })).rejects.toThrow(OverBudgetError);
  });

  it('refuse bytes that are cut short', async () => {
    const bytes = encodeBatch([new Point(new Set(['a']), new Map([[1, 2]]))]);
    for (let length = 0; length < bytes.length; length++) {
      await expect(decodeBatch(bytes.subarray(0, length))).rejects.toThrow(/damaged/);
    }
  });
});

// Files on users' disks hold these bytes: add cases, but never change one.
describe.each([
  ['nothing', [], '010000000000'],
  ['integers', [[1, 300, -1], [7], [255, 0], [65_535, 0]].map((list, i) => ({ [i]: list })),
    '01040000000e0400000001000102030b0100000000010000000100000001300a00030000000304010000002c010000ffffffff0b0100' +
    '000000010000000100000001310a00010000000300070000000b0100000000010000000100000001320a00020000000301ff000b0100' +
    '000000010000000100000001330a00020000000302ffff0000'],
  ['pairs', [['a', 1], ['é', 1]], '01020000000902000000050001000000020000000161e9030001000000'],
  ['floats', [-0, 1.5, Infinity], '0103000000040000000000000080000000000000f83f000000000000f07f'],
  ['wide text', ['€', '\ud800', ''], '010300000005010101000300000002ac2000d8'],
  ['mixed values', [null, true, undefined, new Date(5), 5n],
    '01050000000e050000000100010203040102000100000000060000000000001440070500000000000000'],
  ['large bigints', [2n ** 70n], '0101000000080016000000010000000131313830353931363230373137343131333033343234'],
  ['objects', [{ id: 1, tags: ['x'] }, { id: 2, tags: [] }],
    '01020000000b020000000102040200000001696474616773030101020a010100050001000000010000000178'],
  ['binary values', [Buffer.of(1), Float32Array.of(1)], '01020000000d010008010104010000803f'],
  ['dictionaries', [{ a: 1 }, { b: 2 }], '01020000000c000100000000010000000200000001616203010102'],
  ['Sets and Maps', [new Set([7]), new Map([['a', null]])],
    '0202000000' + '00000000' + '0e02000000010001' + '110001000000030007000000' + '12000100000005000100000001000000016101'],
])('stored bytes of %s', (_name, records, hex) => {
  it('are read', async () => {
    expect(portrait(await decodeBatch(Buffer.from(hex, 'hex')))).toBe(portrait(records));
  });
});

describe('cloneRecord', () => {
  const partsOf = (value) => (value instanceof Set || value instanceof Map ? [...value.keys(), ...value.values()] : Object.values(value));
  const containersOf = (value) =>
    typeof value === 'object' && value !== null ? [value, ...partsOf(value).flatMap(containersOf)] : [];

  it('copies exactly and shares nothing', () => {
    fc.assert(fc.property(fc.oneof(values, lists), (value) => {
      const copy = cloneRecord(value);
      expect(portrait(copy)).toBe(portrait(value));
      const originals = new Set(containersOf(value));
      expect(containersOf(copy).filter((part) => originals.has(part))).toEqual([]);
    }), settings);
  });

  it('copies instances, Sets and Maps exactly', () => {
    fc.assert(fc.property(richLists, (records) => {
      for (const record of records.slice(0, 4)) {
        const copy = cloneRecord(record);
        expect(portrait(copy)).toBe(portrait(record));
        const originals = new Set(containersOf(record));
        expect(containersOf(copy).filter((part) => originals.has(part))).toEqual([]);
      }
    }), { ...settings, numRuns: 60 });
    const key = Symbol.for('key');
    expect(cloneRecord(Object.assign(new Item(), { [key]: 1 }))[key]).toBe(1);
    expect(cloneRecord(Object.defineProperty(new Item(), 'hidden', { value: 1 })).hidden).toBe(1);
  });

  it('keeps classes, holes, cycles and shared references', () => {
    const shared = [1];
    const value = { a: shared, b: shared };
    value.self = value;
    const copy = cloneRecord(value);
    expect(copy.a).toBe(copy.b);
    expect(copy.self).toBe(copy);
    expect(cloneRecord([new Point(1), new Set([2])])).toStrictEqual([new Point(1), new Set([2])]);
    expect(cloneRecord([new Array(3)])).toStrictEqual([new Array(3)]);
  });

  it.each([Set, Map])('gives a new empty %o, with any fields and sharing', (Collection) => {
    const empty = new Collection();
    const { copy } = cloneRecord({ copy: empty });
    expect(copy).toStrictEqual(empty);
    expect(copy).not.toBe(empty);
    const [first, second] = cloneRecord([empty, empty]);
    expect(first).toBe(second);
    expect(cloneRecord(Object.assign(new Collection(), { limit: 3 })).limit).toBe(3);
  });
});
