import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { TaskContext } from 'stagelet';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { makeFolders } from '../../src/output/disk-folder.ts';
import { nodeDisk } from '../../src/ports/node-disk.ts';
import { DECIMALS, ODD_VALUES, writeSamples } from '../spark/outputs.mjs';
import { duckdb } from '../support/duckdb.js';
import { folder, launch, project, start } from '../support/index.js';

const inline = (options) => start({ backend: 'inline', maxFailures: 1, ...options }).sc;
const filesIn = (root) => readdirSync(root, { recursive: true }).filter((name) => /part-[^/]*$/.test(name)).sort();
const byId = (rows) => rows.toSorted((a, b) => a.id - b.id);
const HIVE = { hivePartitioning: true };
const FORMATS = [
  ['saveAsParquet', 'parquetFile', 'read_parquet', ''],
  ['saveAsCsv', 'csvFile', 'read_csv', ', all_varchar = true, header = true'],
  ['saveAsJsonLines', 'jsonLines', 'read_json', ''],
];

function warnings() {
  const spy = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  onTestFinished(() => spy.mockRestore());
  return () => spy.mock.calls.map(([message]) => message);
}

describe('partitionBy', () => {
  test.each(FORMATS)('O1: any value stays inside the output of %s, and reads back the same here and in DuckDB', async (save, load, reader, more) => {
    const [sc, root, told] = [inline(), folder(), warnings()];
    const rows = [...ODD_VALUES, ''].map((key, id) => ({ id: String(id), key, 'größe 2': ODD_VALUES.at(-id) }));
    await sc.parallelize(rows, 3)[save](`${root}/out`, { partitionBy: ['key', 'größe 2'] });
    expect(readdirSync(root)).toEqual(['out']);
    expect(filesIn(`${root}/out`).map((name) => name.split('/').length)).toEqual(rows.map(() => 3));
    expect(byId(await sc[load](`${root}/out`, HIVE).collect())).toEqual(rows);
    expect(byId(await sc[load](`${root}/out`).collect())).toEqual(rows.map(({ id }) => ({ id })));
    const query = `from ${reader}('${root}/out/*/*/part-*', hive_partitioning = true, hive_types_autocast = false${more})`;
    expect(byId(await duckdb(query))).toEqual(rows);
    expect(told()).toEqual([expect.stringContaining('Spark refuses')]);
  });

  test('O1: the folders are those from which Spark read the same values', async () => {
    const recorded = JSON.parse(readFileSync(new URL('../spark/outputs.json', import.meta.url), 'utf8'));
    const root = folder();
    await writeSamples(inline(), root);
    for (const format of ['parquet', 'csv', 'json']) {
      expect(recorded[format]).toEqual(ODD_VALUES);
      expect(readdirSync(join(root, format)).toSorted()).toEqual(recorded.names.toSorted());
    }
    expect(recorded.decimals).toEqual(DECIMALS.map(([, , text]) => text));
  });

  test('numbers, booleans and dates become text, and what cannot name a folder is refused', async () => {
    const [sc, root] = [inline(), folder()];
    const values = [1.5, -7n, true, new Date('2024-02-29'), new Date('2024-02-29T10:30Z'), undefined];
    await sc.parallelize(values.map((key, id) => ({ id, key })), 2).saveAsParquet(`${root}/out`, { partitionBy: ['key'] });
    const keys = byId(await sc.parquetFile(`${root}/out`, HIVE).collect()).map(({ key }) => key);
    expect(keys).toEqual(['1.5', '-7', 'true', '2024-02-29', '2024-02-29T10:30:00.000Z', null]);

    const save = (record, method = 'saveAsCsv') => sc.parallelize([record], 1)[method](`${root}/bad`, { partitionBy: ['key'] });
    for (const key of [{}, [1], new Date(NaN)]) await expect(save({ id: 1, key })).rejects.toThrow('cannot name a folder');
    await expect(save({ id: 1, key: 'x'.repeat(252) })).rejects.toThrow('longer than 255 bytes');
    await expect(save({ id: 1, key: '\ud83d' })).rejects.toThrow('surrogate');
    await expect(save([1, 2])).rejects.toThrow('Map each record to an object');
    for (const method of ['saveAsCsv', 'saveAsParquet']) await expect(save({ key: 1 }, method)).rejects.toThrow('every column is in partitionBy');
    expect(readdirSync(root)).toEqual(['out']);
  });

  test('wrong options are refused, and a column that no record has gets a warning', async () => {
    const [sc, root, told] = [inline(), folder(), warnings()];
    const rdd = sc.parallelize([{ id: 1, day: 'a' }], 1);
    for (const partitionBy of [[], 'day', ['day', 'day'], ['_day'], ['a/b'], ['a=b'], ['..']])
      await expect(rdd.saveAsCsv(root, { partitionBy })).rejects.toThrow("'partitionBy'");
    await expect(rdd.saveAsTextFile(root, { partitionBy: ['day'] })).rejects.toThrow("no option 'partitionBy'");
    await expect(rdd.saveAsCsv(root, { mode: 'ignore' })).rejects.toThrow("'mode'");
    await expect(rdd.saveAsCsv(root, { mode: 'append', overwrite: true })).rejects.toThrow('Leave out overwrite');
    await expect(rdd.saveAsCsv(root, { mode: 'overwritePartitions' })).rejects.toThrow('needs the option partitionBy');
    await rdd.saveAsCsv(`${root}/out`, { partitionBy: ['dya'], columns: ['id', 'dya'] });
    expect(told()).toEqual([expect.stringContaining("has 'dya', which")]);
  });

  test('a schema may name the columns or not, and an instance is saved as it is without folders', async () => {
    const [sc, root] = [inline(), folder()];
    class Order {
      number = 7;
      day = 'a';
      toJSON() {
        return { id: this.number, day: this.day };
      }
    }
    await sc.range(0, 1).map(() => new Order()).saveAsJsonLines(`${root}/json`, { partitionBy: ['day'] });
    expect(await sc.jsonLines(`${root}/json`).collect()).toEqual([{ id: 7 }]);
    for (const schema of [{ id: 'int32' }, { day: 'string', id: 'int32' }]) {
      await sc.parallelize([{ id: 7, day: 'a' }]).saveAsParquet(`${root}/out`, { partitionBy: ['day'], schema, mode: 'overwrite' });
      expect(await sc.parquetFile(`${root}/out`).collect()).toEqual([{ id: 7 }]);
    }
  });

  test('O2: 10,000 folders get one file each within a small memory, and each record is computed once', { timeout: 180_000 }, async () => {
    const [{ sc }, root] = [start({ executors: 1, memory: '64MB' }), folder()];
    const calls = sc.accumulator(0);
    const rows = sc.range(0, 40_000, 1, 4).map((id) => (calls.add(1), { id, key: id % 10_000 }));
    await rows.saveAsParquet(`${root}/out`, { partitionBy: ['key'] });
    const files = filesIn(`${root}/out`);
    expect([files.length, new Set(files.map(dirname)).size, calls.value]).toEqual([10_000, 10_000, 40_000]);
    const some = await duckdb(`select list(id order by id) ids from '${root}/out/key=9999/*.parquet'`);
    expect(some).toEqual([{ ids: [9999, 19_999, 29_999, 39_999] }]);
  });

  test('two values that the disk takes for one folder are refused', async () => {
    const root = folder({ 'k=a/part-00000': '' });
    const ignoringCase = { ...nodeDisk, exists: async (path) => existsSync(path.replace('k=A', 'k=a')) };
    await makeFolders(ignoringCase, root, ['k=a/', 'k=b/', 'k=b/'], root);
    await expect(makeFolders(ignoringCase, root, ['k=A/'], root)).rejects.toThrow('differs only in case');
  });
});

describe('hivePartitioning', () => {
  test('O3: a function picks the folders, and the others are not opened', async () => {
    const root = folder({ 'y=1/m=1/a': '{"id":1}', 'y=1/m=1/b': '{"id":2,"m":"own"}', 'y=1/m=2/a': 'broken', 'y=2/m=%C3%A9%/a': '{"id":3}' });
    const [sc, seen] = [inline(), []];
    const picked = sc.jsonLines(root, { hivePartitioning: (columns) => seen.push(columns) && columns.m !== '2' });
    expect(await picked.collect()).toEqual([{ id: 1, y: '1', m: '1' }, { id: 2, y: '1', m: '1' }, { id: 3, y: '2', m: 'é%' }]);
    expect(seen).toEqual([{ y: '1', m: '1' }, { y: '1', m: '2' }, { y: '2', m: 'é%' }]);
    expect(await sc.jsonLines(root, { hivePartitioning: async () => false }).collect()).toEqual([]);
    expect(await sc.jsonLines(`${root}/y=2`, HIVE).collect()).toEqual([{ id: 3, y: '2', m: 'é%' }]);
  });

  test("DuckDB's folders are read, and `columns` may name a folder's", async () => {
    const [sc, root] = [inline(), folder()];
    await duckdb(`copy (from (values (1, 'é a/b=c', 0), (2, null, 0)) t(id, key, other)) to '${root}/out' (format parquet, partition_by (key))`);
    const rows = await sc.parquetFile(`${root}/out`, { ...HIVE, columns: ['key', 'id'] }).collect();
    expect(byId(rows)).toEqual([{ id: 1, key: 'é a/b=c' }, { id: 2, key: null }]);
    expect(await sc.parquetFile(`${root}/out`, { ...HIVE, columns: ['key'] }).count()).toBe(2);
  });

  test('folders that disagree on the columns, and records that are not objects, are refused', async () => {
    const sc = inline();
    await expect(sc.jsonLines(folder({ 'a=1/x': '{}', 'b=1/x': '{}' }), HIVE).count()).rejects.toThrow('other columns (b)');
    await expect(sc.jsonLines(folder({ 'a=1/x': '[1]' }), HIVE).count()).rejects.toThrow('is not an object');
    const [record] = await sc.jsonLines(folder({ 'a/%5F_proto__=1/x': '{}' }), HIVE).collect();
    expect(Object.entries(record)).toEqual([['__proto__', '1']]);
  });
});

describe('mode', () => {
  const rowsOf = (...texts) => texts.map((text) => ({ day: text[0], id: Number(text.slice(1)) }));
  const saver = (sc, out) => (mode, ...texts) => sc.parallelize(rowsOf(...texts), 2).saveAsJsonLines(out, { partitionBy: ['day'], mode });
  const textsIn = async (sc, out) => (await sc.jsonLines(out, HIVE).collect()).map(({ day, id }) => day + id).sort();

  test('O4: each mode keeps what it should of the old output', async () => {
    const [sc, root] = [inline(), folder()];
    const [out, save] = [`${root}/out`, saver(sc, `${root}/out`)];
    await save('append', 'a1', 'b2');
    const before = sc.jsonLines(out);
    expect(await before.count()).toBe(2);
    await expect(save('error', 'a9')).rejects.toThrow('exists already');
    await save('append', 'b3', 'c4');
    expect([await textsIn(sc, out), await before.count()]).toEqual([['a1', 'b2', 'b3', 'c4'], 2]);
    await save('overwritePartitions', 'b5', 'd6');
    await save('overwritePartitions');
    expect(await textsIn(sc, out)).toEqual(['a1', 'b5', 'c4', 'd6']);
    expect(await duckdb(`select sum(id)::int total from '${out}/*/*.jsonl'`)).toEqual([{ total: 16 }]);
    await expect(before.count()).rejects.toThrow('removed since it was first listed');
    await save('overwrite', 'e7');
    expect([readdirSync(root), readdirSync(out)]).toEqual([['out'], ['_SUCCESS', 'day=e']]);
  });

  test('any writer appends, through a link too, and appends at once all land', async () => {
    const [sc, root] = [inline(), folder({ 'real/part-00000': 'old\n', file: '' })];
    symlinkSync(`${root}/real`, `${root}/link`);
    await Promise.all(['a', 'b', 'c'].map((word) => sc.parallelize([word], 1).saveAsTextFile(`${root}/link`, { mode: 'append' })));
    expect((await sc.textFile(`${root}/real`).collect()).sort()).toEqual(['a', 'b', 'c', 'old']);
    await expect(sc.range(0, 1).saveAsTextFile(`${root}/file`, { mode: 'append' })).rejects.toThrow('it is a file');
  });

  test('an output is added to only in the way that it is partitioned', async () => {
    const sc = inline();
    const [flat, parted] = [folder({ 'part-00000.jsonl': '{}' }), folder({ 'month=1/x.jsonl': '{}', README: 'x' })];
    await expect(saver(sc, flat)('append', 'a1')).rejects.toThrow('partitioned by nothing, and this save by day');
    await expect(saver(sc, parted)('overwritePartitions', 'a1')).rejects.toThrow('partitioned by month, and this save by day');
    await expect(sc.range(0, 1).saveAsJsonLines(parted, { mode: 'append' })).rejects.toThrow('and this save by nothing');
  });

  test('an output is not added to if it has data in another format or outside its partitions', async () => {
    const sc = inline();
    const add = (files) => saver(sc, folder(files))('overwritePartitions', 'a1');
    await expect(add({ 'day=a/part-0.snappy.parquet': 'x' })).rejects.toThrow('is Parquet, and this save writes JSON Lines');
    await expect(add({ 'data.jsonl.gz': 'x' })).rejects.toThrow('partitioned by nothing');
    await expect(add({ 'backup/day=a/x.jsonl': '{}' })).rejects.toThrow('backup/day=a/x.jsonl is in another output inside it');
    await add({ 'notes.csv': 'x', 'day=b/part-0.json': '{}' });
  });

  test('O4: replacing a folder spares a hidden copy of it, and what a link in it leads to', async () => {
    const spared = ['out/_backup/day=a/x.jsonl', 'elsewhere/x.jsonl'];
    const [sc, root] = [inline(), folder(Object.fromEntries([...spared, 'out/day=a/x.jsonl', 'moved/x.jsonl'].map((name) => [name, '{"id":9}'])))];
    symlinkSync(`${root}/elsewhere`, `${root}/out/day=a/link`);
    symlinkSync(`${root}/moved`, `${root}/out/day=b`);
    await saver(sc, `${root}/out`)('overwritePartitions', 'a1', 'b2');
    expect(await textsIn(sc, `${root}/out`)).toEqual(['a1', 'b2']);
    expect(spared.filter((name) => existsSync(`${root}/${name}`))).toEqual(spared);
  });

  test('O7: an overwrite waits for a commit in the old folder, and outlasts one that starts between its renames', async () => {
    const [sc, root] = [inline(), folder({ 'out/day=a/x.jsonl': '{"id":9}', 'out/_COMMITTING-other.adding': '' })];
    const out = `${root}/out`;
    const saving = saver(sc, out)('overwrite', 'b2');
    await vi.waitFor(() => expect(readdirSync(root, { recursive: true }).join()).toContain('_SUCCESS'), { timeout: 30_000 });
    expect(readdirSync(out)).toContain('day=a');
    rmSync(`${out}/_COMMITTING-other.adding`);
    const { disk } = sc.constructor.schedulerOf(sc).ports;
    const { publish } = disk;
    const spy = vi.spyOn(disk, 'publish').mockImplementation(async (from, to) => {
      const isDone = await publish(from, to);
      if (to.endsWith('.old')) mkdirSync(`${out}/day=c`, { recursive: true });
      return isDone;
    });
    await saving.finally(() => spy.mockRestore());
    expect([await textsIn(sc, out), readdirSync(root), readdirSync(out)]).toEqual([['b2'], ['out'], ['_SUCCESS', 'day=b']]);
  });

  test('a folder is replaced however it was escaped, even if it is empty or is the input', async () => {
    const [sc, out] = [inline(), folder({ 'day=%61/old.jsonl': '{"id":1}', 'day=b/old.jsonl': '{"id":2}' })];
    mkdirSync(`${out}/day=a`);
    const some = sc.jsonLines(out, { hivePartitioning: ({ day }) => day === 'a' });
    await some.map(({ day, id }) => ({ day, id: id + 10 })).saveAsJsonLines(out, { partitionBy: ['day'], mode: 'overwritePartitions' });
    expect(await textsIn(sc, out)).toEqual(['a11', 'b2']);
  });

  test('O5: a job that fails adds nothing, and a task that is retried adds its records once', async () => {
    const [sc, out] = [inline({ maxFailures: 2 }), folder({ 'day=a/old.jsonl': '{"id":1}' })];
    const options = { partitionBy: ['day'], mode: 'append' };
    const rows = (failures) =>
      sc.parallelize(rowsOf('a2', 'b3', 'c4'), 1).map((row) => {
        // This runs while the task writes, after it has finished the files of the first folders.
        class Late {
          toJSON() {
            if (row.day === 'c' && TaskContext.get().attemptNumber < failures) throw new Error('late');
            return row.id;
          }
        }
        return { ...row, id: new Late() };
      });
    await expect(rows(2).saveAsJsonLines(out, options)).rejects.toThrow('late');
    expect(await textsIn(sc, out)).toEqual(['a1']);
    await rows(1).saveAsJsonLines(out, options);
    expect(await textsIn(sc, out)).toEqual(['a1', 'a2', 'b3', 'c4']);
  });

  test.each([
    ['append', 'renameSync', 'day=b/part-', ['a1', 'a3', 'b2', 'b4']],
    ['overwritePartitions', 'rmSync', 'day=b/old', ['a3', 'b4']],
  ])('O6, O7: after a SIGKILL in the commit of %s, readers are refused until a rerun mends it', async (mode, call, part, expected) => {
    const program = `
      import fs from 'node:fs';
      import { syncBuiltinESMExports } from 'node:module';
      import { createContext } from 'stagelet';
      const original = fs.${call};
      fs.${call} = (...args) => (process.argv[2] && args.join().includes('${part}') ? process.kill(process.pid, 'SIGKILL') : original(...args));
      syncBuiltinESMExports();
      const rows = createContext({ backend: 'inline', executors: 1 }).parallelize([{ day: 'a', id: 3 }, { day: 'b', id: 4 }], 1);
      await rows.saveAsJsonLines('out', { partitionBy: ['day'], mode: '${mode}' });`;
    const [sc, cwd] = [inline(), project({ 'main.mjs': program, 'out/day=a/old': '{"id":1}', 'out/day=b/old': '{"id":2}' })];
    expect((await launch(process.execPath, ['main.mjs', 'kill'], { cwd }).ended).signal).toBe('SIGKILL');
    for (const path of ['out', 'out/day=a', 'out/*/part-*']) await expect(textsIn(sc, join(cwd, path))).rejects.toThrow('was cut short');
    expect(await launch(process.execPath, ['main.mjs'], { cwd }).ended).toMatchObject({ code: 0, stderr: '' });
    expect([await textsIn(sc, `${cwd}/out`), readdirSync(`${cwd}/out`)]).toEqual([expected, ['_SUCCESS', 'day=a', 'day=b']]);
  });
});

describe('decimals', () => {
  test('O8: a string, a bigint or a number is saved exactly', async () => {
    const [sc, root] = [inline(), folder()];
    const schema = Object.fromEntries(DECIMALS.map(([type], index) => [`c${index}`, type]));
    await sc.parallelize([DECIMALS.map(([, value]) => value), []], 1).saveAsParquet(`${root}/out`, { schema });
    const expected = [DECIMALS.map(([, , text]) => text), DECIMALS.map(() => null)];
    expect((await sc.parquetFile(`${root}/out`, { decimals: 'string' }).collect()).map(Object.values)).toEqual(expected);
    expect((await duckdb(`select columns(*)::varchar from '${root}/out/*.parquet'`)).map(Object.values)).toEqual(expected);
    const types = await duckdb(`describe from '${root}/out/*.parquet'`);
    expect(types.map((column) => column.column_type.toLowerCase())).toEqual(Object.values(schema));
  });

  test.each(['decimal(5,2)', 'decimal(15,2)', 'decimal(30,2)'])('the statistics and dictionary of %s let DuckDB filter, in lists too', async (type) => {
    const [sc, root] = [inline(), folder()];
    const rows = sc.range(0, 900, 1, 1).map((n) => ({ price: ['-2.5', '0.01', '300'][n % 3], all: [n, null] }));
    await rows.saveAsParquet(`${root}/out`, { schema: { price: type, all: [type] } });
    const counts = await duckdb(`select count(*)::int n, sum("all"[1])::varchar total from '${root}/out/*.parquet' where price < -1`);
    expect(counts).toEqual([{ n: 300, total: '134550.00' }]);
  });

  test('O8: what would be rounded or cut is refused', async () => {
    const [sc, root] = [inline(), folder()];
    const save = (price, type = 'decimal(4,2)') => sc.parallelize([{ price }], 1).saveAsParquet(`${root}/out`, { schema: { price: type } });
    for (const price of [0.1 + 0.2, '1.005', '0.001', 100, 100n, '1e999999999', '1e-999999999', NaN, '', '.', '1,5', ' 1', true])
      await expect(save(price), String(price)).rejects.toThrow("does not fit its type, 'decimal(4,2)'");
    for (const type of ['decimal(39,0)', 'decimal(2,3)', 'decimal(0,0)', 'decimal']) await expect(save(1, type)).rejects.toThrow("'schema'");
  });
});
