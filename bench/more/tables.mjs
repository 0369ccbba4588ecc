// Jobs on Parquet files, written with closures. Usage: node tables.mjs stagelet DIR RUNS JOB...
import { join } from 'node:path';
import { createContext } from 'stagelet';
import { dir, peer, runJobs } from './harness.mjs';

if (peer !== 'stagelet') throw new Error('usage: node tables.mjs stagelet DIR RUNS JOB...');

const PARTITIONS = 8;
const add = (a, b) => a + b;
const sc = createContext({ executors: 2, memory: '3GB', progress: false });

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

await runJobs(jobs);
