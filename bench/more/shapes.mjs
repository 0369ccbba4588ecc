// Jobs whose records or keys are not flat data, on stagelet and on one thread. Usage: node shapes.mjs PEER DIR RUNS JOB...
import { join } from 'node:path';
import { dir, eachLine, peer, runJobs } from './harness.mjs';

const PARTITIONS = 8;
const add = (a, b) => a + b;

class Order {
  constructor({ id, customer, day, cents }) {
    this.id = id;
    this.customer = customer;
    this.day = day;
    this.cents = cents;
  }

  isBefore(other) {
    return this.day < other.day || (this.day === other.day && this.id < other.id);
  }
}

/** How much a customer's orders differ in price from one to the next. */
function swing(orders) {
  orders.sort((a, b) => (a.isBefore(b) ? -1 : 1));
  let total = 0;
  for (let i = 1; i < orders.length; i++) total += Math.abs(orders[i].cents - orders[i - 1].cents);
  return total;
}

async function onStagelet() {
  const { createContext } = await import('stagelet');
  const sc = createContext({ executors: 2, memory: '3GB', progress: false });
  const orders = () => sc.jsonLines(join(dir, 'orders.jsonl'), PARTITIONS);
  return {
    /** Every order crosses a shuffle as an instance, and its method is called on the other side. */
    instances: () => orders().map((fields) => new Order(fields)).keyBy((order) => order.customer).groupByKey().values().map(swing).sum(),
    /** The distinct customers of each day. */
    async sets() {
      const sizes = await orders()
        .map((order) => [order.day, order.customer])
        .aggregateByKey(
          new Set(),
          (customers, customer) => customers.add(customer),
          (customers, others) => {
            for (const customer of others) customers.add(customer);
            return customers;
          },
        )
        .map(([, customers]) => customers.size)
        .collect();
      return `${sizes.length} ${sizes.reduce(add)}`;
    },
    /** The fields of an object key count in order of name. */
    async objectkeys() {
      const parts = await orders()
        .sortBy((order) => ({ cents: order.cents, day: order.day }))
        .mapPartitions(async (partition) => {
          const records = await partition.toArray();
          return [[records.length, records[0].id, records.at(-1).id]];
        })
        .collect();
      return `${parts.map(([count]) => count).reduce(add)} ${parts[0][1]} ${parts.at(-1)[2]}`;
    },
  };
}

function onOneThread() {
  const eachOrder = (visit) => eachLine(join(dir, 'orders.jsonl'), (line) => visit(JSON.parse(line)));
  return {
    async instances() {
      const byCustomer = new Map();
      await eachOrder((fields) => {
        const order = new Order(fields);
        const others = byCustomer.get(order.customer);
        if (others) others.push(order);
        else byCustomer.set(order.customer, [order]);
      });
      let total = 0;
      for (const orders of byCustomer.values()) total += swing(orders);
      return total;
    },
    async sets() {
      const byDay = new Map();
      await eachOrder(({ day, customer }) => {
        const customers = byDay.get(day);
        if (customers) customers.add(customer);
        else byDay.set(day, new Set([customer]));
      });
      return `${byDay.size} ${[...byDay.values()].map((customers) => customers.size).reduce(add)}`;
    },
    async objectkeys() {
      const orders = [];
      await eachOrder((order) => orders.push(order));
      orders.sort((a, b) => a.cents - b.cents || (a.day < b.day ? -1 : a.day > b.day ? 1 : 0));
      return `${orders.length} ${orders[0].id} ${orders.at(-1).id}`;
    },
  };
}

await runJobs(await (peer === 'stagelet' ? onStagelet() : onOneThread()));
