// What it costs to capture an arrow function that is a class field, beside heaps of small objects.
// Usage: node bench/arrows.mjs
import { createContext } from 'stagelet';

class Scaler {
  factor = 2;
  scale = (x) => x * this.factor;
}

const sc = createContext({ executors: 1 });
const numbers = sc.range(0, 10);
const objects = [];
for (const millions of [0, 2, 6, 24]) {
  while (objects.length < millions * 1e6) objects.push({ id: objects.length });
  const { heapUsed, rss } = process.memoryUsage();
  const times = Array.from({ length: 3 }, () => {
    const before = process.cpuUsage();
    numbers.map(new Scaler().scale);
    const { user, system } = process.cpuUsage(before);
    return (user + system) / 1000;
  });
  const mb = (bytes) => `${Math.round(bytes / 2 ** 20)} MB`;
  console.log(`heap ${mb(heapUsed)}: ${Math.min(...times).toFixed(0)} ms of CPU; resident size from ${mb(rss)} to ${mb(process.memoryUsage().rss)}`);
}
await sc.stop();
