import { readFileSync } from 'node:fs';
import { Socket } from 'node:net';
import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { TRAVEL } from '../../src/closure/index.ts';
import { cloneData, packData, unpackData } from '../../src/codec/records.ts';
import { thrownBy } from './ship.js';

class Point {
  x = 1;
}

describe.for([
  ['packed', (value) => unpackData(packData(value))],
  ['cloned', async (value) => cloneData(value)],
])('%s data', ([, copy]) => {
  test('equals the original', async () => {
    const kinds = ['BigInt', 'BoxedValues', 'Date', 'Map', 'Set', 'NullPrototype', 'SparseArray', 'TypedArray'];
    const anything = fc.anything(Object.fromEntries(kinds.map((kind) => [`with${kind}`, true])));
    const property = fc.asyncProperty(anything, async (value) => {
      expect(fc.stringify(await copy(value))).toBe(fc.stringify(value));
    });
    await fc.assert(property, { seed: 1, numRuns: 300 });
  });

  test('keeps its types', async () => {
    class Failure extends RangeError {
      code = 7;
    }
    const values = [
      ...[-0, Buffer.from('ab'), new URL('https://example.com/?a=1'), /a/gi, new DataView(new ArrayBuffer(2))],
      ...[new Point(), new Failure('no', { cause: new Point() }), new AggregateError([1], 'all'), /(?<n>a)/.exec('a')],
      Object.assign(Array(300).fill(0), { extra: 1 }),
    ];
    const copies = await copy(values);
    expect(copies).toStrictEqual(values);
    expect(copies[6].stack).toBe(values[6].stack);
    expect(copies[9].extra).toBe(1);
  });

  test("keeps the code and message of one of Node's errors", async () => {
    const error = thrownBy(() => readFileSync({}));
    expect(await copy(error)).toMatchObject({ name: 'TypeError', code: error.code, message: error.message });
  });

  test('keeps cycles, sharing and an own __proto__', async () => {
    const bytes = new Uint8Array(4);
    const value = Object.assign(JSON.parse('{"__proto__":1}'), { bytes, tail: bytes.subarray(2) });
    value.self = new Map([[value, value]]);
    const copied = await copy(value);
    expect(copied.self.get(copied)).toBe(copied);
    expect(copied.tail.buffer).toBe(copied.bytes.buffer);
    expect(copied.bytes.buffer).not.toBe(bytes.buffer);
    expect(Object.keys(copied)).toContain('__proto__');
  });

  test('may be very deep', async () => {
    let list = [];
    for (let i = 0; i < 100_000; i++) list = [list];
    let depth = 0;
    for (list = await copy(list); list.length > 0; list = list[0]) depth++;
    expect(depth).toBe(100_000);
  });
});

class Secret {
  #value = 1;
  read = this.#value;
}

const state = new WeakMap();
class Guarded {
  constructor() {
    state.set(this, 1);
  }
}

test.for([
  [function callback() {}, 'the function callback'],
  [Symbol('a'), 'a symbol'],
  [Promise.resolve(), 'a promise'],
  [new Socket(), 'a Socket'],
  [new Secret(), 'a Secret, which has #private members'],
  [new Guarded(), 'a Guarded, whose state is in a WeakMap'],
  [{ [TRAVEL]() {} }, 'a broadcast'],
].map(([value, what]) => ({ what, value })))('$what is refused with its path', ({ value, what }) => {
  const error = thrownBy(() => packData([0, { field: value }]));
  expect(error).toMatchObject({ name: 'RecordError', path: '[1].field', message: expect.stringContaining(what) });
});

test('a record travels although a method of its class uses what cannot', async () => {
  const socket = new Socket();
  class Row {
    save() {
      socket.write('');
    }
  }
  expect(await unpackData(packData(new Row()))).toBeInstanceOf(Row);
});

test('a row of a large matrix leaves the matrix behind', () => {
  expect(packData(new Float64Array(1e5).subarray(8, 16)).length).toBeLessThan(300);
});

test('a format from a later release is refused', async () => {
  await expect(unpackData(Uint8Array.of(2, 0))).rejects.toThrow('a newer stagelet');
});
