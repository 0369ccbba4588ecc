import { once } from 'node:events';
import { createServer, get } from 'node:http';
import { Socket } from 'node:net';
import * as fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { start } from '../support/index.js';
import { pack, ship, thrownBy } from './ship.js';

const socket = new Socket();

test('a service that holds the context sends what its methods read', async () => {
  class Pricing {
    #rounding = 10;
    rates = { vat: 1.2, socket };
    constructor(sc) {
      this.sc = sc;
    }
    get vat() {
      return this.rates.vat;
    }
    #round(x) {
      return Math.round(x * this.#rounding) / this.#rounding;
    }
    scale(x) {
      return this.#round(x * this.vat);
    }
    field = (x) => this.scale(x) + this.#rounding;
    all() {
      const numbers = this.sc.parallelize([1.01, 2]);
      const functions = [(x) => this.scale(x), this.scale.bind(this), this.field];
      return Promise.all([...functions.map((fn) => numbers.map(fn).collect()), socket.pending]);
    }
  }
  expect(await new Pricing(start({ executors: 1 }).sc).all()).toEqual([[1.2, 2.4], [1.2, 2.4], [11.2, 12.4], true]);
});

test('a request sends what is read of it, through getters too', async () => {
  const server = createServer().listen(0, '127.0.0.1');
  onTestFinished(() => server.close());
  await once(server, 'listening');
  get({ host: '127.0.0.1', port: server.address().port, path: '/?k=3', headers: { 'x-user': 'ann' }, agent: false });
  const [req, res] = await once(server, 'request');
  res.end();
  req.query = { k: 3 };
  const fn = await ship((x) => [x % req.query.k, req.headers['x-user'], req?.missing?.name, req.socket && req.url]);
  expect(fn(7)).toEqual([1, 'ann', undefined, '/?k=3']);
  expect(thrownBy(() => pack(() => String(req))).message).toMatch(/`req`.*copy that into a variable first/);
});

test('what is not read is not sent', () => {
  const service = { factor: 2, cache: 'x'.repeat(1e6), password: 'hunter2' };
  const { bytes, parts } = pack((x) => {
    const { factor } = service;
    return x * factor;
  });
  expect([parts, Buffer.from(bytes).includes('hunter2')]).toEqual([[], false]);
});

test('a getter runs in the task, unless it cannot', async () => {
  let calls = 0;
  const clock = {
    ticks: 0,
    get now() {
      return ++this.ticks;
    },
  };
  const count = () => calls++;
  const link = {
    socket,
    get isOpen() {
      return count() === 0 && typeof this.socket.address() === 'object';
    },
  };
  expect((await ship(() => [clock.now, clock.now, link.isOpen]))()).toEqual([1, 2, true]);
  expect([clock.ticks, calls]).toEqual([0, 1]);
});

test('a getter whose result varies in a task is not run on the driver instead', async () => {
  const link = {
    socket,
    n: 0,
    get isOpen() { return !!this.socket.address(); },
    get next() { return ++this.n; },
    get twice() { return this.n * 2; },
    get stamp() { return this.socket.address() + Math.random(); },
  };
  expect((await ship(() => [link.isOpen, link.next, link.next]))()).toEqual([true, 1, 2]);
  expect((await ship(() => [link.isOpen, (link.n = 4), link.twice]))()).toEqual([true, 4, 8]);
  expect(thrownBy(() => pack(() => link.stamp)).message).toContain('`link.socket`');
});

test('the statics of a class and the members of a Proxy are read on the driver where the whole cannot travel', async () => {
  class Limits {
    static MAX = 3;
    static socket = socket;
  }
  const env = new Proxy({}, { get: (_, key) => (key === 'PORT' ? 80 : undefined) });
  expect((await ship(() => [Limits.MAX, env.PORT]))()).toEqual([3, 80]);
});

test('an object that one function reads from and another takes whole is one object', async () => {
  const config = { b: 1, a: { n: 1 } };
  const dump = () => JSON.stringify(config);
  expect((await ship(() => (config.a.n++, dump())))()).toBe('{"b":1,"a":{"n":2}}');
});

test('a method that is replaced in a task sees the whole object', async () => {
  const tool = { hidden: 7, run: () => 0 };
  const swap = () => {
    tool.run = function () {
      return this.hidden;
    };
  };
  expect((await ship(() => (swap(), tool.run())))()).toBe(7);
});

test('a frozen object stays frozen, and one without a prototype inherits nothing', async () => {
  const [frozen, bare] = [Object.freeze({ n: 1 }), Object.create(null)];
  await expect(async () => (await ship(() => (frozen.n = 2)))()).rejects.toThrow('read only');
  await expect(async () => (await ship(() => (frozen.other = 2)))()).rejects.toThrow('not extensible');
  expect((await ship(() => [bare.constructor, bare.toString]))()).toEqual([undefined, undefined]);
});

test('any mix of reads, calls and changes gives the answer of the driver', async () => {
  const subjects = ['o', 'o.a', 'o.a.b', 'alias', 'o.self', 'o.list[0]', 'o.child'];
  const operations = ['$.n', '$.n++', '$.sum()', '$.twice', '($.n = 5)', 'Object.keys($).join()', '($ === alias)', '$.extra', '($.extra = 1)', '(delete $.n)', '("n" in $)', '($ ? 1 : 0)', '$.viaSelf()'];
  const step = fc.tuple(fc.constantFrom(...subjects), fc.constantFrom(...operations), fc.boolean());
  const world = `
    class Node { n = 1; #m = 2; sum() { return this.n + this.#m++; } get twice() { return this.n * 2; } viaSelf() { return String(this.self?.n); } }
    const plain = () => ({ n: 3, sum() { return this.n + 1; }, get twice() { return this.sum() * 2; }, viaSelf: () => alias.n });
    const o = Object.assign(new Node(), { a: Object.assign(plain(), { b: new Node() }), child: Object.create(plain()) });
    const alias = o.a.b;
    Object.assign(o, { self: o, list: [o.a] });`;
  const property = fc.asyncProperty(fc.array(step, { minLength: 1, maxLength: 5 }), async (steps) => {
    const texts = steps.map(([subject, operation]) => operation.replaceAll('$', subject));
    const helpers = texts.map((text, i) => `const h${i} = () => ${text};`).join('');
    const body = texts.map((text, i) => (steps[i][2] ? `h${i}()` : text));
    const fn = new Function(`'use strict'; ${world} ${helpers} return () => [${body}];`)();
    expect((await ship(fn))()).toEqual(fn());
  });
  await fc.assert(property, { seed: 11, numRuns: 80 });
});
