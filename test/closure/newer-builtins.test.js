import { describe, expect, test } from 'vitest';
import { BACKENDS, launch, project, start } from '../support/index.js';

const growable = () => new ArrayBuffer(8, { maxByteLength: 16 });
const grown = (view) => (view.buffer.resize(12), [view.byteOffset, view.byteLength]);
const full = () => new ArrayBuffer(8, { maxByteLength: 8 });
const shrunk = (view) => (view.buffer.resize(4), view.byteLength);

/** How to make a value, and what to ask of it. */
const VALUES = {
  'a resizable buffer': [growable, ({ resizable, maxByteLength, byteLength }) => [resizable, maxByteLength, byteLength]],
  'a view that follows its buffer': [() => new Uint16Array(growable(), 2), grown],
  'an empty view that follows its buffer': [() => new Uint8Array(growable(), 8), grown],
  'a DataView that follows its buffer': [() => new DataView(growable()), grown],
  'a view of fixed length': [() => new Uint16Array(growable(), 2, 3), grown],
  'a DataView of fixed length': [() => new DataView(growable(), 0, 8), grown],
  'a view that follows a buffer at its largest': [() => new Uint8Array(full()), shrunk],
  'a view of fixed length on a buffer at its largest': [() => new Uint8Array(full(), 0, 8), shrunk],
  'an Intl.Locale': [() => new Intl.Locale('de-CH', { hourCycle: 'h12' }), (locale) => [locale.region, locale.hourCycle]],
  ...(Intl.DurationFormat && {
    'an Intl.DurationFormat': [() => new Intl.DurationFormat('de', { style: 'long' }), (it) => it.format({ hours: 1, minutes: 2 })],
    'a digital Intl.DurationFormat': [
      () => new Intl.DurationFormat('en', { style: 'digital', fractionalDigits: 2 }),
      (it) => it.format({ hours: 1, minutes: 2, milliseconds: 345 }),
    ],
  }),
  ...(globalThis.SuppressedError && {
    'a SuppressedError': [() => new SuppressedError(1, 2, 'both'), (it) => [it instanceof SuppressedError, it.error, it.suppressed]],
  }),
};

describe('newer built-ins', () => {
  test.for(Object.keys(VALUES))('%s is captured, and is a record', async (name) => {
    const [make, ask] = VALUES[name];
    const { sc } = start({ backend: 'inline' });
    const captured = make();
    expect(await sc.range(0, 1).map(() => ask(captured)).first()).toEqual(ask(make()));
    expect(ask(await sc.parallelize([make()]).repartition(1).first())).toEqual(ask(make()));
  });

  test.for(BACKENDS)('modules that need the prefix node: are imported on the %s backend', async (backend) => {
    const hasSqlite = process.getBuiltinModule('node:sqlite') !== undefined;
    const cwd = project({
      'main.mjs': `
        import { isSea } from 'node:sea';
        import * as runner from 'node:test';
        import { createContext } from 'stagelet';
        ${hasSqlite ? "import { DatabaseSync } from 'node:sqlite';" : ''}
        const sc = createContext({ executors: 1, backend: '${backend}' });
        const sum = () => ${hasSqlite ? "new DatabaseSync(':memory:').prepare('select 1 + 2 as n').get().n" : 3};
        console.log(JSON.stringify(await sc.range(0, 1).map(() => [isSea(), typeof runner.run, sum()]).first()));`,
    });
    const { stdout, stderr } = await launch(process.execPath, ['main.mjs'], { cwd }).ended;
    expect(stdout, stderr).toBe('[false,"function",3]\n');
  });
});
