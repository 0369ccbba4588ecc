import { readFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import * as fc from 'fast-check';
import { describe, expect, test, vi } from 'vitest';
import { PlainRows } from '../../src/io/formats/csv/plain-rows.ts';
import { fileOf, plan, read, readPlan, write } from './helpers.js';

const parse = (content, options) => read('csv', fileOf(content), options);
const saved = async (records, options) => readFileSync(await write('csv', [records], options), 'utf8');
const textOf = (...pieces) => fc.array(fc.constantFrom(...pieces), { maxLength: 5 }).map((parts) => parts.join(''));
const fields = textOf('a', 'é', '😀', ' ', ',', ';', '"', '\\', '\n', '\r\n', '\r');
const partitionCounts = fc.integer({ min: 1, max: 30 });

describe('splits', () => {
  test('any split of a file gives the records that were written', async () => {
    const rows = fc.array(fc.tuple(fields, fields, fc.constantFrom('\n', '\r\n', '\n\n', '\n,\n', '\r')), {
      maxLength: 8,
    });
    // A quote that does not start a field is left bare.
    const quote = (field) => (/^[aé][^,\r\n]*$/.test(field) ? field : `"${field.replaceAll('"', '""')}"`);
    const property = fc.asyncProperty(rows, partitionCounts, async (table, partitions) => {
      const body = table.map(([x, y, ending]) => `${quote(x)},${quote(y)}${ending}`).join('');
      const path = fileOf(`\ufeff"An odd title\n\n"x\n1",y\n${body}`);
      const planned = await plan('csv', path, { partitions, skipRows: 1, delimiter: ',' });
      expect(planned).toHaveLength(partitions);
      const records = await readPlan('csv', planned, { skipRows: 1, delimiter: ',' });
      expect(records).toEqual(table.map(([x, y]) => ({ 'x\n1': x, y })));
    });
    await fc.assert(property, { seed: 3, numRuns: 300 });
  });

  test('any split of any text gives the records, bad records and failure of one split', async () => {
    const bodies = fc.array(fc.constantFrom('a', ' ', ',', ',', '"', '"', '\\', '\n', '\n', '\r\n'), {
      maxLength: 50,
      size: 'max',
    });
    const cases = [fc.constantFrom('x,y', 'x, y'), bodies, fc.constantFrom('"', '\\'), partitionCounts];
    const property = fc.asyncProperty(...cases, async (header, body, escape, count) => {
      const path = fileOf(`${header}\n1,2\n${body.join('')}`);
      const outcome = async (partitions) => {
        const bad = [];
        const options = { partitions, escape, onBadRecord: (record) => bad.push(record) };
        return [await read('csv', path, options).catch((error) => error.message), bad];
      };
      expect(await outcome(count)).toEqual(await outcome(1));
    });
    await fc.assert(property, { seed: 4, numRuns: 400 });
  });

  test('F6: rows that are read from their bytes give the records and bad records that the parser gives', async () => {
    const text = fc.array(fc.constantFrom('a', 'bcdefgh', 'é', '\u00a0', ' ', '\t', '\0', '\\', '"', '""', ',', '\r', '\n', '\r\n'), { maxLength: 3 });
    const field = fc.oneof(fc.constantFrom('1', 'word', '', ' 2'), text.map((parts) => parts.join('')), text.map((parts) => `"${parts.join('')}"`));
    const line = fc.tuple(fc.oneof(fc.tuple(field, field, field), fc.tuple(field, field, fc.constant('')), fc.array(field, { maxLength: 4 })), fc.constantFrom('\n', '\n', '\r\n'));
    const options = fc.record({
      delimiter: fc.constantFrom(',', ',', '\t', ' '),
      escape: fc.constantFrom('"', '\\'),
      quote: fc.constantFrom('"', '"', false),
      keepEmptyRows: fc.boolean(),
      pruning: fc.constantFrom(undefined, { fields: ['y', '_c2'] }, { fields: [] }),
    });
    const lines = fc.array(line, { maxLength: 12, size: 'max' });
    const property = fc.asyncProperty(fc.constantFrom('x,y,z', 'x, y, z', 'x,y,'), lines, options, async (header, lines, options) => {
      const top = `${header}\n${'1,2,\n'.repeat(30)}`.replaceAll(',', options.delimiter);
      const path = fileOf(top + lines.map(([fields, end]) => fields.join(options.delimiter) + end).join(''));
      const outcome = async () => {
        const bad = [];
        return [await read('csv', path, { ...options, onBadRecord: (record) => bad.push(record) }).catch((error) => error.message), bad];
      };
      const quick = await outcome();
      const none = vi.spyOn(PlainRows.prototype, 'read').mockImplementation((start) => start);
      expect(quick).toEqual(await outcome().finally(() => none.mockRestore()));
    });
    await fc.assert(property, { seed: 5, numRuns: 300 });
  });

  test('text beyond ASCII is cut at the right places, however much of it there is', async () => {
    const rows = Array.from({ length: 3000 }, (_, id) => ({ id: String(id), city: `東京 😀${'é'.repeat(id % 5)}`, name: `\ufeffИван ${id}` }));
    const path = fileOf(`id,city,name\n${rows.map(({ id, city, name }) => `${id},"${city}",${name}\n`).join('')}`);
    expect(await read('csv', path)).toEqual(rows);
    expect(await read('csv', path, { pruning: { fields: ['name'] } })).toEqual(rows.map(({ name }) => ({ name })));
  });

  test('the end of a large split settles its quotes, and a bad line after it still has its number', async () => {
    const rows = Array.from({ length: 40_000 }, (_, id) => ({ id: String(id), note: id % 2 ? 'a,\nb' : 'plain text' }));
    const text = `id,note\n${rows.map(({ id, note }) => `${id},${note.includes(',') ? `"${note}"` : note}\n`).join('')}`;
    for (const partitions of [2, 3]) expect(await read('csv', fileOf(text + text.slice(8)), { partitions })).toEqual([...rows, ...rows]);
    await expect(read('csv', fileOf(`${text}1,2,3\n`), { partitions: 2 })).rejects.toThrow('line 60002: it has 3 fields');
  });

  test('a large file with a field that spans whole splits is scanned by probes', async () => {
    const note = '1,looks like a row\n'.repeat(200_000);
    const path = fileOf(`id,note\n1,5" pipe\n2,"${note}"\n3,end\n`);
    const records = await read('csv', path, { partitions: 5 });
    expect(records.map((record) => [record.id, record.note.length])).toEqual([
      ['1', 7],
      ['2', note.length],
      ['3', 3],
    ]);
  });
});

describe('files as people save them', () => {
  const clean = [
    { name: 'Zoë', city: 'Oslo, NO' },
    { name: 'Al', city: '' },
  ];

  test.each([
    ['a mark, CRLF and no last line break', '\ufeff"name",city\r\nZoë,"Oslo, NO"\r\nAl,'],
    ['old Mac line breaks', 'name,city\rZoë,"Oslo, NO"\rAl,\r'],
    ['empty rows', '\n,\nname,city\n\nZoë,"Oslo, NO"\n  \n,\nAl,\n\n'],
    ['semicolons', 'name;city\nZoë;Oslo, NO\n;\nAl;\n'],
    ['tabs', 'name\tcity\nZoë\tOslo, NO\nAl\t\n'],
    ['bars', 'name|city\nZoë|Oslo, NO\nAl|\n'],
    ['spaces after delimiters', 'name, "city"\nZoë,  "Oslo, NO"\nAl, \n'],
    ['spaces after names', 'name ,city \nZoë,"Oslo, NO"\nAl,\n'],
    ['delimiters that end every line', 'name,city,,\nZoë,"Oslo, NO",,\nAl,,,\n'],
    ['a delimiter that ends every row', 'name,city\nZoë,"Oslo, NO",\nAl,,\n'],
    ['a sep= line', 'sep=;\nname;city\nZoë;Oslo, NO\nAl;\n'],
    ['a title', 'People\n2024,\nname,city\nZoë,"Oslo, NO"\nAl,\n', { skipRows: 2 }],
    ['UTF-16', Buffer.from('\ufeffname\tcity\r\nZoë\tOslo, NO\r\nAl\t', 'utf16le'), { encoding: 'utf-16' }],
    ['Windows-1252', Buffer.from('name;city\nZoë;Oslo, NO\nAl;', 'latin1'), { encoding: 'windows-1252' }],
    ['no header', 'Zoë,"Oslo, NO"\nAl,', { header: false, columns: ['name', 'city'] }],
    ['other names', 'a,b\nZoë,"Oslo, NO"\nAl,', { columns: ['name', 'city'] }],
  ])('%s', async (_, content, options) => {
    for (const partitions of [1, 7]) expect(await parse(content, { ...options, partitions })).toEqual(clean);
  });

  test('gzip', async () => {
    expect(await read('csv', fileOf(gzipSync('a\n"1\n2"'), 'a.csv.gz'), { partitions: 3 })).toEqual([{ a: '1\n2' }]);
  });

  test.each(['', '\n\n', 'a,b', 'a,b\n'])('%j has no records', async (content) => {
    expect(await parse(content, { partitions: 3 })).toEqual([]);
  });

  test('every column keeps a name of its own', async () => {
    const [record] = await parse('id,id,id_2,,__proto__,constructor,"}`\'\\"\n1,2,3,4,5,6,7');
    const names = ['id', 'id_3', 'id_2', '_c3', '__proto__', 'constructor', "}`'\\"];
    expect(Object.entries(record)).toEqual(names.map((name, index) => [name, String(index + 1)]));
    expect(await parse('a,b,\n1,2,\n3,4,5')).toEqual([
      { a: '1', b: '2' },
      { a: '3', b: '4', _c2: '5' },
    ]);
    expect(await parse('1,2', { header: false })).toEqual([{ _c0: '1', _c1: '2' }]);
  });

  test('a field may hold millions of quotes', async () => {
    const records = await parse(`a,b\n1,"${'""'.repeat(6e6)}"\n2,3\n`);
    expect(records.map(({ b }) => b.length)).toEqual([6e6, 1]);
  });

  test('quotes can be plain text', async () => {
    expect(await parse('a\tb\n"x\t"y" z\n', { quote: false })).toEqual([{ a: '"x', b: '"y" z' }]);
  });

  test.each([
    ['Report\na,b\n1,2\n', /line 1: .*skipRows/],
    ['\nReport\na;b\n1;2\n', /line 2: .*skipRows/],
    ['Report,,\na,b,c\n1,2,3\n', /line 1: .*skipRows/],
    ['Report, 2024\na,b,c\n1,2,3\n', /line 1: .*skipRows/],
    ['Exported,2024-01-01,\na,b,c\nx,y,3\n', /line 1: .*skipRows/],
    ['Sales, 2024\nname;price\npen;1,5\nink;2,5\n', /line 1: .*skipRows/],
    ['Sales, by item, 2024\na,b\n1,2\n', /line 1: .*skipRows/],
    ['name;price, EUR\npen;1,5\n', /line 1: .*"," or ";".*delimiter/],
    ['a,b\n1,"open\n2,3\n', /line 2: .*never closed/],
    ['sep=;\n"a;b\n1;2\n', /line 2: .*never closed/],
    [Buffer.from('é,b\n1,2', 'latin1'), /line 1: .*encoding/],
    [Buffer.from('\ufeffa,b\n1,2', 'utf16le'), /encoding: 'utf-16le'/],
  ])('%j is refused even when bad records are skipped', async (content, message) => {
    await expect(parse(content, { onBadRecord() {} })).rejects.toThrow(message);
  });
});

describe('bad records', () => {
  const content = Buffer.from('a,b\n"1\n",2\n3\n4,5,6\n"7"x,8\né,9\n10,11\n12,"open', 'latin1');

  test('the first fails the read, with its file and line', async () => {
    const path = fileOf(content);
    await expect(read('csv', path)).rejects.toThrow(`${path}, line 4: it has 1 field instead of 2.`);
  });

  test.each([1, 12])('each is reported once in %i partitions', async (partitions) => {
    const bad = [];
    const records = await parse(content, { partitions, onBadRecord: ({ line, text }) => bad.push([line, text]) });
    expect(records).toEqual([
      { a: '1\n', b: '2' },
      { a: '10', b: '11' },
    ]);
    expect(bad).toEqual([
      [4, '3'],
      [5, '4,5,6'],
      [6, '"7"x,8'],
      [7, '\ufffd,9'],
      [9, '12,"open'],
    ]);
  });

  test.each([1, 12])('a stray quote spoils only its own row in %i partitions', async (partitions) => {
    const bad = [];
    const text = 'a,b\n1,"cut\n2,x\n\n3\n4,"y","cut\n5,"z"\n6,w\n';
    const records = await parse(text, { partitions, onBadRecord: ({ line, text }) => bad.push([line, text]) });
    expect(records).toEqual([
      { a: '2', b: 'x' },
      { a: '5', b: 'z' },
      { a: '6', b: 'w' },
    ]);
    expect(bad).toEqual([
      [2, '1,"cut'],
      [5, '3'],
      [6, '4,"y","cut'],
    ]);
  });

  test('a quote left open is refused at the limit', async () => {
    const text = `a,b\n1,2\n3,"${'x\n'.repeat(200_000)}`;
    await expect(parse(text, { maxLineBytes: 1000 })).rejects.toThrow(/line 3: .*maxLineBytes/);
  });
});

describe('writing', () => {
  test('what is written is read back', async () => {
    const records = fc.array(fc.record({ 'a;b': fields, ' c': fields }, { noNullPrototype: true }));
    const dialects = fc.record({ delimiter: fc.constantFrom(',', ';', '\t'), escape: fc.constantFrom('"', '\\') });
    const property = fc.asyncProperty(records, dialects, partitionCounts, async (rows, dialect, partitions) => {
      const path = await write('csv', [rows], { ...dialect, escapeFormulas: false });
      expect(await read('csv', path, { escape: dialect.escape, partitions })).toEqual(rows);
    });
    await fc.assert(property, { seed: 5, numRuns: 200 });
  });

  test('records that differ in their keys lose nothing', async () => {
    const records = [{ a: 1 }, { constructor: new Date(0), a: null }, {}, { b: [1, 2n] }];
    expect(await saved(records)).toBe('a,constructor,b\n1,,\n,1970-01-01T00:00:00.000Z,\n"",,\n,,"[1,2]"\n');
  });

  test('arrays fill the columns in order', async () => {
    expect(await saved([['a', 1], 'b'])).toBe('_c0,_c1\na,1\nb,\n');
    expect(await saved([['a', 1]], { columns: ['word', 'count'] })).toBe('word,count\na,1\n');
    expect(await saved([['a', 1]], { header: false })).toBe('a,1\n');
    await expect(saved([['a', 1]], { columns: ['word'] })).rejects.toThrow('2 items in 1 columns');
    await expect(saved([['a'], { b: 1 }])).rejects.toThrow('some records are objects');
  });

  test('formulas are escaped and numbers are not', async () => {
    const records = ['=1+1', '@x', '-2+3', '+A1', '-1.5e3', -4, -5n].map((value) => ({ '=v': value }));
    expect(await saved(records)).toBe("'=v\n'=1+1\n'@x\n'-2+3\n'+A1\n-1.5e3\n-4\n-5\n");
    expect(await saved(records.slice(0, 1), { escapeFormulas: false })).toBe('=v\n=1+1\n');
  });
});

test.each([
  ['\n,\na,b\n,\n1,2\n\n,\n', {}, [{ a: '', b: '' }, { a: '1', b: '2' }, { a: '', b: '' }]],
  ['a;b\r\n;\r\n', {}, [{ a: '', b: '' }]],
  [',\n1,2\n', { header: false }, [{ _c0: '', _c1: '' }, { _c0: '1', _c1: '2' }]],
  ['a\n\n1\n""\n', {}, [{ a: '' }, { a: '1' }, { a: '' }]],
  ['title\n\n1\n', { header: false, skipRows: 1 }, [{ _c0: '' }, { _c0: '1' }]],
])('keepEmptyRows keeps the rows of empty cells in %j', async (text, options, records) => {
  for (const partitions of [1, 9]) expect(await read('csv', fileOf(text), { ...options, partitions, keepEmptyRows: true })).toEqual(records);
});

test('a title as wide as the table is warned of', async () => {
  const warningsOf = async (text, options) => {
    const warnings = [];
    await read('csv', fileOf(text), { ...options, warn: (message) => warnings.push(message) });
    return warnings;
  };
  const titled = 'Sales,first quarter\nname,price\na,1\nb,2\n';
  expect(await warningsOf(titled)).toEqual([expect.stringMatching(/looks like a header.*skipRows/)]);
  expect(await warningsOf(titled, { skipRows: 1 })).toEqual([]);
  expect(await warningsOf('name,note\na,none\nb,2\nc,some\n')).toEqual([]);
  for (const missing of ['NA', 'n/a', 'NULL', '-']) expect(await warningsOf(`name,price\na,${missing}\nb,2\nc,3\n`)).toEqual([]);
});
