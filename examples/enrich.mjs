// Asks a web service about each record, within its rate limit and through its errors, and saves the records that failed
// for good apart from the rest. The service here is a stand-in on the loopback address.
// Usage: node examples/enrich.mjs [output folder]
import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { createContext, TaskContext } from 'stagelet';

const [out = 'enriched'] = process.argv.slice(2);
const RATE_LIMIT = { limit: 100, intervalMs: 500 };

// The service refuses requests above its limit, fails once for one user in 20, and always for one in 100.
const arrivals = [];
const asked = new Set();
let refused = 0;
const server = createServer((request, response) => {
  const id = Number(request.url.split('/').at(-1));
  arrivals.push(performance.now());
  const isTooFast = arrivals.at(-1) - arrivals.at(-1 - RATE_LIMIT.limit) < RATE_LIMIT.intervalMs;
  if (isTooFast) refused++;
  const isFaulty = id % 100 === 99 || (id % 20 === 0 && !asked.has(id));
  asked.add(id);
  response.statusCode = isTooFast ? 429 : isFaulty ? 503 : 200;
  response.end(JSON.stringify({ plan: id % 4 === 0 ? 'paid' : 'free' }));
});
await once(server.listen(0, '127.0.0.1'), 'listening');
const service = `http://127.0.0.1:${server.address().port}`;

async function lookUp(id) {
  // The signal stops the request if the job is cancelled.
  const response = await fetch(`${service}/users/${id}`, { signal: TaskContext.get().signal });
  const body = await response.text();
  if (!response.ok) throw new Error(`The service answered ${response.status}.`);
  return { id, ...JSON.parse(body) };
}

const sc = createContext({ executors: 2 });
const users = sc
  .range(0, 300)
  .mapAsync(lookUp, {
    concurrency: 4,
    retries: 3,
    rateLimit: RATE_LIMIT,
    onError: (error, id) => ({ id, problem: error.message }),
  })
  // Without this, each action below would make all the calls again.
  .persist('MEMORY_AND_DISK');

const [found, failed] = [users.filter(({ problem }) => !problem), users.filter(({ problem }) => problem)];
await found.saveAsJsonLines(join(out, 'found'), { overwrite: true });
await failed.saveAsJsonLines(join(out, 'failed'), { overwrite: true });

console.log(`${await found.count()} found, ${await failed.count()} failed`);
console.log(`${arrivals.length} requests, ${refused} of them too fast`);
await sc.stop();
server.close();
