import { describe, expect, it, onTestFinished } from 'vitest';
import { start } from '../support/index.js';

function watched() {
  const warnings = [];
  const listener = ({ name, message }) => name === 'StageletWarning' && warnings.push(message);
  process.on('warning', listener);
  onTestFinished(() => void process.off('warning', listener));
  const { sc } = start({ backend: 'inline', executors: 1 });
  return { sc, seen: () => new Promise((resolve) => setImmediate(resolve, warnings)) };
}

class Lazy {
  text = undefined;
  _reads = 0;
  constructor(n) {
    this.n = n;
  }
  describe() {
    this._reads++;
    this.words ??= ['number'];
    return (this.text ??= `${this.words[0]} ${this.n}`);
  }
}

const rowOf = (n) => ({ n, tags: [3, 1, 2], day: new Date(n), seen: new Map([[1, 1]]), bytes: new Uint8Array(4), lazy: new Lazy(n), nan: NaN });

const CHANGES = {
  'a field': [(row) => row.n++, /the field 'n' was 0 and is now 1/],
  'a new field': [(row) => (row.extra = 1), /the contents of \{ n: 0/],
  'the order of an array': [(row) => row.tags.sort(), /element 0 was 3 and is now 1/],
  'a date': [(row) => row.day.setTime(-1), /the contents of 1969/],
  'a Map': [(row) => row.seen.set(2, 2), /the contents of Map/],
  'a typed array': [(row) => row.bytes.fill(1), /the contents of Uint8Array/],
  'an instance': [(row) => row.lazy.n--, /the field 'n' was 0 and is now -1/],
};

describe('a task that changes', () => {
  it.each(Object.keys(CHANGES))('%s in a cached record gets one warning', async (name) => {
    const [change, description] = CHANGES[name];
    const { sc, seen } = watched();
    const rows = sc.range(0, 1000, 1, 3).map(rowOf).cache();
    await rows.count();
    expect(await seen()).toEqual([]);
    await rows.map(change).count();
    const warnings = await seen();
    expect(warnings).toEqual([expect.stringMatching(description)]);
    expect(warnings[0]).toContain(`cached record of RDD ${rows.id}`);
  });

  it.each(Object.keys(CHANGES))('%s in a broadcast gets one warning', async (name) => {
    const [change, description] = CHANGES[name];
    const { sc, seen } = watched();
    const table = sc.broadcast(new Map(Array.from({ length: 300 }, (_, n) => [n, rowOf(n)])));
    const numbers = sc.range(0, 3, 1, 3);
    await numbers.map((n) => table.value.get(n).lazy.describe()).count();
    expect(await seen()).toEqual([]);
    await numbers.map(() => change(table.value.get(0))).count();
    const warnings = await seen();
    expect(warnings).toEqual([expect.stringMatching(description)]);
    expect(warnings[0]).toContain('changed the value of broadcast');
  });

  it('only copies, or what an instance works out lazily, gets none', async () => {
    const { sc, seen } = watched();
    const rows = sc.range(0, 1000, 1, 3).map(rowOf).cache();
    await rows.map((row) => row.lazy.describe()).count();
    await rows.keyBy(({ n }) => n % 3).reduceByKey((a, b) => Object.assign(a, { n: a.n + b.n })).count();
    await rows.mapBatches((batch) => batch.reverse()).count();
    await rows.map((row) => ({ ...row })).persist('MEMORY_ONLY_SER').map((row) => row.n++).count();
    expect(await seen()).toEqual([]);
  });
});
