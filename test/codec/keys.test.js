import { inspect } from 'node:util';
import { runInNewContext } from 'node:vm';
import * as fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import {
  compareKeys, hashKey, keysEqual, KeyTable, RangeBounds, sortedOrder, ValueMap,
} from '../../src/codec/index.ts';
import { KeyGrid } from '../../src/codec/key-grid.ts';
import { identity, Item, lists, settings, values } from './arbitraries.js';

const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));

class Cell {
  constructor(row) {
    this.row = row;
  }
}

class Secret {
  label = 'same';
  #value;
  constructor(value) {
    this.#value = value;
  }
  get value() {
    return this.#value;
  }
}

function oracleOrder(keys, ascending) {
  return keys.map((_, i) => i).sort((a, b) => (ascending ? 1 : -1) * compareKeys(keys[a], keys[b]));
}

const sorted = (keys) => oracleOrder(keys, true).map((i) => keys[i]);

describe('keys', () => {
  it('are equal, hash alike and tie exactly when their values are the same', () => {
    fc.assert(fc.property(lists, (list) => {
      const keys = list.slice(0, 20);
      const names = keys.map(identity);
      const copies = structuredClone(keys);
      return keys.every((a, i) => copies.every((b, j) => {
        const same = names[i] === names[j];
        return keysEqual(a, b) === same && (compareKeys(a, b) === 0) === same && (!same || hashKey(a) === hashKey(b));
      }));
    }), settings);
  });

  it('have a total order', () => {
    fc.assert(fc.property(fc.array(values, { maxLength: 25, size: 'max' }), (list) => {
      const keys = sorted(list);
      return keys.every((a, i) =>
        keys.slice(i).every((b) => compareKeys(a, b) <= 0 && compareKeys(b, a) === -compareKeys(a, b)));
    }), settings);
  });

  it('sort in the documented order', () => {
    const keys = [
      undefined, null, false, true, -Infinity, -1n, 0, 1, 1n, 1.5, 2n, 10, 2n ** 80n, Infinity, NaN,
      '', '10', '2', 'B', 'a',
      new Date(-1), new Date(0), new Date(NaN), [], [2], [2, 'a'], [10],
      Int8Array.of(1), Buffer.of(0), Uint8Array.of(1),
      {}, { b: 2, a: 1 }, { a: 2 }, { row: 1 }, new Cell(1), new Cell(2), new URL('a:1'), new URL('a:2'),
    ];
    for (const [i, a] of keys.entries()) {
      expect(keys.map((b) => compareKeys(a, b))).toEqual(keys.map((_, j) => Math.sign(i - j)));
    }
  });

  it.each([
    [0, -0],
    [[NaN, -0], [NaN, 0]],
    [{ a: 1, b: 2 }, { b: 2, a: 1 }],
    [{ a: 1 }, Object.assign(Object.create(null), { a: 1 })],
    [{ a: [new Date(1)] }, runInNewContext('({ a: [new Date(1)] })')],
    [Buffer.of(1), Uint8Array.of(1)],
    [new Cell([1]), new Cell([1])],
    [new URL('a:1'), new URL('a:1')],
  ])('%o equals %o', (a, b) => {
    expect([keysEqual(a, b), compareKeys(a, b), hashKey(a)]).toEqual([true, 0, hashKey(b)]);
  });

  const cyclic = [];
  cyclic.push(cyclic, cyclic);
  it.each([
    [() => 1, /a function/],
    [['id', Symbol('s')], /\[ 'id', Symbol\(s\) \] as a key/],
    [Promise.resolve(1), /mapAsync/],
    [cyclic, /contains itself/],
    [new Map([[1, 2]]), /instance of Map/],
    [{ tags: new Set([1]) }, /instance of Set/],
    [new Secret(1), /instance of Secret/],
    [new (class Child extends Secret {})(1), /instance of Child/],
    [new (class Opaque {})(), /instance of Opaque/],
    [/a/, /instance of RegExp/],
    [Object.assign(new Error('a'), { code: 1 }), /instance of Error/],
  ])('are refused when they have no value to compare (%#)', (key, message) => {
    for (const use of [
      () => hashKey(key),
      () => keysEqual(key, key),
      () => compareKeys(key, key),
      () => new KeyTable().add(key),
      () => sortedOrder([key], true),
      () => sortedOrder([key, key, 1], false),
      () => new RangeBounds([]).indexOf(key),
    ]) {
      expect(use).toThrow(TypeError);
      expect(use).toThrow(message);
    }
  });

  it('are refused by a sort even where an earlier part settles their order', () => {
    expect(() => sortedOrder([{ a: 1, b: 1 }, { a: 2, b: new Map() }], true)).toThrow(/\{ a: 2, b: Map.* as a key/);
    expect(() => new RangeBounds([new Cell(1)]).indexOf(new Secret(1))).toThrow(/as a key: an instance of Secret/);
  });

  it('hash as they always have', () => {
    const keys = ['', 'word', 'é€', 0, 7, 0.5, NaN, -5n, true, null, undefined, new Date(1), ['a', 1], { a: 1 }];
    expect(keys.map(hashKey)).toMatchInlineSnapshot(`
      [
        76444349,
        203519150,
        1616554243,
        0,
        415870660,
        722473890,
        1799596469,
        626416234,
        -702264187,
        1269237028,
        -1945942241,
        428203919,
        -103218132,
        443553183,
      ]
    `);
  });

  it.each([
    ['multiples', (i) => i * 1024],
    ['fractions', (i) => i / 1024 + 0.5],
    ['names', (i) => `user${i}`],
    ['wide text', (i) => String.fromCharCode((i & 127) << 8, (i >> 7) << 8)],
    ['grid cells', (i) => [i & 127, i >> 7]],
    ['objects', (i) => ({ x: i & 127, y: i >> 7 })],
    ['bigints', (i) => BigInt(i) << 64n],
  ])('spread %s evenly by both low and high bits', (_name, make) => {
    const hashes = times(16_384, (i) => hashKey(make(i)));
    expect(new Set(hashes).size).toBeGreaterThan(16_380);
    const counts = Array(64).fill(0);
    for (const hash of hashes) counts[((hash >>> 0) % 8) * 8 + (hash >>> 29)]++;
    expect(Math.min(...counts)).toBeGreaterThan(190);
    expect(Math.max(...counts)).toBeLessThan(322);
  });
});

describe('KeyTable', () => {
  it('numbers keys in order of arrival', () => {
    fc.assert(fc.property(lists, lists, (some, more) => {
      const table = new KeyTable();
      const oracle = new Map();
      for (const key of [...some, ...more, ...structuredClone(some)]) {
        const name = identity(key);
        expect(table.indexOf(key)).toBe(oracle.get(name) ?? -1);
        if (!oracle.has(name)) oracle.set(name, oracle.size);
        expect(table.add(key)).toBe(oracle.get(name));
      }
      expect(table.keys.map(identity)).toEqual([...oracle.keys()]);
    }), { ...settings, numRuns: 100 });
  });

  it.each([
    ['short strings', (i) => hashKey(i).toString(36)],
    ['long strings', (i) => hashKey(i).toString(36).padEnd(12)],
    ['pairs', (i) => [i >> 9, i & 511]],
  ])('keeps apart %s whose hashes collide', (_name, make) => {
    const keys = times(250_000, make);
    expect(new Set(keys.map(hashKey)).size).toBeLessThan(keys.length);
    const table = new KeyTable();
    expect(keys.every((key, i) => table.add(key) === i)).toBe(true);
    expect(keys.every((key, i) => table.indexOf(key) === i)).toBe(true);
  });

  it('tells apart short keys that differ in one unit or in length', () => {
    const keys = [0, 1, 2, 3];
    for (let length = 0; length <= 13; length++) {
      keys.push('\0'.repeat(length));
      for (let at = 0; at < length; at++) {
        for (const unit of '\x01\xff\u0100') keys.push(unit.padStart(at + 1, '\0').padEnd(length, '\0'));
      }
    }
    const table = new KeyTable();
    expect([...keys, ...keys].map((key) => table.add(key))).toEqual([...keys.keys(), ...keys.keys()]);
  });

  it.each([
    ['ascending', (i) => i],
    ['descending', (i) => 20_000 - i],
    ['scattered', (i) => (hashKey(i) >>> 0) % 50_000],
    ['sparse', (i) => hashKey(i % 9000)],
    ['of both signs, among other keys', (i) => [i % 7000, -i, String(i % 500), i + 0.5, i * 3, -0, i % 900][i % 7]],
  ])('numbers many integers that are %s', (_name, make) => {
    const table = new KeyTable();
    const oracle = new Map();
    const keys = times(30_000, make);
    const wrong = [...keys, ...keys].filter((key) => {
      const known = oracle.get(key) ?? -1;
      if (known < 0) oracle.set(key, oracle.size);
      return table.indexOf(key) !== known || table.add(key) !== oracle.get(key);
    });
    expect(wrong).toEqual([]);
    expect(table.keys).toEqual([...oracle.keys()]);
    expect(table.byteSize).toBeLessThan(100 * oracle.size);
  });

  const ALIKE = [0, -0, 0n, '0', '', false, null, undefined, NaN, 1, 1n, '1', true, 0.5, 'é€'.repeat(60)];
  const pick = (i, salt, count) => (hashKey(`${salt} ${i}`) >>> 0) % count;
  const dense = (i) => [ALIKE[pick(i, 'a', ALIKE.length)], `part ${pick(i, 'b', 60)}`, pick(i, 'c', 5)];

  it.each([
    ['come in any order', dense],
    ['gain new values', (i) => [...dense(i).slice(0, 2), i >> 11]],
    ['are joined by other keys', (i) => (i < 3000 || i % 2 ? dense(i) : [dense(i).slice(1), [[0], ...dense(i).slice(1)], { ...dense(i), length: 3 }][i % 3])],
  ])('numbers arrays whose parts have few values, and that %s', (_name, make) => {
    const keys = times(12_000, make);
    const table = new KeyTable();
    const oracle = new Map();
    const wrong = keys.filter((key) => {
      const name = identity(key);
      const known = oracle.get(name) ?? -1;
      if (known < 0) oracle.set(name, oracle.size);
      return table.indexOf(key) !== known || table.add(key) !== oracle.get(name);
    });
    expect(wrong).toEqual([]);
    expect(table.keys.map(identity)).toEqual([...oracle.keys()]);
    expect(KeyGrid.of(table.keys.slice(0, 1024))).toBeDefined();
  });

  it('has no grid for keys that would leave it nearly empty, or that have an object in them', () => {
    for (const make of [(i) => [i, i], (i) => ['one', i], (i) => [i % 200, i % 199, i % 197], (i) => [new Date(i % 40), i >> 6]])
      expect(KeyGrid.of(times(4000, make))).toBeUndefined();
  });

  it('tells apart long keys and arrays that differ in one unit, in length or in where an element ends', () => {
    const keys = [[], [''], ['', ''], [0], [1], [0, 0], [1, 0], ['\0\0\0\x01'], ['ab', 'c'], ['a', 'bc'], ['abc']];
    for (const length of [12, 13, 14, 15, 16, 83, 84, 23, 24, 95, 96, 102, 103, 104]) {
      for (let at = 0; at < length; at++) {
        for (const unit of '\x01\u0100') {
          const text = unit.padStart(at + 1, '\0').padEnd(length, '\0');
          keys.push(text, [text], [text, 1], [text, 2]);
        }
      }
    }
    const table = new KeyTable();
    expect([...keys, ...structuredClone(keys)].map((key) => table.add(key))).toEqual([...keys.keys(), ...keys.keys()]);
    expect(table.indexOf([-0])).toBe(3);
  });

  it('tells apart flat arrays and objects whose bytes could be taken for each other', () => {
    const parts = fc.constantFrom('', '\0', '\x01a', 'a', '\x7f', '\x7f\0\0\0', '\x81', '\xc1', 'x'.repeat(47), 0, 1, 0x7f, 0x6101, -1, 0.5);
    const names = fc.constantFrom('', 'a', '\x7f', '€', 'n'.repeat(47));
    const key = fc.oneof(
      fc.array(parts, { maxLength: 4 }),
      fc.array(fc.tuple(names, parts), { maxLength: 3 }).map(Object.fromEntries),
      fc.array(fc.constantFrom('', 0), { minLength: 12, maxLength: 70, size: 'max' }),
    );
    const keys = fc.sample(key, { seed: 7, numRuns: 3000 });
    const turned = keys.map((one) => (Array.isArray(one) ? [...one] : Object.assign(Object.create(null), Object.fromEntries(Object.entries(one).reverse()))));
    const table = new KeyTable();
    const numbers = new Map([...new Set(keys.map(identity))].map((name, index) => [name, index]));
    expect([...keys, ...turned].map((one) => table.add(one))).toEqual([...keys, ...keys].map((one) => numbers.get(identity(one))));
  });

  it('counts its keys in its size', () => {
    const table = new KeyTable();
    for (let i = 0; i < 100; i++) table.add([String(i).padEnd(10_000)]);
    expect(table.byteSize).toBeGreaterThan(1e6);
    expect(table.byteSize).toBeLessThan(1.1e6);
  });
});

describe('sortedOrder', () => {
  it('is the stable sort by compareKeys', () => {
    fc.assert(fc.property(lists, fc.boolean(), (keys, ascending) => {
      expect([...sortedOrder(keys, ascending)]).toEqual(oracleOrder(keys, ascending));
    }), { ...settings, numRuns: 600 });
  });

  it.each([
    ['of one class', (n) => new Cell(n & 1 ? [n % 7, 'a'] : n % 9)],
    ['of two classes', (n) => Object.assign(n & 1 ? new Cell() : new Item(), { row: n % 9 })],
  ])('sorts instances %s, and finds their ranges', (_name, make) => {
    const keys = times(200, (i) => make(hashKey(i)));
    expect([...sortedOrder(keys, false)]).toEqual(oracleOrder(keys, false));
    const bounds = sorted(keys.slice(0, 9));
    const ranges = new RangeBounds(bounds);
    expect(keys.map((key) => ranges.indexOf(key))).toEqual(keys.map((key) => bounds.filter((bound) => compareKeys(bound, key) < 0).length));
  });

  it.each([
    ['integers', (n) => n],
    ['timestamps', (n) => 1.7e12 + (n % 5000)],
    ['fractions', (n) => n / 7],
    ['words', (n) => (n >> 12).toString(5)],
    ['long prefixes', (n) => `${'x'.repeat(50)}${n % 3}${'€'.repeat(n & 15)}${n % 100}`],
    ['words that differ late, or only in trailing zeros', (n) => `a${n & 1}aaaaaa${n & 6}`.slice(0, 5 + ((n >> 4) & 7)) + '\0'.repeat((n >> 8) & 3)],
    ['pairs', (n) => [String(n % 20), n % 300]],
    ['numbers with gaps', (n) => [null, undefined, NaN, 'n/a', 3n][n & 63] ?? (n & 62 ? n % 500 : [null][n & 1])],
    ['objects', (n) => ({ z: n % 7, a: n & 8 ? null : String(n % 5), m: [Boolean(n & 16), new Date(n % 3)] })],
    ['objects with fields in either order', (n) => (n & 1 ? { a: n % 7, b: n % 5 } : { b: n % 5, a: n % 7 })],
  ])('sorts many %s', (_name, make) => {
    const keys = times(10_000, (i) => make(hashKey(i)));
    for (const ascending of [true, false]) {
      expect(sortedOrder(keys, ascending).join()).toBe(oracleOrder(keys, ascending).join());
    }
  });
});

describe('RangeBounds', () => {
  it('counts the bounds below a key', () => {
    fc.assert(fc.property(lists, values, (keys, stranger) => {
      const bounds = sorted(keys.filter((_, i) => i % 3 === 1));
      const ranges = new RangeBounds(bounds);
      return [...keys, stranger, NaN].every((key) =>
        ranges.indexOf(key) === bounds.filter((bound) => compareKeys(bound, key) < 0).length);
    }), settings);
  });
});

describe('ValueMap', () => {
  it('acts as a Map keyed by value', () => {
    const methods = fc.constantFrom('set', 'set', 'get', 'has', 'delete');
    const steps = fc.array(fc.tuple(methods, fc.nat(5)), { maxLength: 40, size: 'max' });
    fc.assert(fc.property(fc.array(values, { minLength: 6, maxLength: 6 }), steps, (keys, script) => {
      const map = new ValueMap();
      const oracle = new Map();
      for (const [step, [method, choice]] of script.entries()) {
        const actual = map[method](structuredClone(keys[choice]), step);
        const expected = oracle[method](identity(keys[choice]), step);
        expect(actual).toBe(method === 'set' ? map : expected);
      }
      expect([...map].map(([key, value]) => [identity(key), value])).toEqual([...oracle]);
    }), settings);
  });

  it('passes for a Map', () => {
    const map = new ValueMap([[['a', 1], 1], ['b', 2], [['a', 1], 3]]);
    const plain = new Map([[['a', 1], 3], ['b', 2]]);
    expect(map).toBeInstanceOf(Map);
    expect(map).toEqual(plain);
    expect(inspect(map)).toBe(inspect(plain));
    map.clear();
    expect(map.has(['a', 1])).toBe(false);
  });
});
