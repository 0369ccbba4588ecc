import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { globSync } from 'tinyglobby';
import { expect, test } from 'vitest';
import { addDays } from '../spark/nightly.mjs';
import { duckdb } from '../support/duckdb.js';
import { folder, launch, ROOT } from '../support/index.js';

/** The lines that an example prints, when run in a folder with these files. */
async function run(name, args = [], files = {}) {
  const { ended } = launch(process.execPath, [join(ROOT, 'examples', `${name}.mjs`), ...args], { cwd: folder(files) });
  const { code, stdout, stderr } = await ended;
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  return stdout.trimEnd().split('\n');
}

test('sessions', async () => {
  expect(await run('sessions')).toEqual([
    '465 sessions, 4.8 minutes on average', '165 ended at /', '155 ended at /docs', '145 ended at /pricing',
  ]);
  const log = '2025-01-01T10:30:00Z a /b\n2025-01-01T10:00:00Z a /a\n\n2025-01-01T11:00:01Z a /b\n';
  expect(await run('sessions', ['log'], { log })).toEqual(['2 sessions, 15.0 minutes on average', '2 ended at /b']);
});

test('csv-join', async () => {
  expect(await run('csv-join')).toEqual(['Kenya: 1100.00', 'Peru: 650.00', 'Korea, Republic of: 450.00', '(no such customer): 50.00']);
});

test('pagerank agrees with the same rounds on plain arrays', async () => {
  const targets = Array.from({ length: 100 }, (_, page) => (page === 0 ? [] : [...new Set([page >> 1, (page * 7) % 100])]));
  let ranks = targets.map(() => 0.01);
  for (let round = 0; round < 20; round++) {
    const next = targets.map(() => (0.15 + 0.85 * ranks[0]) / 100);
    targets.forEach((list, page) => list.forEach((to) => (next[to] += (0.85 * ranks[page]) / list.length)));
    ranks = next;
  }
  const best = [...ranks.entries()].sort((a, b) => b[1] - a[1]).slice(0, 5);
  expect(await run('pagerank')).toEqual(best.map(([page, rank]) => `${rank.toFixed(3)} page-${page}`));
});

test('kmeans', async () => {
  expect(await run('kmeans')).toEqual(['0, 0', '10, 20', '20, 40']);
  expect(await run('kmeans', ['2', 'points'], { points: '0,0\n1,0\n10 10\n10 12\n' })).toEqual(['0.5, 0', '10, 11']);
});

test('sql', async () => {
  expect(await run('sql')).toEqual(['Chrome: 300', 'Firefox: 200', 'other: 100']);
  const visits = 'day,user,agent\n2025-01-14,a,Firefox/1\n2025-01-15,a,Chrome/1 Edg/1\n2025-01-16,b,Edg/2\n2025-01-16,c,\n';
  expect(await run('sql', ['visits.csv'], { 'visits.csv': visits })).toEqual(['Edg: 2']);
});

test('enrich', async () => {
  const out = folder();
  expect(await run('enrich', [out])).toEqual(['297 found, 3 failed', '324 requests, 0 of them too fast']);
  const failed = globSync('failed/part-*', { cwd: out }).sort().flatMap((path) => readFileSync(join(out, path), 'utf8').match(/.+/g));
  expect(failed.map((line) => JSON.parse(line))).toEqual([99, 199, 299].map((id) => ({ id, problem: 'The service answered 503.' })));
});

test('nightly parses only the new day, and DuckDB and Spark read from it what all the input gives', async () => {
  const root = folder();
  addDays(root, 1, 30);
  expect(await run('nightly', [root])).toEqual(['765 visits parsed']);
  addDays(root, 31, 31);
  expect(await run('nightly', [root])).toEqual(['41 visits parsed']);

  const rowsOf = async (sql) => (await duckdb(`${sql} order by all`)).map(Object.values);
  const expected = await rowsOf(`
    select left(time, 10), coalesce(country, 'unknown'), count(*)::double, count_if(url like '%checkout')::double
    from read_json('${root}/visits/*', columns = { time: 'text', customer: 'int', url: 'text' })
    left join '${root}/customers.csv' on id = customer group by all`);
  expect(new Set(expected.map(([day]) => day)).size).toBe(31);
  expect(await rowsOf(`select day::text, country, visits, purchases from '${root}/totals/*/*.parquet'`)).toEqual(expected);
  // What Spark read from this output, as record-outputs.py noted it.
  expect(JSON.parse(readFileSync(join(ROOT, 'test/spark/outputs.json'), 'utf8')).nightly).toEqual(expected);
});
