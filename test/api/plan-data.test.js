import { expect, test } from 'vitest';
import { capture } from '../../src/closure/index.ts';
import { fingerprintOf } from '../../src/plan/fingerprint.ts';
import { determinismOf, foldPlan, layOut, lineageOf, propertiesOf } from '../../src/plan/index.ts';
import { Packed } from '../../src/plan/packed.ts';

// No context is created here: a plan is data, and needs no scheduler.

let ids = 0;
const node = (operator, ...inputs) => ({ rddId: ids++, method: operator.kind, callSite: `main.js:${ids}`, operator, inputs });
const pack = (fn) => new Packed(capture(fn, { name: 'a function', isInline: true }));
const identify = ({ bytes }) => Buffer.from(bytes).toString('hex');

function sums({ start = 0, divisor = 3 } = {}) {
  const numbers = node({ kind: 'range', start, step: 1, planning: { length: 100, partitionCount: 4 } });
  const pairs = node({ kind: 'keyBy', fn: pack((x) => x % divisor) }, numbers);
  const combining = { kind: 'reduce', merge: pack((a, b) => a + b) };
  const totals = node({ kind: 'combine', combining, planning: { rule: 'default' } }, pairs);
  return node({ kind: 'filter', fn: pack(([, sum]) => sum > 0) }, totals);
}

test('the operators of a plan, and their properties, can be read', () => {
  expect(lineageOf(sums()).map(({ operator }) => [operator.kind, propertiesOf(operator)])).toEqual([
    ['range', {}],
    ['keyBy', { isPerRecord: true }],
    ['combine', { mayShuffle: true }],
    ['filter', { isPerRecord: true, keepsPartitioner: true }],
  ]);
});

test('a plan can be laid out', async () => {
  const laidOut = [];
  for (const { method, operator } of lineageOf(node({ kind: 'glom' }, sums()))) {
    const inputs = laidOut.slice(-1);
    const layout = await layOut(operator, { method, inputs });
    laidOut.push({ layout, inputs, determinism: determinismOf(operator, { layout, inputs }) });
  }
  expect(laidOut.map(({ layout, determinism }) => [layout.partitionCount, layout.partitioning?.routing.kind, determinism])).toEqual([
    [4, undefined, 'determinate'],
    [4, undefined, 'determinate'],
    [4, 'hash', 'unordered'],
    [4, 'hash', 'unordered'],
    [4, undefined, 'indeterminate'],
  ]);
});

test('a fingerprint follows parameters and captured values, but not ids or call sites', () => {
  const prints = [sums(), sums(), sums({ start: 1 }), sums({ divisor: 4 })].map((plan) => fingerprintOf(plan, identify));
  expect(prints.map((print) => prints.indexOf(print))).toEqual([0, 0, 2, 3]);
});

test('a rewrite gives a new plan, in which a shared input is still shared', () => {
  const shared = sums();
  const plan = node({ kind: 'union' }, shared, node({ kind: 'keys' }, shared));
  const before = fingerprintOf(plan, identify);
  const unfiltered = foldPlan(plan, (each, inputs) => (each.operator.kind === 'filter' ? inputs[0] : { ...each, inputs }));
  expect(lineageOf(unfiltered).map(({ operator }) => operator.kind)).toEqual(['range', 'keyBy', 'combine', 'keys', 'union']);
  expect(fingerprintOf(unfiltered, identify)).not.toBe(before);
  expect(fingerprintOf(plan, identify)).toBe(before);
});
