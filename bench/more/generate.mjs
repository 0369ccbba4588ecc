// Writes the inputs of the further jobs. Usage: node generate.mjs DIR [scale=1]
import { appendFileSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

const [dir, scale = '1'] = process.argv.slice(2);
if (!dir) throw new Error('usage: node generate.mjs DIR [scale]');

let state = 1;
const below = (n) => (state = (state * 48271) % 2147483647) % n;

function write(name, header, count, line) {
  writeFileSync(join(dir, name), header);
  for (let start = 0; start < count * scale; start += 10_000) {
    appendFileSync(join(dir, name), Array.from({ length: 10_000 }, (_, i) => `${line(start + i)}\n`).join(''));
  }
}

const day = () => new Date(Date.UTC(2024, 0, 1 + below(366))).toISOString().slice(0, 10);
const customerId = (n) => `customer-${n.toString(36)}`;

mkdirSync(dir, { recursive: true });
write('sales.csv', 'id,day,region,product,quantity,cents,note\n', 3_000_000, (id) =>
  [id, day(), `region ${below(40)}`, `product ${below(1000)}`, 1 + below(9), below(10_000), below(20) ? '' : '"gift, wrapped"'].join(),
);
write('customers.jsonl', '', 300_000, (n) => JSON.stringify({ id: customerId(n), country: `country ${below(50)}`, age: 18 + below(70) }));
write('orders.jsonl', '', 2_000_000, (id) =>
  JSON.stringify({ id, customer: customerId(below(330_000 * scale)), day: day(), cents: below(10_000) }),
);
write('numbers.txt', '', 1_000_000, () => 1 + below(1_000_000));
