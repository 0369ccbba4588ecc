import { AsyncLocalStorage } from 'node:async_hooks';
import { getHeapSnapshot, getHeapStatistics } from 'node:v8';
import { runInNewContext } from 'node:vm';
import ts from 'typescript';
import { beforeEach, expect, test, vi } from 'vitest';
import { load, pack, ship, thrownBy } from './ship.js';

vi.mock('node:v8', { spy: true });
beforeEach(() => vi.clearAllMocks());

/** An arrow made by `source` with `self` as its `this`. It may call `effect()` and assign to `log.count`. */
function arrowOf(source, self, log) {
  return new Function('log', `const effect = () => (log.count++, [{}]); return ${source};`).call(self, log);
}

const STATEMENTS = [
  'log.count++;', 'log.count = 1;', 'var a = effect();', 'let a; log.count++;', 'const [{ a = effect() }] = effect();',
  'for (const a of effect());', 'for (log.count in [1]);', 'for (let a = effect(); ; ) break;', 'while (!effect());',
  'do log.count++; while (false);', 'switch (effect()) {}', 'try { effect(); } finally { effect(); }', 'a: { effect(); }',
  'function f() { effect(); } f();', '(() => effect())();', '"use strict"; effect();', 'if (false) effect(); else effect();',
  '{ let a = effect(); () => a; }', 'try {} catch { effect(); } effect();', 'effect(); class A { static b = effect(); }',
];

test.for([
  ...STATEMENTS.flatMap((first) => ['', 'async '].map((kind) => `${kind}(x) => { ${first} return this.k; }`)),
  '(x) => (effect(), this.k)',
  '(x, y = effect()) => (effect(), this.k)',
  '(x, y = effect()) => { function f() { effect(); } for (const a of effect()) f(); return this.k; }',
  'async ({ a = effect(), b: [c = effect(), ...d] = effect(), ...e } = effect(), ...f) => (effect(), this.k)',
  'async () => { for await (const a of effect()); return this.k; }',
  '() => function () { return effect(), this.k; }.call(this)',
  '() => (() => this.k)()',
  '(x, y = effect()) => function () { return this.k; }.call(this, effect())',
  '(x, y = effect()) => { z => z, effect(); return this.k; }',
])('%s keeps its this, without running and without a heap snapshot', async (source) => {
  const log = { count: 0 };
  const closure = pack(arrowOf(source, { k: 7 }, log));
  expect(await (await load(closure))()({})).toBe(7);
  expect(log.count).toBe(0);
  expect(getHeapSnapshot).not.toHaveBeenCalled();
});

const UNSTOPPABLE = [
  '({ [effect()]: a }) => this.k',
  '(...[{ a = effect() }]) => this.k',
  '() => { var a; class A extends (effect(), Object) { static b = effect(); } return this.k; }',
];

test.for(UNSTOPPABLE)('%s cannot be stopped in time, so its this comes from a heap snapshot', async (source) => {
  const log = { count: 0 };
  const warn = vi.fn();
  const closure = pack(arrowOf(source, { k: 7 }, log), { warn });
  expect(warn).toHaveBeenCalledWith(expect.stringMatching(/^The function passed to map\(\) .*heap snapshot.*const { factor } = this/));
  expect((await load(closure))()({})).toBe(7);
  expect(log.count).toBe(0);
  expect(getHeapSnapshot).toHaveBeenCalled();
});

test('a heap too large for a snapshot refuses only such an arrow, with a remedy that works', async () => {
  getHeapStatistics.mockReturnValue({ used_heap_size: 2 ** 30 });
  const error = thrownBy(() => pack(arrowOf(UNSTOPPABLE[0], { k: 7 }, {})));
  expect(error).toMatchObject({ name: 'ClosureError', message: expect.stringContaining('`const { factor } = this`') });
  const { k } = { k: 7 };
  expect((await ship(({ [String(k)]: _ }) => k))({})).toBe(7);
  expect((await ship(arrowOf('() => this.k', { k: 7 }, {})))()).toBe(7);
  getHeapStatistics.mockReset();
});

class Scaler {
  scale = (x) => x * this.factor;
  constructor(factor) {
    this.factor = factor;
  }
  sendOr(send, earlier) {
    return send(earlier ?? (this.made = (x) => x * this.factor));
  }
}

test('an arrow keeps its own this in a field of another object, and in a method that runs on another', async () => {
  const [two, three] = [new Scaler(2), new Scaler(3)];
  const copy = Object.assign(new Scaler(0), two, { factor: 5 });
  expect((await ship((x) => copy.scale(x)))(1)).toBe(2);
  two.sendOr(pack);
  const { made } = two;
  expect((await load(three.sendOr(pack, made)))()(1)).toBe(2);
  expect(getHeapSnapshot).not.toHaveBeenCalled();
});

test.for(['es2015', 'es2017', 'es2022'])('arrows in fields and constructors keep their this, compiled to %s', async (target) => {
  const source = `class Base { offset = 1; }
    class Scaler extends Base {
      static unit = 10;
      static ofUnit = (x: number) => x * this.unit;
      stored: (x: number) => number;
      scale = (x: number) => x * this.factor;
      later = async (x: number) => x + this.offset;
      constructor(readonly factor: number) { super(); this.stored = (x) => x + this.factor; }
    }`;
  const Compiled = new Function(`${ts.transpile(source, { target })}; return Scaler;`)();
  const [{ scale, later, stored }] = [new Compiled(3), new Compiled(100)];
  const copies = await Promise.all([scale, later, stored, Compiled.ofUnit].map(ship));
  expect(await Promise.all(copies.map((fn) => fn(2)))).toEqual([6, 3, 5, 20]);
  expect(getHeapSnapshot).not.toHaveBeenCalled();
});

test('this may be a primitive, or belong to another realm', async () => {
  function make() {
    return () => this;
  }
  expect((await ship(make.call(5)))()).toBe(5);
  expect((await ship(make.call(undefined)))()).toBeUndefined();
  const foreign = runInNewContext('(function () { "use strict"; return () => this; }).call("far")');
  expect((await ship(foreign))()).toBe('far');
  expect(getHeapSnapshot).not.toHaveBeenCalled();
});

test('an arrow that is passed before super() has run is refused', () => {
  class Early extends Object {
    constructor() {
      super(pack(() => this));
    }
  }
  expect(thrownBy(() => new Early())).toMatchObject({ name: 'ClosureError', path: 'this' });
});

test('finding this leaves the globals and the asynchronous context as they were', async () => {
  const storage = new AsyncLocalStorage();
  const globals = Reflect.ownKeys(globalThis);
  await storage.run('request', async () => {
    pack(arrowOf('async () => this.k', { k: 7 }, {}));
    await new Promise(setImmediate);
    expect(storage.getStore()).toBe('request');
  });
  expect(Reflect.ownKeys(globalThis)).toEqual(globals);
});

function counter() {
  let count = 0;
  return {
    add: () => ++count,
    get value() {
      return count;
    },
    async shadowed() {
      {
        const count = [];
        count.push(() => count);
      }
      return count;
    },
    Reader: class {
      seen = count;
    },
    *each() {
      yield count;
    },
  };
}

test('look-alike variables are told apart without a heap snapshot, and keep their values', async () => {
  const [a, b] = [counter(), counter()];
  const fn = await ship(async () => [a.add(), a.add(), b.add(), a.value, new b.Reader().seen, ...a.each(), await b.shadowed()]);
  expect(await fn()).toEqual([1, 2, 1, 2, 1, 2, 1]);
  expect([a.value, b.value]).toEqual([0, 0]);
  expect(getHeapSnapshot).not.toHaveBeenCalled();
});

test('look-alike variables that only classes and generators use are told apart by a heap snapshot', async () => {
  const [{ add }, { Reader, each }] = [counter(), counter()];
  const tickets = () => {
    let count = 0;
    return [class { number = ++count; }, function* () { yield count; }];
  };
  const [[Ticket, issued], [, issuedElsewhere]] = [tickets(), tickets()];
  const warn = vi.fn();
  const closure = pack(() => [new Ticket().number, ...issued(), ...issuedElsewhere(), add(), new Reader().seen, ...each()], { warn });
  expect((await load(closure))()()).toEqual([1, 1, 0, 1, 0, 0]);
  expect(warn).toHaveBeenCalledWith(expect.stringMatching(/heap snapshot.*`state\.count`/));
  expect(getHeapSnapshot).toHaveBeenCalled();
});
