// A job for every night: it reads a gzip file of visits for each day, joins them with the customers, and saves the totals
// of each day in a folder of its own. The step that handles each visit runs only for the days that are new.
// Usage: node examples/nightly.mjs FOLDER
// The folder holds customers.csv, with the columns id and country, and visits/*.jsonl.gz, with time, customer and url.
import { join } from 'node:path';
import { createContext } from 'stagelet';

const [folder = '.'] = process.argv.slice(2);
const sc = createContext({ checkpointDir: join(folder, 'state'), progress: false });
const parsed = sc.accumulator(0);

const visits = sc
  .jsonLines(join(folder, 'visits/*.jsonl.gz'))
  .map(({ time, customer, url }) => {
    parsed.add(1);
    const day = new Date(time).toISOString().slice(0, 10);
    return [String(customer), { day, isPurchase: new URL(url).pathname.startsWith('/checkout') }];
  })
  .durable('visits');
const countries = sc.csvFile(join(folder, 'customers.csv')).map(({ id, country }) => [String(id), country]);

await visits
  .leftOuterJoin(countries)
  .map(([, [{ day, isPurchase }, country = 'unknown']]) => [[day, country], [1, Number(isPurchase)]])
  .reduceByKey((a, b) => [a[0] + b[0], a[1] + b[1]])
  .map(([[day, country], [visits, purchases]]) => ({ day, country, visits, purchases }))
  .saveAsParquet(join(folder, 'totals'), { partitionBy: ['day'], mode: 'overwritePartitions' });

console.log(`${parsed.value} visits parsed`);
await sc.stop();
