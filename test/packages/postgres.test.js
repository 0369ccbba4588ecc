import { readFileSync, symlinkSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { launch, project, rejection, ROOT, start } from '../support/index.js';
import { needs, needsInstall } from '../support/needs.js';
import { startPostgres } from './servers.js';

const postgres = needs({ name: 'PostgreSQL', variable: 'POSTGRES', commands: ['postgres'] });

let server;

async function connect() {
  const { Client } = createRequire(import.meta.url)('pg');
  const client = new Client({ connectionString: server.url }).on('error', () => {});
  await client.connect();
  onTestFinished(() => client.end());
  return client;
}

function suite() {
  beforeAll(async () => (server = await startPostgres(postgres.path)).close);

  test('the example reads one table and writes another, and can be run again', async () => {
    const client = await connect();
    await client.query(`create table posts as select 'Über post''s ' || translate(n::text, '0123456789', 'abcdefghij') body
      from generate_series(0, 11999) n union all select null`);
    const cwd = project({ 'main.mjs': readFileSync(join(ROOT, 'examples/postgres.mjs')) });
    symlinkSync(join(ROOT, 'test/packages/node_modules/pg'), join(cwd, 'node_modules/pg'));
    for (const posts of [12_000, 12_001]) {
      const { ended } = launch(process.execPath, ['main.mjs'], { cwd, env: { ...process.env, DATABASE_URL: server.url } });
      expect(await ended).toMatchObject({ code: 0, stderr: '', stdout: `Counted the words of ${posts} posts.\n` });
      const { rows } = await client.query('select word, count from word_counts order by count desc, word');
      expect(rows).toHaveLength(12_003);
      expect(rows.slice(0, 4).map(({ word, count }) => `${word} ${count}`)).toEqual([`post ${posts}`, 's 12000', 'über 12000', 'a 1']);
      await client.query("insert into posts values ('post')");
    }
  });

  test('I2: a cursor whose connection is ended half way fails the job', async () => {
    const [reader, other] = [await connect(), await connect()];
    async function* rows() {
      await reader.query('begin; declare reading cursor for select generate_series(1, 5000)');
      yield* (await reader.query('fetch 1000 from reading')).rows;
      await other.query('select pg_terminate_backend($1, 10000)', [reader.processID]);
      yield* (await reader.query('fetch all from reading')).rows;
    }
    const { message } = await rejection(start({ backend: 'inline' }).sc.fromAsync(rows()).count());
    expect(message).toMatch(/threw after 1000 records: .*(connection|queryable)/i);
  });
}

needsInstall(join(ROOT, 'test/packages')).describe('with pg', () => postgres.describe('and PostgreSQL', suite));
