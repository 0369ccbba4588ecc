import { expect, onTestFinished, test } from 'vitest';
import { BACKENDS, start } from '../support/index.js';

/** A context, and the warnings that it gives. */
function watched(options) {
  const warnings = [];
  const listen = ({ message }) => warnings.push(message);
  process.on('warning', listen);
  onTestFinished(() => process.off('warning', listen));
  return { ...start({ executors: 1, ...options }), warnings };
}

const Level = { LOW: { name: 'low' }, HIGH: { name: 'high' } };
const levelOf = (x) => (x > 1 ? Level.HIGH : Level.LOW);

test.for(BACKENDS)('an object is the same in all functions of a stage, on %s', async (backend) => {
  const { sc, warnings } = watched({ backend });
  const levels = sc.range(0, 5, 1, 2).map(levelOf);
  const urgent = new Set([Level.HIGH]);
  expect(await levels.filter((level) => level === Level.HIGH).count()).toBe(3);
  expect(await levels.filter((level) => urgent.has(level)).count()).toBe(3);
  expect(await levels.map((level) => Object.values(Level).indexOf(level)).collect()).toEqual([0, 0, 1, 1, 1]);
  expect(await sc.runJob(levels, async (_, all) => (await all.toArray()).includes(Level.LOW))).toEqual([true, false]);
  expect(warnings).toEqual([]);
});

test('the members of an enum class, an empty marker and a function are the same too', async () => {
  class Suit {
    static HEARTS = new Suit('hearts');
    static SPADES = new Suit('spades');
    constructor(name) {
      this.name = name;
    }
    get isRed() {
      return this === Suit.HEARTS;
    }
  }
  const [MISSING, NONE, handlers] = [{}, [], { even: (x) => x }];
  const { sc, warnings } = watched();
  const made = sc.range(0, 1).map(() => [Suit.HEARTS, MISSING, handlers.even, NONE]);
  const tests = made.map(([suit, marker, handler]) => [suit === Suit.HEARTS, suit.isRed, marker === MISSING, handler === handlers.even]);
  expect(await tests.collect()).toEqual([[true, true, true, true]]);
  expect(warnings).toEqual([]);
});

test('A29 an object that changed between two calls is as each call saw it, and its unchanged parts are shared', async () => {
  const { sc, warnings } = watched();
  const table = { rate: { n: 1 }, fixed: {} };
  const first = sc.range(0, 1).map(() => ({ ...table }));
  table.rate.n = 2;
  const second = first.map(({ rate, fixed }) => [rate.n, JSON.stringify(table.rate), fixed === table.fixed, rate === table.rate]);
  expect(await second.collect()).toEqual([[1, '{"n":2}', true, false]]);
  expect(warnings).toEqual([expect.stringMatching(/`table.rate` by identity.*a copy of its own/)]);
});

test('A29 what a function changes is its own, in each attempt', async () => {
  const { sc } = watched();
  const [seen, state, counts] = [new Set([-1]), { n: 0, log: [0] }, { a: 0 }];
  const note = (log, x) => log.push(x);
  const step = (x) => (seen.has(x) ? -1 : (seen.add(x), state.n++, counts['a'.trim()]++, note(state.log, x), x));
  const twice = sc.parallelize([1, 2, 1, 2], 2).map(step).map(step);
  const last = twice.map((x) => [x, seen.size, state.n, counts.a, state.log.length]);
  expect(await last.collect()).toEqual([1, 2, 1, 2].map((x) => [x, 1, 0, 0, 1]));
});

test('A29 a change between two calls is seen in the properties of an array, and in what a class captured', async () => {
  let factor = 2;
  class Times {
    static of(x) {
      return x * factor;
    }
    of(x) {
      return x * factor;
    }
  }
  class Weights extends Float64Array {}
  const [list, weights, times] = [Object.assign([1], { factor }), Object.assign(new Weights(1), { factor }), [new Times()]];
  const viaClass = () => Times.of(1);
  const look = (seen) => [...seen, [list.factor, weights.factor, times.at(0).of(1), viaClass()]];
  const first = watched().sc.parallelize([[]]).map(look);
  factor = list.factor = weights.factor = 10;
  expect(await first.map(look).first()).toEqual([Array(4).fill(2), Array(4).fill(10)]);
});

const bump = (counter) => ++counter.n;
const tools = { bump: (counter) => bump(counter) };

test.for([
  ['a helper', (state) => () => bump(state)],
  ['a helper of a helper, called as compilers do', (state) => () => (0, tools.bump)(state)],
  ['another name', (state) => () => { const own = state ?? {}; return ++own.n; }],
  ['Object.assign', (state) => () => Object.assign(state, { n: state.n + 1 }).n],
  ['a loop', (state, all = [state]) => () => { for (const each of all) return ++each.n; }],
  ['a callback', (state, all = [state]) => () => all.map((each) => bump(each))[0]],
  ['a Map', (state, all = new Map([[1, state]])) => () => ++all.get(1).n],
  ['a computed member', (_, all = { a: [] }) => () => all['a'.trim()].push(0)],
])('A29 what a function changes through %s is its own', async ([, make]) => {
  const next = make({ n: 0 });
  const twice = watched({ backend: 'inline' }).sc.range(0, 2, 1, 1).map(() => next());
  expect(await twice.map((n) => [n, next()]).collect()).toEqual([[1, 1], [2, 2]]);
});

test('an object with an empty list in it, or of a class, is the same in all functions of a stage', async () => {
  class Rank {
    isTop() {}
  }
  const Role = { GUEST: { rights: [], rank: new Rank() } };
  const { sc, warnings } = watched({ backend: 'inline' });
  const guests = sc.range(0, 2).map(() => Role.GUEST);
  expect([await guests.filter((role) => role === Role.GUEST).count(), warnings]).toEqual([2, []]);
});

const same = (a, b) => a === b;

test.for([
  ['a pattern', (level) => { const { HIGH } = Level; return level === HIGH; }],
  ['another name', (level) => { const high = Level.HIGH; return level === high; }],
  ['a list', (level) => [Level.HIGH].includes(level)],
  ['a helper', (level) => same(level, Level.HIGH)],
  ['a method of the record', (level) => level.valueOf() === Level.HIGH],
])('a test of identity through %s warns after a shuffle', async ([, isHigh]) => {
  const { sc, warnings } = watched({ backend: 'inline' });
  await sc.range(0, 4).map(levelOf).repartition(2).filter(isHigh).count();
  expect(warnings).toEqual([expect.stringContaining('`Level.HIGH` by identity')]);
});

test('a search among captured objects for one of them, for a default or for bytes does not warn', async () => {
  const [centres, magic, MISSING] = [[{ x: 1 }, { x: 5 }], Buffer.from('a'), {}];
  const nearest = (x) => {
    let best = centres[0];
    for (const centre of centres) if (Math.abs(centre.x - x) < Math.abs(best.x - x)) best = centre;
    return centres.indexOf(best);
  };
  const { sc, warnings } = watched({ backend: 'inline' });
  expect(await sc.parallelize([6]).map(nearest).repartition(2).map(nearest).collect()).toEqual([0]);
  const look = (bytes) => {
    const name = bytes.name ?? MISSING;
    return [bytes.includes(magic), name === MISSING];
  };
  expect(await sc.parallelize([Buffer.from('bar')]).map(look).collect()).toEqual([[true, true]]);
  expect(warnings).toEqual([]);
});

test('C5 functions that share an object count apart with the accumulator in it', async () => {
  const { sc } = watched();
  const tools = { calls: sc.accumulator(0) };
  const count = (x) => (Object.values(tools)[0].add(1), x);
  const once = sc.range(0, 4).map(count);
  await once.count();
  await once.map(count).count();
  expect(tools.calls.value).toBe(8);
});

test.for([
  ['a shuffle', (sc) => sc.range(0, 4).map(levelOf).repartition(2), /pass through a shuffle or a cache/],
  ['a cache', (sc) => sc.range(0, 4).map(levelOf).cache(), /pass through a shuffle or a cache/],
  ['parallelize', (sc) => sc.parallelize([Level.HIGH]), /were made elsewhere/],
])('a test of identity after %s warns once', async ([, source, why]) => {
  const { sc, warnings } = watched();
  const high = source(sc).filter((level) => level === Level.HIGH);
  await high.count();
  await high.count();
  expect(warnings).toEqual([expect.stringMatching(/filter\(\) looks for `Level.HIGH` by identity.*Compare a field/)]);
  expect(warnings[0]).toMatch(why);
  expect(await source(sc).filter((level) => level.name === Level.HIGH.name).count()).toBeGreaterThan(0);
  expect(warnings).toHaveLength(1);
});

test('a search among objects after a shuffle warns, and a test inside one function does not', async () => {
  const { sc, warnings } = watched();
  const isHigh = (x) => levelOf(x) === Level.HIGH;
  expect(await sc.range(0, 4).filter(isHigh).repartition(2).filter(isHigh).count()).toBe(2);
  expect(warnings).toEqual([]);
  const weights = new Map([[Level.HIGH, 2]]);
  await sc.range(0, 4).keyBy(levelOf).groupByKey().map(([level]) => weights.get(level)).collect();
  expect(warnings).toEqual([expect.stringContaining('`weights` by identity')]);
});

test('a table that is too large to share warns', async () => {
  const { sc, warnings } = watched();
  const rows = Array.from({ length: 110_000 }, (_, id) => ({ id }));
  await sc.range(0, 2).map((id) => rows[id]).filter((row) => row === rows[0]).count();
  expect(warnings).toEqual([expect.stringMatching(/`rows` by identity.*is large/)]);
});
