// Joins orders to customers, and adds up the revenue of each country.
// Usage: node examples/csv-join.mjs [CUSTOMERS ORDERS]     Columns: id,country and customer,amount
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createContext } from 'stagelet';

function madeUpFiles() {
  const folder = mkdtempSync(join(tmpdir(), 'csv-join-'));
  process.on('exit', () => rmSync(folder, { recursive: true }));
  const orders = Array.from({ length: 1000 }, (_, order) => `${order % 5},${(order % 5) + 0.25}\n`);
  writeFileSync(join(folder, 'customers.csv'), 'id,country\n1,Kenya\n2,"Korea, Republic of"\n3,Peru\n4,Kenya\n');
  writeFileSync(join(folder, 'orders.csv'), `customer,amount\n${orders.join('')}`);
  return [join(folder, 'customers.csv'), join(folder, 'orders.csv')];
}

/** CSV fields are strings. Whole cents add up exactly. */
function centsOf(order) {
  if (!/^-?\d+(\.\d+)?$/.test(order.amount)) throw new Error(`An order has no amount: ${JSON.stringify(order)}`);
  return Math.round(order.amount * 100);
}

const [customersPath, ordersPath] = process.argv.length > 2 ? process.argv.slice(2) : madeUpFiles();
const sc = createContext();
const add = (a, b) => a + b;

const countries = sc.csvFile(customersPath).map(({ id, country }) => [id, country]);
const revenue = await sc
  .csvFile(ordersPath)
  .map((order) => [order.customer, centsOf(order)])
  .reduceByKey(add) // before the join, so that one row for each customer is shuffled
  .leftOuterJoin(countries)
  .map(([, [cents, country]]) => [country ?? '(no such customer)', cents])
  .reduceByKey(add)
  .sortBy(([, cents]) => cents, { ascending: false })
  .collect();

for (const [country, cents] of revenue) console.log(`${country}: ${(cents / 100).toFixed(2)}`);
await sc.stop();
