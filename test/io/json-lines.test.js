import { readFileSync } from 'node:fs';
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { fileOf, read, write } from './helpers.js';

test('a mark, CRLF and empty rows read like a clean file', async () => {
  const path = fileOf('\ufeff{"a":1}\r\n\r\n  \nnull\n[2]');
  expect(await read('jsonLines', path, { partitions: 5 })).toEqual([{ a: 1 }, null, [2]]);
});

test('a bad line fails with its number, or is reported', async () => {
  const path = fileOf('1\n\n{"a":\n4\n');
  await expect(read('jsonLines', path, { partitions: 4 })).rejects.toThrow(`${path}, line 3: it is not one whole JSON`);
  const bad = [];
  expect(await read('jsonLines', path, { partitions: 12, onBadRecord: (record) => bad.push(record) })).toEqual([1, 4]);
  expect(bad).toMatchObject([{ file: path, line: 3, text: '{"a":' }]);
});

test('an integer that a number would round becomes a bigint', async () => {
  const line =
    '{"id":9007199254740993,"__proto__":[-9007199254740993],"n":9007199254740991,"s":"\\" 9007199254740993"}';
  const [record] = await read('jsonLines', fileOf(line));
  expect(Object.values(record)).toEqual([
    9007199254740993n,
    [-9007199254740993n],
    9007199254740991,
    '" 9007199254740993',
  ]);
});

test('NaN and Infinity are read as Python writes them', async () => {
  const lines = ['{"a": NaN, "b": [Infinity, -Infinity], "NaN": "\\" NaN", "id": 9007199254740993}', 'NaN'];
  expect(await read('jsonLines', fileOf(lines.join('\n')))).toEqual([{ a: NaN, b: [Infinity, -Infinity], NaN: '" NaN', id: 9007199254740993n }, NaN]);
  for (const line of ['[1NaN]', '[-NaN]', '{NaN: 1}', '[NaN', '[NaN.5]', 'Infinitye5', '[nan]'])
    await expect(read('jsonLines', fileOf(line)), line).rejects.toThrow('it is not one whole JSON value');
});

test('what is written is read back', async () => {
  const values = fc.array(fc.oneof(fc.jsonValue({ maxDepth: 3 }), fc.bigInt({ min: 2n ** 53n, max: 2n ** 70n })));
  const withoutNegativeZero = (value) => (typeof value === 'bigint' ? value : JSON.parse(JSON.stringify(value)));
  const property = fc.asyncProperty(values, fc.boolean(), async (records, gzip) => {
    expect(await read('jsonLines', await write('jsonLines', [records], { gzip }))).toEqual(
      records.map(withoutNegativeZero),
    );
  });
  await fc.assert(property, { seed: 6, numRuns: 100, examples: [[[1e20, { a: [2 ** 60] }], false]] });
});

test('values that JSON.stringify would lose are kept or refused', async () => {
  const record = {
    map: new Map([['a', 1]]),
    pairs: new Map([[1, 2]]),
    set: new Set([1]),
    nan: NaN,
    bytes: Buffer.from('hi'),
  };
  const path = await write('jsonLines', [[record, ['key', undefined]]]);
  expect(readFileSync(path, 'utf8')).toBe(
    '{"map":{"a":1},"pairs":[[1,2]],"set":[1],"nan":"NaN","bytes":"aGk="}\n["key",null]\n',
  );
  await expect(write('jsonLines', [[{ pattern: /a/ }]])).rejects.toThrow('type RegExp');
  const loop = [];
  loop.push(loop, loop);
  await expect(write('jsonLines', [[loop]])).rejects.toThrow('contains itself');
});

test('a long integer is found after a string with millions of escapes', async () => {
  const [{ text, id }] = await read('jsonLines', fileOf(`{"text":"${'\\"'.repeat(8e6)}","id":9007199254740993}`));
  expect([text.length, id]).toEqual([8e6, 9007199254740993n]);
});

test('objects that are whole only together with their neighbours are bad lines', async () => {
  for (const text of ['{"a":[{}\n{}]}\n{},{}', '{"a":"\n{"}\n{},{}', '{"a":1\n{"b":2}}\n{},{}', '{"a":1}\n{},{}'])
    await expect(read('jsonLines', fileOf(`${text}\n`), { partitions: 1 }), text).rejects.toThrow('it is not one whole JSON value');
  expect(await read('jsonLines', fileOf('{"a":1}\n{"id":9007199254740993}\n'), { partitions: 1 })).toEqual([{ a: 1 }, { id: 9007199254740993n }]);
});
