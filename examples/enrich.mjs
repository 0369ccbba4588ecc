// Asks a web service about each record, without flooding it. The service here is a stand-in on the loopback address.
// Usage: node examples/enrich.mjs
import { once } from 'node:events';
import { createServer } from 'node:http';
import { setTimeout as delay } from 'node:timers/promises';
import { createContext, TaskContext } from 'stagelet';

const EXECUTORS = 2;
const CONCURRENCY = 4;

const load = { now: 0, most: 0 };
const server = createServer(async (request, response) => {
  load.most = Math.max(load.most, ++load.now);
  await delay(5);
  load.now--;
  response.end(JSON.stringify({ plan: Number(request.url.split('/').at(-1)) % 4 === 0 ? 'paid' : 'free' }));
});
await once(server.listen(0, '127.0.0.1'), 'listening');
const service = `http://127.0.0.1:${server.address().port}`;

async function lookUp(id) {
  // The signal stops the request if the job is cancelled. An error has the whole partition tried again.
  const response = await fetch(`${service}/users/${id}`, { signal: TaskContext.get().signal });
  if (!response.ok) throw new Error(`The service answered ${response.status} for user ${id}.`);
  return { id, ...(await response.json()) };
}

// The service sees at most executors × slots × concurrency requests at once.
const sc = createContext({ executors: EXECUTORS, slots: 1 });
const plans = await sc
  .range(0, 200)
  .mapAsync(lookUp, { concurrency: CONCURRENCY })
  .map(({ plan }) => plan)
  .countByValue();

console.log(`${plans.get('paid')} paid, ${plans.get('free')} free`);
console.log(`${load.most} requests at once at most, of ${EXECUTORS * CONCURRENCY} allowed`);
await sc.stop();
server.close();
