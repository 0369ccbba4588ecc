// Jobs of other shapes than the peers' six, on stagelet and on one thread. Usage: node jobs.mjs PEER DIR RUNS JOB...
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { dir, eachLine, peer, runJobs } from './harness.mjs';

const PARTITIONS = 8;
const add = (a, b) => a + b;

function collatzSteps(start) {
  let steps = 0;
  for (let n = start; n !== 1; steps++) n = n % 2 === 0 ? n / 2 : 3 * n + 1;
  return steps;
}

async function onStagelet() {
  const { createContext } = await import('stagelet');
  const sc = createContext({ executors: 2, memory: '3GB', progress: false });
  return {
    async csv() {
      const totals = await sc
        .csvFile(join(dir, 'sales.csv'), PARTITIONS)
        .map((row) => [[row.region, row.product], row.quantity * row.cents])
        .reduceByKey(add)
        .values()
        .collect();
      return `${totals.length} ${totals.reduce((a, b) => Math.max(a, b))}`;
    },
    async join() {
      const customers = sc.jsonLines(join(dir, 'customers.jsonl'), PARTITIONS).map((customer) => [customer.id, customer]);
      const orders = sc.jsonLines(join(dir, 'orders.jsonl'), PARTITIONS).map((order) => [order.customer, order]);
      return orders.join(customers).values().map(([order, customer]) => order.cents * customer.age).sum();
    },
    cpu: () => sc.textFile(join(dir, 'numbers.txt'), PARTITIONS).map((line) => collatzSteps(Number(line))).sum(),
    /** Ten times the peers' `tasks`. */
    tasks10: () => sc.parallelize([...Array(50_000).keys()], 50_000).map((x) => x + 1).reduce(add),
  };
}

async function onOneThread() {
  const { csvParse } = await import('d3-dsv');
  return {
    csv() {
      const totals = new Map();
      csvParse(readFileSync(join(dir, 'sales.csv'), 'utf8'), (row) => {
        const key = `${row.region}|${row.product}`;
        totals.set(key, (totals.get(key) ?? 0) + row.quantity * row.cents);
      });
      return `${totals.size} ${[...totals.values()].reduce((a, b) => Math.max(a, b))}`;
    },
    async join() {
      const customers = new Map();
      await eachLine(join(dir, 'customers.jsonl'), (line) => {
        const customer = JSON.parse(line);
        customers.set(customer.id, customer);
      });
      let sum = 0;
      await eachLine(join(dir, 'orders.jsonl'), (line) => {
        const order = JSON.parse(line);
        const customer = customers.get(order.customer);
        if (customer) sum += order.cents * customer.age;
      });
      return sum;
    },
    async cpu() {
      let sum = 0;
      await eachLine(join(dir, 'numbers.txt'), (line) => (sum += collatzSteps(Number(line))));
      return sum;
    },
  };
}

await runJobs(await (peer === 'stagelet' ? onStagelet() : onOneThread()));
