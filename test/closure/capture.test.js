import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { createRequire } from 'node:module';
import { Socket } from 'node:net';
import { expect, onTestFinished, test, vi } from 'vitest';
import { prepare, STAYS, TRAVEL } from '../../src/closure/index.ts';
import { toBytes } from '../../src/serializer/format.ts';
import { load, pack, ship, thrownBy } from './ship.js';

test('each copy has its own state, as it was at the capture', async () => {
  const seen = [1];
  const closure = pack((x) => seen.push(x));
  seen.push(2);
  const instantiate = await load(closure);
  const first = instantiate();
  expect([first(0), first(0), instantiate()(0)]).toEqual([2, 3, 2]);
});

test('preparing resolves on microtasks alone', async () => {
  class Box {}
  let ready = false;
  load(pack(() => new Box())).then(() => (ready = true));
  for (let turn = 0; turn < 100; turn++) await undefined;
  expect(ready).toBe(true);
});

test('captured data keeps its shape', async () => {
  const key = Symbol('key');
  const frozen = Object.freeze({ [key]: 1, list: Object.freeze([1]) });
  const format = new Intl.NumberFormat('de');
  const base = { greet: () => 'hi' };
  const child = {
    __proto__: base,
    greet() {
      return `${super.greet()}!`;
    },
  };
  const fn = await ship(() => [frozen[key], Object.isFrozen(frozen.list), format.format(1.5), child.greet()]);
  expect(fn()).toEqual([1, true, '1,5', 'hi!']);
});

test.for([
  ['en-US', { timeStyle: 'short', hourCycle: 'h23' }],
  ['en-GB', { hour: 'numeric', hourCycle: 'h12' }],
  ['ja', { year: 'numeric', month: 'long', day: 'numeric' }],
  ['es', { year: 'numeric', month: 'long' }],
  ['pt-BR', { year: 'numeric', month: 'long' }],
  ['zh', { month: 'short', day: 'numeric' }],
])('a date format for %s with %j gives the same text', async ([locale, options]) => {
  const format = new Intl.DateTimeFormat(locale, { ...options, timeZone: 'UTC' });
  expect((await ship(format)).format(0)).toBe(format.format(0));
});

test('a variable that one function assigns is shared with the others, classes included', async () => {
  let rate = 1;
  class Price {
    of(x) {
      return x * rate;
    }
  }
  const raise = () => ({ rate } = { rate: rate + 1 });
  expect((await ship(() => (raise(), new Price().of(10))))()).toBe(20);
  expect(rate).toBe(1);
});

test('a declaration whose name was given to a wrapper calls the wrapper', async () => {
  function depth(n) {
    return n === 0 ? 0 : depth(n - 1);
  }
  const inner = depth;
  // eslint-disable-next-line no-func-assign
  depth = (n) => inner(n) + 1;
  expect((await ship(depth))(3)).toBe(4);
});

test('a class keeps what was done to it after its definition, and its static code does not run again', async () => {
  const log = [];
  const NAME = 'computed';
  class Base {
    static child = () => new Child();
    static {
      log.push('defined');
    }
    replaced() {
      return 'old';
    }
    [NAME]() {
      return 'computed';
    }
  }
  class Child extends Base {}
  Base.prototype.replaced = () => 'new';
  const fn = await ship(() => [log, Base.child().replaced(), new Child().computed(), Base.child() instanceof Child]);
  expect(fn()).toEqual([['defined'], 'new', 'computed', true]);
});

test('constructor functions and subclasses of built-ins travel', async () => {
  function Animal(name) {
    this.name = name;
  }
  Animal.prototype = { speak: function () { return this.name; } };
  function Dog() {
    Animal.call(this, 'dog');
  }
  Object.setPrototypeOf(Dog.prototype, Animal.prototype);
  class Counts extends Map {
    #extra = 1;
    total() {
      return this.size + this.#extra;
    }
  }
  const [dog, counts] = [new Dog(), new Counts([[1, 1]])];
  const fn = await ship(() => [dog.speak(), dog instanceof Animal, new Dog().speak(), counts.total()]);
  expect(fn()).toEqual(['dog', true, 'dog', 2]);
});

test('a constant class is one object for all closures, and one with state is one type', async () => {
  class Constant {}
  class Stateful {
    static made = [];
  }
  const [a, b] = [await ship([Constant, Stateful]), await ship([Constant, Stateful])];
  expect(a[0]).toBe(b[0]);
  expect(a[1].made).not.toBe(b[1].made);
  expect(new a[1]()).toBeInstanceOf(b[1]);
  expect(new a[0]() instanceof b[1]).toBe(false);
});

test('an arrow function in a field keeps its object', async () => {
  class Scaler {
    factor = 2;
    scale = (x) => x * this.factor;
  }
  const scaler = new Scaler();
  expect((await ship((x) => scaler.scale(x)))(2)).toBe(4);
  expect((await ship(new Scaler().scale))(3)).toBe(6);
});

test('an arrow function keeps its object wherever it is found', async () => {
  class Scaler {
    scale = (x) => x * this.factor;
    constructor(factor) {
      this.factor = factor;
    }
    after(earlier) {
      const both = (x) => earlier(x) * this.factor;
      return [both, pack(both)];
    }
  }
  const { scale } = new Scaler(2);
  const operations = { scale };
  const [inner] = new Scaler(3).after((x) => operations.scale(x));
  const [, closure] = new Scaler(5).after(inner);
  expect((await load(closure))()(1)).toBe(30);
});

test('a global that the program set travels', async () => {
  globalThis.taxRate = 2;
  // eslint-disable-next-line no-undef
  const closure = pack(() => [taxRate, globalThis.taxRate, globalThis.Math.abs(-1)]);
  delete globalThis.taxRate;
  expect((await load(closure))()()).toEqual([2, 2, 1]);
});

test("parts of Node's modules travel by reference", async () => {
  const [{ env }, { promises }] = [process, fs];
  const copies = (await ship(() => [env, promises]))();
  expect(copies[0]).toBe(env);
  expect(copies[1]).toBe(promises);
});

test('an inherited method sees all the exports of a CommonJS module', async () => {
  const table = createRequire(import.meta.url)('./fixtures/table.cjs');
  // eslint-disable-next-line no-prototype-builtins
  const isListed = await ship((word) => table.hasOwnProperty(word));
  expect(['the', 'cat'].map(isListed)).toEqual([true, false]);
});

test('a very deep list travels', async () => {
  let list = null;
  for (let i = 0; i < 100_000; i++) list = { next: list };
  let length = 0;
  for (let node = (await ship(() => list))(); node; node = node.next) length++;
  expect(length).toBe(100_000);
});

test('a global travels when it replaces a standard one, or is taken from globalThis by a pattern', async () => {
  onTestFinished(() => vi.unstubAllGlobals());
  vi.stubGlobal('fetch', () => 'fake');
  vi.stubGlobal('settings', { rate: 2 });
  const closure = pack(() => {
    const { settings } = globalThis;
    return [settings, fetch.name === globalThis.fetch.name, String(fetch).includes('fake')];
  });
  vi.unstubAllGlobals();
  expect((await load(closure))()()).toEqual([{ rate: 2 }, true, true]);
});

test('a large value is one part, whichever function holds it', async () => {
  const rows = Array.from({ length: 20_000 }, (_, id) => ({ id }));
  const [last, other] = [rows.at(-1), { k: 1 }];
  const [a, b] = [pack(() => rows.length), pack(() => [other, rows.includes(last)])];
  expect(a.parts).toHaveLength(1);
  expect(b.parts[0]).toBe(a.parts[0]);
  expect(b.bytes.length).toBeLessThan(2000);
  expect((await load(b))()()).toEqual([other, true]);
});

test('a handle is revived once in each copy', async () => {
  const handle = { [TRAVEL]: () => ({ kind: 'sum', data: { add: (a, b) => a + b } }) };
  const holder = { handle };
  const closure = pack(() => [handle, holder.handle]);
  const revive = vi.fn((kind, { add }) => ({ kind, add }));
  const [first, second] = (await load(closure))(revive)();
  expect(closure.handles).toEqual([handle]);
  expect(revive).toHaveBeenCalledOnce();
  expect([first.kind, first.add(1, 2), first === second]).toEqual(['sum', 3, true]);
});

class Rdd {
  get [STAYS]() {
    return { what: 'an RDD', advice: 'Collect it first.' };
  }
}

test.for([
  [new Socket(), /a Socket.*perExecutor/],
  [createHash('md5'), /a Hash/],
  [Promise.resolve(), /a promise/],
  [new WeakMap(), /a WeakMap/],
  [new Proxy({}, {}), /a Proxy/],
  [[1].values(), /an Array Iterator/],
  [(function* () {})(), /a running generator/],
  [new SharedArrayBuffer(1), /a SharedArrayBuffer/],
  [new AbortController(), /an AbortController/],
  [new Rdd(), /an RDD\. Collect it first\./],
].map(([value, message]) => ({ message, value })))('$message is refused with its path', ({ value, message }) => {
  const config = { db: { socket: value } };
  const error = thrownBy(() => pack(() => config));
  expect(error).toMatchObject({ name: 'ClosureError', path: 'config.db.socket' });
  expect(error.message).toMatch(message);
  expect(error.message).toContain('the function passed to map()');
});

test('the path leads through functions and collections', () => {
  const pool = new Map([['main', [new WeakSet()]]]);
  const helper = () => pool;
  expect(thrownBy(() => pack(() => helper())).path).toBe("helper -> pool.get('main')[0]");
});

test('a variable declared after the call is refused, and one that is undefined is not', async () => {
  const { absent } = {};
  expect(thrownBy(() => pack(() => later)).path).toBe('later');
  const later = Math.abs(1);
  expect((await ship(() => absent))()).toBeUndefined();
});

test('an instance travels while an unrelated variable beside its class is not initialised yet', async () => {
  class Point {
    double = () => 2 * unit;
  }
  const unit = 1;
  const point = new Point();
  const closure = pack(() => point.double());
  const copy = () => load(closure);
  expect((await copy())()()).toBe(2);
});

test('a function that relies on a patched built-in is refused', () => {
  Object.defineProperty(Array.prototype, 'second', { value: () => 2, configurable: true });
  onTestFinished(() => delete Array.prototype.second);
  expect(() => pack((list) => list.second())).toThrow('Array.prototype.second');
});

test('eval is refused', () => {
  expect(() => pack(() => eval('1'))).toThrow('`eval`');
});

test('assigning to a captured variable warns once', () => {
  const warn = vi.fn();
  let total = 0;
  for (let i = 0; i < 2; i++) pack((x) => (total += x), { warn });
  expect(warn.mock.calls).toEqual([[expect.stringMatching(/`total`.*accumulator.*perExecutor/)]]);
});

test('a package that cannot be imported is named', async () => {
  const bytes = toBytes({ pieces: [[0]], modules: [{ id: '/app/node_modules/@acme/gone/index.js', esm: false }] });
  await expect(prepare(bytes)).rejects.toThrow("Cannot import the package '@acme/gone'");
});
