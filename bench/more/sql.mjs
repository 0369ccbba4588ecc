// The table jobs in SQL, through sc.sql and on DuckDB by itself. Usage: node sql.mjs stagelet|duckdb DIR RUNS JOB...
// The job `prepare` of the peer duckdb writes DIR/sales.parquet from DIR/sales.csv.
import { join } from 'node:path';
import { dir, peer, runJobs } from './harness.mjs';

const [csv, parquet, orders, customers] = ['sales.csv', 'sales.parquet', 'orders.jsonl', 'customers.jsonl'].map((name) => join(dir, name));

/** Stands for work that only JavaScript can do. */
function score(text) {
  let hash = 7;
  for (let round = 0; round < 32; round++) for (let at = 0; at < text.length; at++) hash = (hash * 31 + text.charCodeAt(at)) % 65521;
  return hash;
}

async function onStagelet() {
  const { createContext } = await import('stagelet');
  const sc = createContext({ executors: 2, memory: '3GB', progress: false });
  const ask = async (query) => Object.values(await query.first()).join(' ');
  const totals = (sales) => sc.sql`select count(*), max(t) from (select sum(quantity * cents) t from ${sales} group by region, product)`;
  return {
    csv: { run: () => ask(totals(sc.sql`from read_csv(${csv})`)) },
    parquet: { run: () => ask(totals(sc.sql`from read_parquet(${parquet})`)) },
    join: { run: () => ask(sc.sql`select sum(cents * age) from read_json(${orders}) o join read_json(${customers}) c on o.customer = c.id`) },
    convert: {
      run: (output) => sc.sql`from read_csv(${csv})`.saveAsParquet(output),
      answer: (output) => ask(sc.sql`select count(*), sum(quantity * cents) from read_parquet(${join(output, '*.parquet')})`),
    },
    mixed: {
      run() {
        const sales = sc.sql`select region, product || id as text from read_parquet(${parquet}) where quantity > 2`;
        const scored = sales.map(({ region, text }) => ({ region, score: score(text) }));
        return ask(sc.sql`select count(*), max(t) from (select sum(score) t from ${scored} group by region)`);
      },
    },
  };
}

async function onDuckDb() {
  const { DuckDBInstance, DuckDBScalarFunction, INTEGER, VARCHAR } = await import('@duckdb/node-api');
  const db = await (await DuckDBInstance.create(':memory:', { threads: '2', autoinstall_known_extensions: 'false' })).connect();
  const ask = async (query, ...values) => (await db.runAndReadAll(query, values)).getRows()[0].join(' ');
  const convert = (output) => ask(`copy (from read_csv($1)) to '${output.replaceAll("'", "''")}' (format parquet)`, csv);
  const totals = (sales) => `select count(*), max(t) from (select sum(quantity * cents) t from ${sales} group by region, product)`;
  db.registerScalarFunction(DuckDBScalarFunction.create({
    name: 'score', parameterTypes: [VARCHAR], returnType: INTEGER,
    mainFunction(_, input, output) {
      const texts = input.getColumnVector(0);
      for (let row = 0; row < input.rowCount; row++) output.setItem(row, score(texts.getItem(row)));
      output.flush();
    },
  }));
  return {
    prepare: { run: () => convert(parquet) },
    csv: { run: () => ask(totals('read_csv($1)'), csv) },
    parquet: { run: () => ask(totals('read_parquet($1)'), parquet) },
    join: { run: () => ask('select sum(cents * age) from read_json($1) o join read_json($2) c on o.customer = c.id', orders, customers) },
    convert: { run: convert, answer: (output) => ask('select count(*), sum(quantity * cents) from read_parquet($1)', output) },
    mixed: {
      run: () => ask('select count(*), max(t) from (select sum(score(product || id)) t from read_parquet($1) where quantity > 2 group by region)', parquet),
    },
  };
}

const peers = { stagelet: onStagelet, duckdb: onDuckDb };
if (!peers[peer]) throw new Error('usage: node sql.mjs stagelet|duckdb DIR RUNS JOB...');
await runJobs(await peers[peer]());
