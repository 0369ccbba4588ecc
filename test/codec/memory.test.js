import * as fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { detachStrings, estimateBatchSize, estimateSize } from '../../src/codec/index.ts';
import { lists, portrait, settings } from './arbitraries.js';

const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));

function tangle() {
  const node = { text: 'long enough to be a slice', links: [] };
  for (let i = 0; i < 1000; i++) node.links.push(node);
  return node;
}

const guarded = () => ({ get field() { throw new Error('the getter ran'); } });

describe('size estimates', () => {
  it('are whole numbers that depend on the value alone', () => {
    fc.assert(fc.property(lists, (records) => {
      const size = estimateBatchSize(records);
      return Number.isInteger(size) && size >= 8 * records.length && size === estimateBatchSize(records);
    }), settings);
  });

  // The bytes for each record, with its pointer, are what the heap of Node 20 grew by.
  it.each([
    ['integers', (i) => i, 8],
    ['strings', (i) => String(i).padEnd(100), 128],
    ['pairs', (i) => [String(i).padEnd(8), i], 96],
    ['points', (i) => times(8, (d) => i + d / 9), 120],
    ['objects', (i) => ({ id: i, name: String(i).padEnd(12), score: i + 0.5 }), 104],
  ])('are near the heap size of %s', (_name, make, bytes) => {
    expect(Math.abs(estimateBatchSize(times(20_000, make)) / 20_000 / bytes - 1)).toBeLessThan(0.3);
  });

  it.each([
    ['string', (text) => text, 1e7],
    ['pair', (text) => [1, text], 1e7],
    ['object', (text) => ({ id: 1, text }), 1e4],
  ])('count one huge %s at most once, wherever it is', (_name, wrap, least) => {
    const huge = wrap('x'.repeat(1e7));
    for (let at = 0; at < 300; at++) {
      const size = estimateBatchSize(times(300, (i) => (i === at ? huge : wrap('small'))));
      expect(size).toBeLessThan(1.1e7);
      expect(size).toBeGreaterThan(least);
    }
  });

  it('do not take a common heavy record for a rare one', () => {
    const records = times(4000, (i) => ({ text: i % 19 === 0 ? String(i).padEnd(50_000) : 'small' }));
    expect(Math.abs(estimateBatchSize(records) / 10.7e6 - 1)).toBeLessThan(0.5);
  });

  it('count collections and buffers', () => {
    expect(estimateSize(new Map(times(1000, (i) => [i, new Float64Array(1000)]))) / 8e6).toBeCloseTo(1, 1);
    expect(estimateSize(new Set(times(1000, (i) => String(i).padEnd(2000, '€')))) / 4e6).toBeCloseTo(1, 1);
  });

  it('survive cycles, depth and getters', () => {
    let list = null;
    for (let i = 0; i < 100_000; i++) list = [list];
    expect(estimateSize(tangle())).toBeLessThan(20_000);
    expect(estimateSize(list)).toBeGreaterThan(0);
    expect(estimateBatchSize(times(100, guarded))).toBeGreaterThan(0);
  });
});

describe('detachStrings', () => {
  it('changes nothing that a program can see', () => {
    fc.assert(fc.property(lists, (records) => {
      const before = portrait(records);
      detachStrings(records);
      expect(portrait(records)).toBe(before);
    }), settings);
  });

  it('survives cycles, frozen records and getters', () => {
    const text = 'long enough to be a slice';
    const records = [tangle(), Object.freeze([text]), Object.freeze({ text }), guarded()];
    detachStrings(records);
    expect([records[0].text, records[1][0], records[2].text]).toEqual([text, text, text]);
  });
});
