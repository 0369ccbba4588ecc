// Jobs that look records up in a table, on stagelet and on one thread. Usage: node joins.mjs PEER DIR RUNS JOB...
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { dir, eachLine, peer, runJobs } from './harness.mjs';

const PARTITIONS = 8;
const [CUSTOMERS, ORDERS] = [join(dir, 'customers.jsonl'), join(dir, 'orders.jsonl')];
const add = (a, b) => a + b;

const eachRecord = (path, visit) => eachLine(path, (line) => visit(JSON.parse(line)));

async function customersById() {
  const customers = new Map();
  await eachRecord(CUSTOMERS, (customer) => customers.set(customer.id, customer));
  return customers;
}

/** One weight for each four bytes of the orders: about 300 MB. */
function makeWeights() {
  const weights = new Float64Array(Math.floor(statSync(ORDERS).size / 4));
  for (let at = 0; at < weights.length; at++) weights[at] = at % 97;
  return weights;
}

const weightOf = (weights, order) => weights[(order.id * 7919) % weights.length];

/** Nine orders in ten are from guests, who share one key. */
const accountOf = (order) => (order.id % 10 === 0 ? order.customer : 'guest');
const GUEST = { id: 'guest', country: 'unknown', age: 30 };

async function onStagelet() {
  const { createContext } = await import('stagelet');
  const contexts = new Map();
  const contextOf = (memory) => {
    if (!contexts.has(memory)) contexts.set(memory, createContext({ executors: 2, memory, progress: false }));
    return contexts.get(memory);
  };
  return {
    /** A function captures a Map of all the customers. */
    async lookup() {
      const sc = contextOf('3GB');
      const customers = await customersById();
      return sc
        .jsonLines(ORDERS, PARTITIONS)
        .map((order) => order.cents * (customers.get(order.customer)?.age ?? 0))
        .sum();
    },
    async broadcast() {
      const sc = contextOf('3GB');
      const weights = sc.broadcast(makeWeights());
      const sum = await sc.jsonLines(ORDERS, PARTITIONS).map((order) => order.cents * weightOf(weights.value, order)).sum();
      weights.destroy();
      return sum;
    },
    /** The guests' orders take more than an executor's whole heap. */
    async hotkey() {
      const sc = contextOf('64MB');
      const customers = sc.jsonLines(CUSTOMERS, PARTITIONS).union(sc.parallelize([GUEST], 1)).keyBy((customer) => customer.id);
      const totals = await sc
        .jsonLines(ORDERS, PARTITIONS)
        .keyBy(accountOf)
        .join(customers)
        .map(([, [order, customer]]) => [customer.country, order.cents * customer.age])
        .reduceByKey(add)
        .values()
        .collect();
      return `${totals.length} ${totals.reduce(add)}`;
    },
  };
}

const onOneThread = {
  async lookup() {
    const customers = await customersById();
    let sum = 0;
    await eachRecord(ORDERS, (order) => (sum += order.cents * (customers.get(order.customer)?.age ?? 0)));
    return sum;
  },
  async broadcast() {
    const weights = makeWeights();
    let sum = 0;
    await eachRecord(ORDERS, (order) => (sum += order.cents * weightOf(weights, order)));
    return sum;
  },
  async hotkey() {
    const customers = (await customersById()).set(GUEST.id, GUEST);
    const totals = new Map();
    await eachRecord(ORDERS, (order) => {
      const customer = customers.get(accountOf(order));
      if (customer) totals.set(customer.country, (totals.get(customer.country) ?? 0) + order.cents * customer.age);
    });
    return `${totals.size} ${[...totals.values()].reduce(add)}`;
  },
};

await runJobs(peer === 'stagelet' ? await onStagelet() : onOneThread);
