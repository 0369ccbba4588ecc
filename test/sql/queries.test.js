import { once } from 'node:events';
import { appendFileSync, readdirSync, utimesSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { sample } from 'fast-check';
import { TaskContext } from 'stagelet';
import { schedules, simulate } from 'stagelet/testing';
import { expect, onTestFinished, test } from 'vitest';
import { natsServer, startCluster } from '../cluster/support.js';
import { upTo, workplace } from '../durable/support.js';
import { BACKENDS, folder, launch, project, rejection, ROOT, start } from '../support/index.js';
import { messageOf, query, sharedContext, siteBelow, stagesOf } from './support.js';

const sc = sharedContext();
const sqlFilesIn = (localDir) => readdirSync(localDir, { recursive: true }).filter((name) => name.includes('sql'));
const endless = (context) => context.sql`select count(sleep_ms(10)) from range(1000000)`;

/** SQL, then JavaScript, then SQL. */
function mixed(context, path) {
  const visits = context.sql`select "user", agent from read_csv(${path}) where day >= ${'2024-01-02'}`;
  const parsed = visits.map(({ user, agent }) => ({ user, browser: agent.split('/')[0] }));
  return context.sql`select browser, count(distinct "user") users from ${parsed} group by browser order by users desc`.collect();
}
const VISITS = 'day,user,agent\n2024-01-01,a,Lynx/1\n2024-01-02,a,Firefox/1\n2024-01-02,b,Firefox/2\n2024-01-03,b,Safari/1\n';
const BROWSERS = [{ browser: 'Firefox', users: 2n }, { browser: 'Safari', users: 1n }];

test.for(BACKENDS)('Q1, Q6: on the %s backend a query runs, and a cancelled one stops without the loss of its executor', async (backend) => {
  const localDir = folder();
  const { sc, events } = start({ backend, localDir });
  expect(await mixed(sc, join(folder({ 'in.csv': VISITS }), 'in.csv'))).toEqual(BROWSERS);
  const before = events.attemptEnd.length;
  const cancelled = rejection(endless(sc).collect());
  await expect.poll(() => sqlFilesIn(localDir)).not.toEqual([]);
  const [{ attemptId }] = events.attemptStart.slice(-1);
  sc.killAttempt(attemptId, { reason: 'too slow' });
  await expect.poll(() => events.attemptStart.at(-1).attemptNumber, { timeout: 20_000 }).toBe(1);
  sc.cancelAllJobs();
  expect((await cancelled).name).toBe('AbortError');
  await expect.poll(() => events.attemptEnd.slice(before).map(({ outcome }) => outcome), { timeout: 20_000 }).toEqual(['killed', 'killed']);
  expect([events.executorLost, sqlFilesIn(localDir)]).toEqual([[], []]);
});

test.for(['thread', 'inline'])('Q6: process.exit() does not wait for a query on the %s backend', async (backend) => {
  const cwd = project({
    'main.mjs': `
      import { createContext } from 'stagelet';
      const sc = createContext({ backend: '${backend}', executors: 1 });
      await sc.sql\`select 1\`.first();
      sc.on('attemptStart', () => setTimeout(() => process.exit(7), 300));
      await sc.sql\`select count(sleep_ms(10)) from range(1000000)\`.first();`,
  });
  expect(await launch(process.execPath, ['main.mjs'], { cwd }).ended).toMatchObject({ code: 7, stderr: '' });
});

test('Q3: the order of a query holds across partitions of equal length', async () => {
  const sorted = sc.sql({ partitions: 7 })`select range::integer i from range(7000) order by i desc`;
  const partitions = await sorted.map(({ i }) => i).glom().collect();
  expect(partitions.map(({ length }) => length)).toEqual(new Array(7).fill(1000));
  expect(partitions.flat()).toEqual(upTo(7000).reverse());
  expect(await sc.sql`from ${sorted}`.collect()).toEqual(upTo(7000).reverse().map((i) => ({ i })));
  expect(await sc.sql({ partitions: 4 })`from range(2)`.glom().map(({ length }) => length).collect()).toEqual([0, 1, 0, 1]);
});

test('metrics count rows, not the chunks in which they cross', async () => {
  const { sc, events } = start({ backend: 'inline', executors: 1 });
  await sc.sql`from ${sc.range(0, 5000).map((n) => ({ n }))} where n < 3000`.collect();
  await expect.poll(() => events.attemptEnd.map(({ metrics }) => [metrics.shuffleReadRecords, metrics.shuffleWriteRecords]))
    .toEqual([[0, 5000], [5000, 3000], [3000, 0]]);
});

test("Q4: a wrong query fails once, with DuckDB's message and the line where it was written", async () => {
  const site = siteBelow();
  const wrong = sc.sql`select 1,
    nope from range(${1n})`;
  const outer = sc.sql`with a as (select 1) select * from ${wrong}`;
  for (const action of [() => wrong.collect(), () => wrong.count(), () => outer.first(), () => outer.saveAsParquet(join(folder(), 'out'))]) {
    const message = await messageOf(action());
    expect(message).toContain(`after 1 attempt, since no retry can help: The query at ${site} failed: Binder Error: Referenced column "nope"`);
    expect(message).toMatch(/^LINE 2: +nope/m);
  }
  expect(await messageOf(sc.sql`create table t (a integer)`.collect())).toMatch(/takes a query.*CREATE/);
  const late = () => sc.sql`select if(range = 300000, error('too far'), range) from range(400000)`;
  expect(await messageOf(late().forEach(() => {}))).toMatch(/after 1 attempt.*too far/);
  expect(await messageOf(late().count())).toMatch(/after 1 attempt.*too far/);
});

test.for([
  ['selec 1', /Parser Error/],
  ["from 'no-such-file.csv'", /No files found.*no-such-file.csv/],
  ['create table t as pivot (select 1 k) on k', /takes a query.*MULTI/],
  ["install './no-such.duckdb_extension'", /takes a query.*LOAD/],
  ['from $$', /cannot be a name/, 'a.csv'],
  ['from $$', /sc.parallelize\(array\)/, [{ a: 1 }]],
  ['from range(3) where range in ($$)', /without parentheses/, [1, 2]],
  ['select interval $$ day', /interval \(\$\{n\}\) day/, 3],
  ['from range($$)', /A JavaScript number is a DOUBLE/, 3],
])('Q4: `%s` says what is wrong', async ([text, message, ...values]) => {
  const told = await messageOf(query(sc.sql.bind(sc), text, ...values).count());
  expect(told).toMatch(message);
  expect(told).toMatch('after 1 attempt');
});

test('Q5: queries over queries are one statement, and counting or taking makes no other records', async () => {
  const unreadable = sc.sql`select range i, 0.12345678901234567891 d, date '2024-01-01' "day" from range(${100_000n})`;
  const even = sc.sql`with numbers as (from ${unreadable}) from numbers where i % ${2n} = 0`;
  const joined = sc.sql`select count(*) n, typeof(min(a.day)) "type" from ${even} a join ${unreadable} b using (i)`;
  expect(await stagesOf(sc, () => joined.first())).toEqual({ result: { n: 50_000n, type: 'DATE' }, stages: 1 });
  expect(await stagesOf(sc, () => even.count())).toEqual({ result: 50_000, stages: 1 });
  expect(await sc.sql`from range(1000000000000)`.take(2)).toEqual([{ range: 0n }, { range: 1n }]);
  expect(joined.toDebugString()).toMatch(/sql at queries.test.js:\d+, `select count\(\*\) n, .* from #\d+ a join #\d+ b using \(i\)`/);

  let looped = sc.sql`select 0 n`;
  for (let round = 0; round < 70; round++) looped = sc.sql`select a.n + 1 n from ${looped} a, ${looped} b`;
  expect(await looped.collect()).toEqual([{ n: 70 }]);
  const sales = sc.parallelize([{ k: 'a', v: 1 }, { k: 'b', v: 2 }]);
  expect(await sc.sql`pivot ${sc.sql`from ${sales} where v > ${0}`} on k using sum(v)`.collect()).toEqual([{ a: 1, b: 2 }]);
  expect(await sc.sql`describe from ${sales}`.map((row) => row.column_type).collect()).toEqual(['VARCHAR', 'DOUBLE']);
});

test('Q7: all the uses of a query in one action, and all after its rows were read, see one run of it', async () => {
  const draw = () => sc.sql`select uuid()::varchar id from range(100) where random() < 0.9`;
  const drawn = draw();
  const matched = await sc.sql`select count(*) "all", count(b.id) found from ${drawn} a left join ${drawn.map((row) => row)} b using (id)`.first();
  const rows = await drawn.collect();
  expect(matched).toEqual({ all: BigInt(rows.length), found: BigInt(rows.length) });
  expect([await drawn.count(), await drawn.first(), await sc.sql`from ${drawn}`.collect()]).toEqual([rows.length, rows[0], rows]);

  const sample = sc.sql`from range(5000) using sample 50 percent (bernoulli)`;
  expect(await sc.sql`from ${sample} except from ${sample} limit 5`.collect()).toEqual([]);

  const cached = draw();
  const over = sc.sql`from ${cached}`;
  cached.cache();
  expect(await over.collect()).toEqual(await cached.collect());
  expect((await stagesOf(sc, () => cached.count())).stages).toBe(1);
});

test('Q7: separate queries over one query see one run of it, unless it is a plain scan that each can take in', async () => {
  const { sql } = sc;
  const ids = (rdd) => rdd.map(({ i }) => i);
  const draw = () => sql`select range::integer i, random() < 0.5 heads from range(200)`;
  for (const drawn of [draw(), sql`from ${draw()}`]) {
    const halves = [sql`from ${drawn} where heads`, sql`from ${drawn} where not heads`].map(ids);
    expect((await sc.union(halves).collect()).sort((a, b) => a - b)).toEqual(upTo(200));
  }
  const drawn = draw();
  expect(await sql`from ${sql`from ${drawn}`.map((row) => row)} join ${drawn} using (i, heads)`.count()).toBe(200);

  // A query that has only been taken into another has not run, so it sees what has become of its inputs since.
  for (const afterwards of [() => {}, (rdd) => rdd.cache(), (rdd) => rdd.collect()]) {
    const drawn = draw();
    const [heads, tails] = [sql`from ${drawn} where heads`, sql`from ${drawn} where not heads`];
    await sql`from ${heads}, ${tails}`.count();
    await afterwards(drawn);
    expect((await ids(heads.union(tails)).collect()).sort((a, b) => a - b)).toEqual(upTo(200));
  }

  const scan = sql`from read_csv(${join(folder({ 'a.csv': 'i\n1\n2\n' }), 'a.csv')}) where i in (1, 2)`;
  const both = sc.union([sql`select min(i) i from ${scan}`, sql`select max(i) i from ${scan}`].map(ids));
  expect(await stagesOf(sc, () => both.collect())).toEqual({ result: [1n, 2n], stages: 3 });
});

test('Q6, Q7: after the loss of its executor a query runs again, and no partition keeps rows of the first run', async () => {
  const { sc, events } = start();
  const marks = folder();
  const rows = sc.sql({ partitions: 4 })`select range::integer i, (select uuid()::varchar) run from range(400) order by random()`.cache();
  sc.on('attemptEnd', ({ stageId, partitionId, outcome }) => {
    if (stageId !== 1 || partitionId !== 0 || outcome !== 'succeeded' || readdirSync(marks).length > 0) return;
    const { executorId } = events.attemptEnd.find((event) => event.stageId === 0);
    process.kill(events.executorAdded.find((added) => added.executorId === executorId).pid, 'SIGKILL');
    sc.once('executorLost', () => writeFileSync(join(marks, 'lost'), ''));
  });
  const all = await rows.mapAsync(async (row) => {
    while (TaskContext.get().partitionId === 3 && readdirSync(marks).length === 0) await new Promise((resolve) => setTimeout(resolve, 10));
    return row;
  }).collect();
  expect(events.attemptEnd.filter(({ stageId, outcome }) => stageId === 0 && outcome === 'succeeded')).toHaveLength(2);
  expect(new Set(all.map(({ run }) => run)).size).toBe(1);
  expect(all.map(({ i }) => i).sort((a, b) => a - b)).toEqual(upTo(400));
});

test('Q8: durable rows are reused while the text, the values, the tables and the files are the same', async () => {
  const { run, at } = workplace({ 'in/a.csv': 'x\n1\n', 'more.csv': 'x\n10\n' });
  const sumOf = async ({ factor = 1, table = [{ x: 100 }] } = {}) => {
    const { result, event } = await run((sc) => {
      const own = sc.sql`from read_csv(${at('in/*.csv')}) union all from read_csv([${at('more.csv')}])`;
      return sc.sql`select ${factor} * sum(x) "sum" from (from ${own} union all from ${sc.parallelize(table)})`.durable('sum').collect();
    });
    return [result[0].sum, event.reused === event.total];
  };
  expect([await sumOf(), await sumOf()]).toEqual([[111, false], [111, true]]);
  expect([await sumOf({ factor: 2 }), await sumOf({ table: [{ x: 200 }] })]).toEqual([[222, false], [211, false]]);
  writeFileSync(at('in/b.csv'), 'x\n2\n');
  expect(await sumOf()).toEqual([113, false]);
  writeFileSync(at('more.csv'), 'x\n20\n');
  utimesSync(at('more.csv'), 1, 1);
  expect([await sumOf(), await sumOf()]).toEqual([[123, false], [123, true]]);
});

test.for([
  ["from 'FOLDER/a.csv'", true],
  ["select (select max(x) from read_csv('FOLDER')) x", true],
  ["from read_csv('FOLDER/' || 'a.csv')", false],
  ["from query('from ''FOLDER/a.csv''')", false],
  ["select x from 'FOLDER/a.csv' where current_date > '2000-01-01'", false],
  ["select \"1\" x from (pivot (select 1 k, x from 'FOLDER/a.csv') on k using max(x))", false],
])('Q8: `%s` is never stale, and whether it is reused is %s', async ([text, isReused]) => {
  const { run, at } = workplace({ 'in/a.csv': 'x\n1\n' });
  const read = () => run((sc) => query(sc.sql.bind(sc), text.replace('FOLDER', at('in'))).durable('rows', { version: '1' }).collect());
  await read();
  expect((await read()).event.reused > 0).toBe(isReused);
  if (!isReused) return;
  writeFileSync(at('in/a.csv'), 'x\n22\n');
  expect((await read()).result).toEqual([{ x: 22n }]);
});

test('Q8: a file that changes between its listing and the query is an error, and nothing is stored for it', async () => {
  const { run, at, stored } = workplace({ 'a.csv': 'x\n1\n' });
  const failing = run((sc) => {
    sc.on('durable', () => appendFileSync(at('a.csv'), '2\n'));
    return sc.sql`from read_csv(${at('a.csv')})`.durable('rows').collect();
  });
  expect(await messageOf(failing)).toMatch(/a.csv, which has changed since it was listed/);
  expect(stored('.segment')).toEqual([]);
});

test('Q9: a query has the free slots of its machine and their memory, and spills to localDir', async () => {
  const localDir = folder();
  const { sc, events } = start({ backend: 'inline', executors: 3, memory: '200MB', localDir });
  const settings = () => sc.sql`select current_setting('threads') threads, current_setting('memory_limit') memory, current_setting('temp_directory') spill`;
  const [all, some] = await Promise.all([settings().first(), settings().first({ maxSlots: 2 })]);
  expect([all, some]).toMatchObject([{ threads: 3n, memory: '360.0 MiB' }, { threads: 2n, memory: '240.0 MiB' }]);
  expect(all.spill.startsWith(localDir)).toBe(true);
  expect(events.attemptEnd.map(({ outcome }) => outcome)).toEqual(['succeeded', 'succeeded']);

  const small = start({ backend: 'inline', executors: 1, memory: '64MB', localDir });
  const sorted = small.sc.sql({ partitions: 2 })`select range::integer i, repeat('x', 200) || range s from range(400000) order by i desc`;
  const ends = await sorted.map(({ i }) => [i, i, 1]).reduce((a, b) => [a[0], b[1], a[2] + b[2]]);
  expect(ends).toEqual([399999, 0, 400000]);
  expect(small.events.attemptEnd[0].metrics.spilledDiskBytes).toBeGreaterThan(64 << 20);
  expect(sqlFilesIn(localDir)).toEqual([]);
});

test('Q10: a query reaches no server, not even for an extension', async () => {
  const requests = [];
  const server = createServer((request, response) => (requests.push(request.url), response.end('x\n1\n'))).listen(0, '127.0.0.1');
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  const settings = sc.sql`select current_setting('autoinstall_known_extensions') install, current_setting('autoload_known_extensions') "load"`;
  expect(await settings.first()).toEqual({ install: false, load: false });
  expect(await messageOf(sc.sql`from read_csv(${`http://127.0.0.1:${server.address().port}/a.csv`})`.collect())).toMatch(/installs no DuckDB extension/);
  expect(requests).toEqual([]);
});

test('Q10: DuckDB is loaded only by a query, and without it sc.sql says what to install', async () => {
  const cwd = project({
    'main.mjs': `
      import Module from 'node:module';
      import { createContext } from 'stagelet';
      const resolve = Module._resolveFilename;
      Module._resolveFilename = (name, ...rest) => resolve(name.replace('@duckdb/', '@absent/'), ...rest);
      const sc = createContext({ backend: 'inline' });
      console.log(await sc.range(0, 3).count(), process.report.getReport().sharedObjects.some((path) => path.includes('duckdb')));
      sc.sql\`select 1\`;`,
  });
  const { stdout, stderr } = await launch(process.execPath, ['main.mjs'], { cwd }).ended;
  expect([stdout, stderr]).toEqual(['3 false\n', expect.stringContaining('Run "npm install @duckdb/node-api"')]);
});

test('Q11: the simulator refuses a query, and says what to do', async () => {
  expect(await messageOf(simulate(sample(schedules(), { seed: 1, numRuns: 1 })[0], (sc) => sc.sql`select 1`.collect()))).toMatch(/cannot run in the simulator.*'inline'/);
});

natsServer.describe('SQL on a cluster', () => {
  test("Q12: a query runs on one worker, its tables and rows on all, and a relative path starts at the driver's folder", async () => {
    const decoy = folder({ 'in.csv': 'day,user,agent\n2024-01-05,z,Decoy/1\n' });
    const cluster = await startCluster(['a', 'b'], {}, { cwd: decoy });
    const cwd = project({
      'in.csv': VISITS,
      'main.mjs': `
        import { createContext } from 'stagelet';
        const sc = createContext({ backend: '${cluster.url}' });
        const ends = [];
        sc.on('attemptEnd', (event) => ends.push(event));
        const rows = await (${mixed})(sc, 'in.csv');
        await sc.sql\`from 'in.csv'\`.saveAsParquet('out');
        const stages = [0, 1].map((stage) => ends.filter(({ stageId }) => stageId === stage).length);
        console.log(JSON.stringify([rows, stages, await sc.sql\`from 'out/*.parquet'\`.count()], (_, value) => typeof value === 'bigint' ? Number(value) : value));
        await sc.stop();`,
    });
    const { stdout, stderr } = await launch(process.execPath, ['main.mjs'], { cwd }).ended;
    expect([stderr, JSON.parse(stdout)]).toEqual(['', [BROWSERS.map((row) => ({ ...row, users: Number(row.users) })), [1, 2], 4]]);
  });
});

// In a program of its own, since the fault blocks its thread.
test('Q6: a query that is given up between two fetches is interrupted, and not waited for', async () => {
  const program = `import { Database } from './src/sql/database.ts';
    const database = await Database.open({ threads: 3, memoryBytes: 2 ** 28, spillFolder: ${JSON.stringify(folder())} });
    for (let round = 0; round < 2; round++) {
      await database.run('select count(sleep_ms(10)) from range(1000000)');
      await new Promise((resolve) => setTimeout(resolve, 100));
      if (round === 0) console.log(await database.all('select 1 one'));
    }
    database.close();`;
  const { ended } = launch(process.execPath, ['--import', 'tsx', '--input-type=module', '-e', program], { cwd: ROOT });
  expect(await ended).toMatchObject({ code: 0, stdout: '[ { one: 1 } ]\n' });
});
