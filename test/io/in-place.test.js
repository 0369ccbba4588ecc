// The commit that works file by file, on a store in memory, with a kill, a stall or a failure at every one of its requests.
import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { InPlaceCommit } from '../../src/output/in-place.ts';

const OLD = ['day=a/old', 'day=c/old'];
const MODES = ['error', 'overwrite', 'append', 'overwritePartitions'];
const never = new Promise(() => {});

/** A folder, and saves to it that each write `day=a` and `day=b`. `meddle` is given the number of each request, and makes it. */
function world(old) {
  const files = new Set(old.length > 0 ? [...old, '_SUCCESS'] : []);
  const warnings = [];
  const clock = { after: (_, callback) => void setImmediate(callback) };
  const run = { check() {}, unlessCancelled: (promise) => promise };
  async function save(id, mode, meddle = (_, make) => make(), folders = ['day=a/', 'day=b/']) {
    let count = 0;
    const request = (effect) => async (...args) => meddle(count++, () => effect(...args));
    const store = {
      contentsOf: request(() => [...files].sort().map((name) => `out/${name}`)),
      putEmpty: request((path) => void files.add(path.slice(4))),
      remove: request((path) => void files.delete(path.slice(4))),
    };
    const ports = { clock, chance: { id: () => id, random: () => 0.5 }, warn: (message) => warnings.push(message) };
    const commit = new InPlaceCommit(store, ports, run, { path: 'out', mode, partitionBy: ['day'] });
    await commit.prepare();
    const receipts = folders.map((folder) => ({ partition: 0, folder }));
    await commit.commit({ receipts, extension: '.csv', place: (_, path) => store.putEmpty(path) });
  }
  const data = () => [...files].filter((name) => name.startsWith('day=')).sort();
  const isMarked = () => [...files].some((name) => name.startsWith('_COMMITTING'));
  return { files, warnings, save, data, isMarked };
}

function after(old, id, mode) {
  const kept = { error: [], overwrite: [], append: old, overwritePartitions: old.filter((name) => !/^day=[ab]/.test(name)) }[mode];
  return [...kept, `day=a/part-00000-${id}.csv`, `day=b/part-00000-${id}.csv`].sort();
}

/** Runs a save until a request, and leaves it there. Says whether it got so far. */
const killedAt = (step, start) =>
  new Promise((resolve, reject) => start((at, make) => (at < step ? make() : (resolve(true), never))).then(() => resolve(false), reject));

const MOST_REQUESTS = 14;
const pairsBelow = (limit) => Array.from({ length: limit * limit }, (_, index) => [Math.floor(index / limit), index % limit]);

/** Fails some requests. `tookEffect` says by the number of each whether it is carried out even so. */
const failing = (tookEffect) => (at, make) => {
  if (!(at in tookEffect)) return make();
  if (tookEffect[at]) make();
  throw new Error('refused');
};

describe.each(MODES)('%s', (mode) => {
  const old = mode === 'error' ? [] : OLD;
  const mend = ({ save }, id, meddle) => save(id, 'append', meddle, []);
  /** The outputs that a save's ending allows, once the folder is mended. */
  const outputsClaimedBy = (error, id) => {
    if (/may or may not have taken effect/.test(error?.message)) return [old, after(old, id, mode)];
    return [!error || /All the new parts are in/.test(error.message) ? after(old, id, mode) : old];
  };

  test('O6, O7: after a kill at any step, and one in the mending, the next save leaves the old output or the new', async () => {
    const endings = new Set();
    for (let step = 0, wasKilled = true; wasKilled; step++) {
      for (let second = 0, again = true; again; second++) {
        const out = world(old);
        wasKilled = await killedAt(step, (meddle) => out.save('one', mode, meddle));
        const [wasMarked, found] = [out.isMarked(), out.data()];
        if (!wasMarked) expect([old, after(old, 'one', mode)]).toContainEqual(found);
        again = await killedAt(second, (meddle) => mend(out, 'two', meddle));
        await mend(out, 'three');
        expect([out.isMarked(), out.files.has('_SUCCESS')]).toEqual([false, true]);
        // An append that left its marker has not happened, so running it again adds nothing twice.
        const allowed = !wasMarked ? [found] : mode.startsWith('overwrite') ? [old, after(old, 'one', mode)] : [old];
        expect(allowed).toContainEqual(out.data());
        if (wasMarked) endings.add(String(out.data()));
      }
    }
    expect(endings.size).toBe(mode.startsWith('overwrite') ? 2 : 1);
  });

  test('O7: the same save, run again after a kill that left its marker, gives what one run would', async () => {
    for (let step = 0, wasKilled = true; wasKilled; step++) {
      const out = world(old);
      wasKilled = await killedAt(step, (meddle) => out.save('one', mode, meddle));
      if (!out.isMarked()) continue;
      await out.save('two', mode);
      expect([out.data(), out.isMarked()]).toEqual([after(old, 'two', mode), false]);
    }
  });

  test.each([false, true])('O5: a request that fails leaves the old output whole, or the new (it took effect: %s)', async (tookEffect) => {
    for (let step = 0, hasFailed = true; hasFailed; step++) {
      const out = world(old);
      hasFailed = false;
      const error = await out.save('one', mode, (at, make) => {
        if (at !== step) return make();
        hasFailed = true;
        if (tookEffect) make();
        throw new Error('refused');
      }).catch((error) => error);
      if (/may remain/.test(error?.message)) {
        await mend(out, 'two');
        expect(outputsClaimedBy(error, 'one')).toContainEqual(out.data());
      } else {
        expect(out.data()).toEqual(error ? old : after(old, 'one', mode));
        expect([out.isMarked(), out.files.has('_SUCCESS')]).toEqual([false, out.data().length > 0]);
      }
    }
  });

  test('O5, O6: after any two requests have failed, the output is whole or has a marker', async () => {
    for (const [firstTookEffect, secondTookEffect] of [[false, false], [false, true], [true, false], [true, true]]) {
      for (const [first, second] of pairsBelow(MOST_REQUESTS).filter(([first, second]) => first < second)) {
        const out = world(old);
        const error = await out.save('one', mode, failing({ [first]: firstTookEffect, [second]: secondTookEffect })).catch((error) => error);
        if (out.isMarked()) continue;
        const isIn = !error || /All the new parts are in|may or may not have taken effect/.test(error.message);
        expect([out.data(), out.files.has('_SUCCESS')]).toEqual([isIn ? after(old, 'one', mode) : old, isIn || old.length > 0]);
      }
    }
  });

  test('O7: a save that is taken for dead notices a mending that has failed half way', async () => {
    for (const [stall, failure] of pairsBelow(MOST_REQUESTS)) {
      const out = world(old);
      const stalling = async (at, make) => (at === stall && (await mend(out, 'two', failing({ [failure]: false })).catch(() => {})), make());
      const error = await out.save('slow', mode, stalling).catch((error) => error);
      if (out.isMarked()) await mend(out, 'three');
      // Only a save that replaces may be left in doubt, since it can be run again.
      expect(outputsClaimedBy(error, 'slow').slice(0, mode.startsWith('overwrite') ? 2 : 1)).toContainEqual(out.data());
      if (out.data().length > 0) expect(out.files).toContain('_SUCCESS');
    }
  });

  test('O7: a save that is mended and then meets failures claims no more than it knows', async () => {
    for (const [stall, failure] of pairsBelow(MOST_REQUESTS).filter(([stall, failure]) => stall <= failure)) {
      const out = world(old);
      const fail = failing({ [failure]: false, [failure + 1]: false });
      const error = await out.save('slow', mode, async (at, make) => (at === stall && (await mend(out, 'two')), fail(at, make))).catch((error) => error);
      // A warning tells of a save that could not be checked or undone, which may leave either.
      if (out.warnings.length > 0) continue;
      if (out.isMarked()) await mend(out, 'three');
      expect(outputsClaimedBy(error, 'slow'), error?.message).toContainEqual(out.data());
    }
  });

  test('O7: a save that stalls at any step, is taken for dead and wakes at any step of the mending, succeeds whole or not at all', async () => {
    const outcomes = new Set();
    for (let step = 0, hasStalled = true; hasStalled; step++) {
      for (let wakeAt = 0; wakeAt < 16; wakeAt++) {
        const out = world(old);
        let [wake, mending] = [];
        const woken = new Promise((resolve) => (wake = resolve));
        hasStalled = false;
        const error = await out.save('slow', mode, async (at, make) => {
          if (at === step) {
            hasStalled = true;
            // The mender lets the other save run as far as it can before it goes on.
            const letRun = async (other, next) => (other === wakeAt && (wake(), await new Promise(setImmediate)), next());
            mending = mend(out, 'two', letRun).finally(wake);
          }
          if (at >= step) await woken;
          return make();
        }).catch((error) => error);
        await mending;
        // The save that mends also makes an output, if it comes first.
        if (error) expect(error.message).toMatch(mode === 'error' ? /Another save|exists already/ : /Another save/);
        expect([out.data(), out.isMarked()]).toEqual([error ? old : after(old, 'slow', mode), false]);
        outcomes.add(!error);
      }
    }
    expect(outcomes.size).toBe(2);
  });
});

test('O7: two commits at once take turns, in whatever order their requests arrive', async () => {
  const PREPARING_REQUESTS = 2;
  const seen = { bothMarked: 0, bothSaved: 0 };
  const mode = fc.constantFrom(...MODES);
  const race = fc.asyncProperty(mode, mode, fc.array(fc.nat(1), { minLength: 40, maxLength: 40 }), async (firstMode, secondMode, turns) => {
    const saves = [['one', firstMode], ['two', secondMode]];
    const old = firstMode === 'error' || secondMode === 'error' ? [] : OLD;
    const out = world(old);
    const requests = [[], []];
    const errors = [];
    let running = saves.length;
    for (const [side, [id, mode]] of saves.entries()) {
      const queued = (at, make) => (at < PREPARING_REQUESTS ? make() : new Promise((resolve) => requests[side].push(() => resolve(make()))));
      void out.save(id, mode, queued).catch((error) => (errors[side] = error)).finally(() => running--);
    }
    const resultOf = (order) => String(order.reduce((files, [id, mode]) => after(files, id, mode), old));
    const visible = [[], [saves[0]], [saves[1]], saves, saves.toReversed()].map(resultOf);
    for (let turn = 0; running > 0; turn++) {
      await new Promise(setImmediate);
      const side = turns[turn] ?? 0;
      (requests[side].shift() ?? requests[1 - side].shift())?.();
      if (!out.isMarked()) expect(visible).toContain(String(out.data()));
      if (saves.every(([id]) => out.files.has(`_COMMITTING-${id}.adding`))) seen.bothMarked++;
    }
    const winners = saves.filter((_, side) => !errors[side]);
    const orders = [winners, winners.toReversed()].filter((order) => order[1]?.[1] !== 'error');
    expect(orders.map(resultOf)).toContain(String(out.data()));
    expect([winners.length > 0, out.isMarked(), out.files.has('_SUCCESS')]).toEqual([true, false, true]);
    errors.forEach((error, side) => expect(error.message).toMatch(saves[side][1] === 'error' ? /Another save|exists already/ : /Another save/));
    if (winners.length === 2) seen.bothSaved++;
  });
  await fc.assert(race, { seed: 1, numRuns: 300, unbiased: true });
  expect(Math.min(seen.bothMarked, seen.bothSaved)).toBeGreaterThan(100);
});

test('O7: a save that a mender has finished keeps its parts when the next save replaces some of them', async () => {
  const LISTING_AFTER_DECISION = 9;
  const overtaken = async (folders) => {
    const out = world(OLD);
    const stalling = async (at, make) => (at === LISTING_AFTER_DECISION && (await out.save('two', 'overwritePartitions', undefined, folders)), make());
    return [await out.save('slow', 'overwrite', stalling).catch(({ message }) => message), out.data(), out.isMarked()];
  };
  expect(await overtaken(['day=a/'])).toEqual([undefined, ['day=a/part-00000-two.csv', 'day=b/part-00000-slow.csv'], false]);
  expect(await overtaken(['day=a/', 'day=b/'])).toEqual([expect.stringContaining('may have replaced old files'), after([], 'two', 'append'), false]);
});

test('O7: an append succeeds if the next save replaces some of its parts, and warns if it cannot look at them', async () => {
  const LAST_LISTING = 10;
  const out = world(OLD);
  await out.save('slow', 'append', async (at, make) => (at === LAST_LISTING && (await out.save('two', 'overwritePartitions', undefined, ['day=a/'])), make()));
  expect([out.data(), out.warnings]).toEqual([['day=a/part-00000-two.csv', 'day=b/part-00000-slow.csv', 'day=c/old'], []]);
  await out.save('blind', 'append', failing({ [LAST_LISTING]: false }));
  expect(out.warnings).toEqual([expect.stringContaining("see that it has 2 parts with 'blind' in their names")]);
});

test('a marker that does not tell which parts are new keeps an append away, and gives way to an overwrite', async () => {
  const out = world([...OLD, '_COMMITTING-earlier']);
  await expect(out.save('one', 'append')).rejects.toThrow('_COMMITTING-earlier was left there');
  expect(out.data()).toEqual(OLD);
  await out.save('two', 'overwrite');
  expect([out.data(), out.isMarked()]).toEqual([after(OLD, 'two', 'overwrite'), false]);
});
