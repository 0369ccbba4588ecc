// Reads a table of PostgreSQL through a cursor, counts words on every core, and writes the counts to another table.
// Usage: npm install pg, then DATABASE_URL=postgres://user@localhost/db node examples/postgres.mjs
// It reads posts (body text), and creates or updates word_counts.
import pg from 'pg';
import { createContext, perExecutor } from 'stagelet';

const connectionString = process.env.DATABASE_URL;
if (!connectionString) throw new Error('Set DATABASE_URL to a database that has the table posts (body text).');

/** Connects for as long as its rows are wanted, and fetches more only when those before have been taken. */
async function* rowsOf(query) {
  const client = new pg.Client({ connectionString });
  // If the connection breaks between two fetches, the next one reports it.
  client.on('error', () => {});
  await client.connect();
  try {
    await client.query(`begin; declare reading cursor for ${query}`);
    for (let rows; (rows = (await client.query('fetch 1000 from reading')).rows).length > 0; ) yield* rows;
  } finally {
    await client.end();
  }
}

// A connection cannot travel, so each executor opens a pool of its own.
const database = perExecutor(
  () => new pg.Pool({ connectionString, max: 1 }),
  (pool) => pool.end(),
);

const client = new pg.Client({ connectionString });
await client.connect();
await client.query('create table if not exists word_counts (word text primary key, count integer not null)');
await client.end();

const sc = createContext();
const posts = sc.fromAsync(rowsOf('select body from posts where body is not null'));
await posts
  .flatMap(({ body }) => body.toLowerCase().match(/\p{L}+/gu) ?? [])
  .map((word) => [word, 1])
  .reduceByKey((a, b) => a + b)
  .forEachPartition(async (counts) => {
    // A task may run twice, so the statement must be safe to repeat.
    const upsert = `insert into word_counts select * from unnest($1::text[], $2::integer[])
      on conflict (word) do update set count = excluded.count`;
    for await (const batch of counts.batches())
      await database.get().query(upsert, [batch.map(([word]) => word), batch.map(([, count]) => count)]);
  });

// This second action reads the copy on disk, not the database.
console.log(`Counted the words of ${await posts.count()} posts.`);
await sc.stop();
