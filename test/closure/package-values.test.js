import { expect, test } from 'vitest';
import { launch, project } from '../support/index.js';

// Each package here keeps the state of its values in one of the ways that real ones do.

async function answersOf(library, { value, use }) {
  const main = `import * as lib from 'lib';
    import { createContext } from 'stagelet';
    const sc = createContext({ executors: 1 });
    const [make, use] = [() => ${value}, ${use}];
    const value = make();
    const attempt = (job) => job().catch((error) => error.message);
    const captured = await attempt(async () => sc.range(0, 1).map(() => use(value)).first());
    const shuffled = await attempt(async () => sc.range(0, 1).map(make).repartition(1).map(use).first());
    const sent = await attempt(async () => sc.parallelize([make()]).map(use).first());
    console.log(JSON.stringify({ driver: use(value), captured, shuffled, sent }));`;
  const cwd = project({
    'node_modules/lib/package.json': '{ "type": "module", "version": "1.0.0", "exports": "./index.js" }',
    'node_modules/lib/index.js': library,
    'main.mjs': main,
  });
  const { stdout, stderr } = await launch(process.execPath, ['main.mjs'], { cwd }).ended;
  expect(stderr).toBe('');
  return JSON.parse(stdout);
}

test.for([
  [
    'a class that it does not export',
    `class Inner {} export const make = () => new Inner(); export const check = (it) => it instanceof Inner;`,
  ],
  [
    'a marker and a symbol of its own',
    `const NONE = {}, KEY = Symbol('key'); export class Box { held = NONE; [KEY] = KEY; }
    export const make = () => new Box(); export const check = (it) => it.held === NONE && it[KEY] === KEY;`,
  ],
  [
    'a WeakMap that its class never names',
    `const slots = new WeakMap(), made = new WeakSet(); export class Box {}
    export function make() { const it = new Box(); slots.set(it, { n: 1 }); made.add(it); return it; }
    export const check = (it) => slots.get(it)?.n === 1 && made.has(it);`,
  ],
  [
    'a constructor that a function makes',
    `const P = { digits() { return this.constructor.digits; } };
    export function clone(digits) { function Big() { this.constructor = Big; } return Object.assign(Big, { prototype: P, digits }); }
    export const Usual = clone(2); export const make = () => new (clone(5))(); export const check = (it) => it.digits() === 5 && it instanceof Usual;`,
  ],
  [
    'methods and defaults that it adds at the first use',
    `const defaults = {}; const getter = (key) => function () { return this[key]; };
    function define(key) { return function Type() { Type.prototype.read ??= getter(key); defaults.unit ??= 'm'; this.n = 1; }; }
    export const Box = define('n'); export const make = () => new Box(); export const check = (it) => it.read() + defaults.unit === '1m';`,
    ['captured'],
  ],
  [
    'a table that it fills as it runs',
    `const table = []; const lookUp = (id) => table[id];
    export function make() { const id = table.push('kept') - 1; return { read: () => lookUp(id) }; }
    export const check = (it) => it.read() === 'kept';`,
    ['captured'],
  ],
  [
    'a variable that its closures pass values through',
    `let current; const read = () => current;
    export const make = () => ({ run: (x) => ((current = x), read()) }); export const check = (it) => it.run(7) === 7;`,
    ['captured'],
  ],
  [
    'a WeakMap of its own for each value',
    `export function make() { const key = {}, seen = new WeakMap([[key, 1]]); return { read: () => seen.get(key) }; }
    export const check = (it) => it.read() === 1;`,
    ['captured'],
  ],
])('a value works where its package has %s', async ([, library, ways = ['captured', 'shuffled', 'sent']]) => {
  const answers = await answersOf(library, { value: 'lib.make()', use: '(it) => lib.check(it)' });
  for (const way of ['driver', ...ways]) expect([way, answers[way]]).toEqual([way, true]);
});

test('the markers that a package exports are its own in a task', async () => {
  const library = `export const STOP = Symbol(), EMPTY = {}, NEVER = Object.freeze({ status: 1 });
    export const check = (...all) => [STOP, EMPTY, NEVER].every((it, i) => it === all[i]);`;
  const answers = await answersOf(library, { value: '0', use: '() => { const all = [lib.STOP, lib.EMPTY, lib.NEVER]; return lib.check(...all); }' });
  expect(answers).toEqual({ driver: true, captured: true, shuffled: true, sent: true });
});

test("a record may not hold a package's closure over the record", async () => {
  const library = `export class Box { constructor() { let n = 0; this.next = () => ++n; } }`;
  const { shuffled, sent } = await answersOf(library, { value: 'new lib.Box()', use: '(it) => it.next()' });
  for (const message of [shuffled, sent]) expect(message).toMatch(/`next` is a function.*plain data/);
});

test('a value that needs what its package defines at the first use, out of sight, fails with a remedy', async () => {
  const library = `const parts = {};
    export function make() { if (!parts.one) Object.defineProperty(parts, 'one', { value: () => 1, enumerable: true }); return { read: parts.one }; }
    export const check = (it) => it.read() === 1;`;
  const { captured } = await answersOf(library, { value: 'lib.make()', use: '(it) => lib.check(it)' });
  expect(captured).toMatch(/'lib' has no .*one here.*importOnExecutors/);
});
