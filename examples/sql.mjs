// Counts the users of each browser. SQL reads and groups the visits, and JavaScript parses each user agent, on every core.
// Usage: node examples/sql.mjs [CSV-FILE]
// The file has the columns day, user and agent. Without one, the visits are made up. It needs @duckdb/node-api.
import { createContext } from 'stagelet';

const [path] = process.argv.slice(2);
const sc = createContext({ progress: false });

const AGENTS = [
  'Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/126.0 Safari/537.36',
  'Mozilla/5.0 (X11; Linux x86_64; rv:127.0) Gecko/20100101 Firefox/127.0',
  'curl/8.5.0',
];

/** Browsers name the ones that they are compatible with too, so the order of this list matters. */
function browserOf(agent) {
  const products = new Set(agent.match(/\w+(?=\/\d)/g));
  return ['Edg', 'Chrome', 'Firefox', 'Safari'].find((name) => products.has(name)) ?? 'other';
}

const visits = path
  ? sc.sql`from read_csv(${path})`
  : sc.sql`
      select date '2025-01-01' + n::integer % 31 as day, n % 600 as user, (${AGENTS})[1 + n % 6 // 3 + n % 6 // 5] as agent
      from range(${100_000n}) numbers(n)`;
const recent = sc.sql`select user, agent from ${visits} where day >= ${'2025-01-15'} and agent is not null`;
const parsed = recent.map(({ user, agent }) => ({ user, browser: browserOf(agent) }));
const top = await sc.sql`select browser, count(distinct user) users from ${parsed} group by browser order by users desc`.take(10);

for (const { browser, users } of top) console.log(`${browser}: ${users}`);
await sc.stop();
