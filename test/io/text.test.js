import { appendFileSync, readFileSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { gunzip } from '../../src/io/lines/gzip.ts';
import { loadSource } from '../../src/io/index.ts';
import { wholeLines } from '../../src/io/lines/breaks.ts';
import { fileOf, folderOf, plan, read, readPlan, write } from './helpers.js';

const characters = fc.constantFrom('a', 'bc', 'é', '😀', '\n', '\n', '\r\n', '\r');
const texts = fc.array(characters, { maxLength: 40, size: 'max' });
const linesOf = (text) => (text === '' ? [] : text.replace(/(\r\n|\r|\n)$/, '').split(/\r\n|\r|\n/));
const utf16 = (text) => Buffer.from(text, 'utf16le');

describe('splits', () => {
  test('any split of a file gives the lines of the whole', async () => {
    const cases = [texts, fc.boolean(), fc.integer({ min: 1, max: 50 }), fc.nat(4)];
    const property = fc.asyncProperty(...cases, async (pieces, mark, partitions, skipRows) => {
      const text = pieces.join('');
      fc.pre(text !== '');
      const path = fileOf((mark ? '\ufeff' : '') + text);
      const planned = await plan('text', path, { partitions });
      expect(planned).toHaveLength(partitions);
      expect(await readPlan('text', planned, { skipRows })).toEqual(linesOf(text).slice(skipRows));
    });
    await fc.assert(property, { seed: 1, numRuns: 300 });
  });

  test('any chunks give whole lines, and only a line past the limit is refused', async () => {
    const sizes = fc.integer({ min: 1, max: 12 });
    const property = fc.asyncProperty(texts, sizes, sizes, async (pieces, size, limit) => {
      const bytes = Buffer.from(pieces.join(''));
      const chunks = Array.from({ length: Math.ceil(bytes.length / size) }, (_, i) =>
        bytes.subarray(i * size).subarray(0, size),
      );
      const lines = [];
      for await (const block of wholeLines(chunks, limit)) lines.push(...(block ? linesOf(block.toString()) : [null]));
      const expected = linesOf(bytes.toString());
      const long = expected.findIndex((line) => Buffer.byteLength(line) > limit);
      expect(lines).toEqual(long < 0 ? expected : [...expected.slice(0, long), null]);
    });
    await fc.assert(property, { seed: 2, numRuns: 2000 });
  });

  test('lines longer than a chunk stay whole', async () => {
    const lines = ['é'.repeat(100_000), '', '😀'.repeat(50_000), 'end'];
    const path = fileOf(lines.join('\r\n'));
    for (const partitions of [1, 2, 7]) expect(await read('text', path, { partitions })).toEqual(lines);
  });

  test('many small files are packed, in order', async () => {
    const names = Array.from({ length: 30 }, (_, index) => `f${100 + index}`);
    const planned = await plan('text', folderOf(Object.fromEntries(names.map((name) => [name, name]))), {
      partitions: 3,
    });
    expect(planned.map((splits) => splits.length)).toEqual([10, 10, 10]);
    expect(await readPlan('text', planned)).toEqual(names);
  });

  test.each([
    ['grown', (path) => appendFileSync(path, 'c\n')],
    ['shrunk', (path) => truncateSync(path, 2)],
  ])('a file that has %s since planning is refused', async (_, change) => {
    const path = fileOf('a\nb\n');
    const planned = await plan('text', path);
    change(path);
    await expect(readPlan('text', planned)).rejects.toThrow(`${path}: its size has changed`);
  });
});

describe('encodings', () => {
  test('UTF-8 that is read as a code page is warned of', async () => {
    const folder = folderOf({ ascii: 'cafe', page: Buffer.from('café crème', 'latin1'), utf8: `${'a\n'.repeat(50_000)}café` });
    for (const format of ['text', 'wholeText']) {
      const warnings = [];
      await read(format, folder, { encoding: 'windows-1252', warn: (message) => warnings.push(message) });
      expect(warnings).toEqual([expect.stringContaining(`${join(folder, 'utf8')} looks like UTF-8`)]);
    }
  });

  test.each([
    ['utf-16', utf16('\ufeffa€\r\n\u0a0a😀'), ['a€', '\u0a0a😀']],
    ['utf-16', utf16('\ufeffa€\r\nb').swap16(), ['a€', 'b']],
    ['utf-16le', utf16('ab\ncd'), ['ab', 'cd']],
    ['windows-1252', Buffer.from([0x80, 0xe9, 10, 0x93, 0x94]), ['€é', '“”']],
    ['shift_jis', Buffer.from([0x93, 0xfa, 10, 0x96, 0x7b]), ['日', '本']],
  ])('%s is read when named', async (encoding, bytes, lines) => {
    expect(await read('text', fileOf(bytes), { encoding, partitions: 3 })).toEqual(lines);
  });

  test.each([
    [utf16('\ufeffab'), undefined, "Set encoding: 'utf-16le'"],
    [utf16('ab\ncd').swap16(), undefined, "Set encoding: 'utf-16be'"],
    [Buffer.from('\ufeffé'), 'windows-1252', "Set encoding: 'utf-8'"],
    [gzipSync('a'), 'windows-1252', 'it is gzip'],
    ['BZh91AY&SY', 'windows-1252', 'it is bzip2'],
    [Buffer.from('PK\x03\x04\x14\0'), undefined, 'it is a zip archive or a workbook'],
    [utf16('ab').subarray(0, 3), 'utf-16', 'not valid utf-16le'],
    [Buffer.from('a,b\n1,2\n'), 'utf-16', 'neither the mark nor the zero bytes of UTF-16'],
  ])('the wrong encoding is refused (%#)', async (bytes, encoding, message) => {
    await expect(read('text', fileOf(bytes), { encoding })).rejects.toThrow(message);
  });

  test.each(['text', 'jsonLines'])('every split of a UTF-16 file is refused as %s', async (format) => {
    for (const splits of await plan(format, fileOf(utf16(`\ufeff${'[1]\r\n'.repeat(20)}`)), { partitions: 3 })) {
      await expect(readPlan(format, [splits])).rejects.toThrow("Set encoding: 'utf-16le'");
    }
  });

  test.each([1, 4, 20])('invalid UTF-8 is reported with its line in %i partitions', async (partitions) => {
    const path = fileOf(Buffer.from(`${'ok\r\n'.repeat(30)}caf\xe9\nend`, 'latin1'));
    await expect(read('text', path, { partitions })).rejects.toThrow(
      /line 31: it is not valid UTF-8. Set the encoding/,
    );
    const bad = [];
    expect(await read('text', path, { partitions, onBadRecord: (record) => bad.push(record) })).toHaveLength(31);
    expect(bad).toMatchObject([{ file: path, line: 31 }]);
  });
});

test('a long line is refused with its number', async () => {
  const path = fileOf(`a\n${'x'.repeat(200_000)}`);
  await expect(read('text', path, { maxLineBytes: 100_000 })).rejects.toThrow(/line 2: .*maxLineBytes/);
});

test('an endless line is refused without reading it all', async () => {
  const format = await loadSource('text');
  let bytesRead = 0;
  const read = async (_position, length) => ((bytesRead += length), Buffer.alloc(length, 'x'));
  const input = { open: async () => ({ size: 2 ** 40, read, close() {} }) };
  const batches = format.read({ path: 'endless', offset: 0, length: 1000 }, {}, { input });
  await expect(batches.next()).rejects.toThrow('longer than 67108864 bytes');
  expect(bytesRead).toBeLessThan(65 << 20);
});

describe('gzip', () => {
  test('is read whole, and refused when cut short', async () => {
    const bytes = gzipSync('a\nb\n'.repeat(50_000));
    expect(await read('text', fileOf(bytes, 'a.gz'), { partitions: 4 })).toHaveLength(100_000);
    const path = fileOf(bytes.subarray(0, -6), 'cut.gz');
    await expect(read('text', path)).rejects.toThrow(`${path}: it is cut short`);
  });

  test('members after zero padding are read, wherever the chunks end', async () => {
    const member = fc.tuple(fc.constantFrom('', 'a\n', 'bc\n'.repeat(50_000)), fc.nat(9));
    const property = fc.asyncProperty(fc.array(member, { minLength: 1, maxLength: 4 }), fc.integer({ min: 1, max: 400 }), async (members, size) => {
      const bytes = Buffer.concat(members.flatMap(([text, zeros]) => [gzipSync(text), Buffer.alloc(zeros)]));
      async function* chunks() {
        for (let at = 0; at < bytes.length; at += size) yield bytes.subarray(at, at + size);
      }
      let text = '';
      for await (const chunk of gunzip(chunks(), 'a.gz')) text += chunk;
      expect(text === members.map(([part]) => part).join('')).toBe(true);
    });
    await fc.assert(property, { seed: 1, numRuns: 100, examples: [[[['a\n', 8], ['a\n', 0]], 22]] });
    const padded = Buffer.concat([gzipSync('a\n'), Buffer.alloc(200_000)]);
    expect(await read('text', fileOf(Buffer.concat([padded, gzipSync('b\n')]), 'a.gz'))).toEqual(['a', 'b']);
    for (const rest of [Buffer.from('text'), gzipSync('b\n').subarray(0, 1), gzipSync('b\n').subarray(0, -1)])
      await expect(read('text', fileOf(Buffer.concat([padded, rest]), 'a.gz'))).rejects.toThrow('cut short, damaged or not gzip');
  });

  test('is written in many members, or one empty one', async () => {
    const batches = ['a', 'b', 'c'].map((letter) => [letter.repeat(300_000)]);
    expect(await read('text', await write('text', batches, { gzip: true }))).toEqual(batches.flat());
    expect(await read('text', await write('text', [], { gzip: true }))).toEqual([]);
  });
});

test('records that are not strings are saved without loss', async () => {
  const path = await write('text', [['a', 1, 2n, null], [], [['k', { n: 1 }], new Date(0), new URL('file:///a')]]);
  expect(readFileSync(path, 'utf8')).toBe('a\n1\n2\nnull\n["k",{"n":1}]\n1970-01-01T00:00:00.000Z\nfile:///a\n');
});

test('whole files come as pairs of path and content', async () => {
  const files = { a: '\ufeffone\r\ntwo', b: '', 'c.gz': gzipSync('three') };
  const folder = folderOf(files);
  const paths = Object.keys(files).map((name) => join(folder, name));
  expect(await read('wholeText', folder)).toEqual(['one\r\ntwo', '', 'three'].map((text, i) => [paths[i], text]));
  expect(await read('binary', folder)).toEqual(paths.map((path) => [path, readFileSync(path)]));
  await expect(read('wholeText', fileOf(Buffer.from('a\n\xe9', 'latin1')))).rejects.toThrow(/line 2: .*encoding/);
});
