// Jobs on Parquet files, written with closures. Usage: node tables.mjs stagelet DIR RUNS JOB...
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createContext } from 'stagelet';

const [peer, dir, runs, ...names] = process.argv.slice(2);
if (peer !== 'stagelet') throw new Error('usage: node tables.mjs stagelet DIR RUNS JOB...');

const PARTITIONS = 8;
const add = (a, b) => a + b;
const sc = createContext({ executors: 2, memory: '3GB', progress: false });

/** Each job's `run` is timed. Its `answer`, if it has one, reads back what was written, and is not. */
const jobs = {
  /** The `csv` job of jobs.mjs, over the same table as Parquet, whose whole numbers are bigints. */
  parquet: {
    async run() {
      const totals = await sc
        .parquetFile(join(dir, 'sales.parquet'), PARTITIONS)
        .map((row) => [[row.region, row.product], Number(row.quantity * row.cents)])
        .reduceByKey(add)
        .values()
        .collect();
      return `${totals.length} ${totals.reduce((a, b) => Math.max(a, b))}`;
    },
  },
  convert: {
    run: (output) => sc.csvFile(join(dir, 'sales.csv'), PARTITIONS).saveAsParquet(output),
    async answer(output) {
      const [rows, cents] = await sc
        .parquetFile(output)
        .map((row) => [1, row.quantity * row.cents])
        .reduce((a, b) => [a[0] + b[0], a[1] + b[1]]);
      return `${rows} ${cents}`;
    },
  },
};

for (const job of names) {
  for (let run = 0; run < Number(runs); run++) {
    const folder = mkdtempSync(join(tmpdir(), 'stagelet-bench-'));
    const output = join(folder, 'output');
    try {
      const start = performance.now();
      const result = await jobs[job].run(output);
      const seconds = (performance.now() - start) / 1000;
      const answer = String((await jobs[job].answer?.(output)) ?? result);
      console.log(JSON.stringify({ peer, job, run, seconds, answer }));
    } finally {
      rmSync(folder, { recursive: true, force: true });
    }
  }
}
