import { readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { createContext } from 'stagelet';
import { expect, onTestFinished, test, vi } from 'vitest';
import { folder, launch, project, start } from '../support/index.js';

test('an output is replaced only on request, and only by a save that succeeds', async () => {
  const { sc } = start({ backend: 'inline', maxFailures: 1 });
  const root = folder({ 'out/old.txt': '1\n2\n' });
  const out = join(root, 'out');
  const lines = sc.textFile(out, 2);
  await expect(lines.saveAsTextFile(out)).rejects.toThrow("set the option 'overwrite'");
  const failing = lines.map((line) => (line === '2' ? line.no.such : line));
  await expect(failing.saveAsTextFile(out, { overwrite: true })).rejects.toThrow('such');
  expect([readdirSync(root), readdirSync(out)]).toEqual([['out'], ['old.txt']]);

  await lines.map((line) => `${line}!`).saveAsTextFile(out, { overwrite: true });
  expect([readdirSync(root), readdirSync(out).sort()]).toEqual([['out'], ['_SUCCESS', 'part-00000', 'part-00001']]);
  expect(await sc.textFile(out).collect()).toEqual(['1!', '2!']);
});

test('an RDD that was saved over its input never reads the output in place of it', async () => {
  const root = folder({ 'out/part-00000': '1\n2\n' });
  const { sc } = start({ backend: 'inline', checkpointDir: join(root, 'kept/checkpoints') });
  const out = join(root, 'out');
  const [plain, kept] = [1, 2].map(() => sc.textFile(out, 1).map((line) => Number(line) + 1));
  await plain.count();
  await kept.checkpoint().saveAsTextFile(out, { overwrite: true });
  await expect(plain.collect()).rejects.toThrow('a save has replaced it');
  await expect(kept.saveAsTextFile(join(root, 'kept'), { overwrite: true })).rejects.toThrow('checkpointDir or holds it');
  expect([await kept.collect(), await sc.textFile(out).collect()]).toEqual([[2, 3], ['2', '3']]);
});

test('the working folder and those above it are never replaced', async () => {
  const root = project({
    'work/a/keep.txt': 'kept',
    'work/abc/keep.txt': 'kept',
    'main.mjs': `
      import { createContext } from 'stagelet';
      const rdd = createContext({ backend: 'inline', executors: 1 }).range(0, 1);
      for (const path of process.argv.slice(2)) {
        console.log(await rdd.saveAsTextFile(path, { overwrite: true }).then(() => 'saved', (error) => error.message));
      }`,
  });
  symlinkSync(join(root, 'work'), join(root, 'link'));
  const paths = ['.', '..', join(root, 'link/abc'), '../a'];
  const { stdout } = await launch(process.execPath, [join(root, 'main.mjs'), ...paths], { cwd: join(root, 'work/abc') }).ended;
  const refused = expect.stringContaining('is the working folder or holds it');
  expect(stdout.trim().split('\n')).toEqual([refused, refused, refused, 'saved']);
  expect(readFileSync(join(root, 'work/abc/keep.txt'), 'utf8')).toBe('kept');
});

test.each(['gs://bucket/out', 's3:/bucket', 'file:///out', 'dbfs:/out'])('%s is not taken for a local folder', async (url) => {
  const { sc } = start({ backend: 'inline' });
  await expect(sc.range(0, 1).saveAsCsv(url)).rejects.toThrow('not another URL');
  expect(() => sc.csvFile([url])).toThrow('not another URL');
  expect(() => createContext({ checkpointDir: url })).toThrow('not another URL');
});

test('a column that no record has is warned of, at any depth', async () => {
  const { sc } = start({ backend: 'inline' });
  const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  onTestFinished(() => warn.mockRestore());
  const root = folder();
  const rdd = sc.parallelize([{ name: 'a', lines: [{ price: 1 }], address: null }, { rare: null }], 3);
  await rdd.saveAsCsv(join(root, 'right'), { columns: ['name', 'rare'] });
  await sc.parallelize([[1]]).saveAsCsv(join(root, 'positions'), { columns: ['a'] });
  await rdd.saveAsCsv(join(root, 'csv'), { columns: ['nmae', 'rare'] });
  await rdd.saveAsParquet(join(root, 'parquet'), { schema: { Name: 'string', lines: [{ prise: 'double' }], address: { city: 'string' } } });
  expect(warn.mock.calls.map(([message]) => message)).toEqual([
    expect.stringContaining(`No record saved to ${join(root, 'csv')} has 'nmae', which`),
    expect.stringContaining("has 'Name', 'lines.prise', which"),
  ]);
});

test('an output may have the longest name that the disk allows, and a longer one is refused before the job', async () => {
  const { sc, events } = start({ backend: 'inline' });
  const root = folder();
  const names = ['a'.repeat(255), `a${'😀'.repeat(63)}`, '語'.repeat(85)];
  await expect(sc.range(0, 1).saveAsTextFile(join(root, 'a'.repeat(256)))).rejects.toThrow('at most 255 characters');
  expect(events.jobStart).toEqual([]);
  for (const name of [...names, ...names]) await sc.range(0, 1, 1, 1).saveAsTextFile(join(root, name), { overwrite: true });
  expect(readdirSync(root).sort()).toEqual(names);
});
