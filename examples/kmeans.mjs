// Finds K clusters. The points stay cached on the executors, and only the centres travel in each round.
// Usage: node examples/kmeans.mjs [K FILE...]     Each line is one point: numbers with commas or spaces between them
import { createContext } from 'stagelet';

const MAX_ROUNDS = 50;

function parse(line) {
  const point = line.trim().split(/[\s,]+/).map(Number);
  if (!point.every(Number.isFinite)) throw new Error(`Expected numbers, but a line is: ${line}`);
  return point;
}

/** Rings around (0, 0), (10, 20) and (20, 40). */
const madeUpPoint = (n) => [10 * (n % 3) + Math.cos(n), 20 * (n % 3) + Math.sin(n)];

const squaredDistance = (a, b) => a.reduce((sum, x, axis) => sum + (x - b[axis]) ** 2, 0);

function nearest(centres, point) {
  const distances = centres.map((centre) => squaredDistance(centre, point));
  return distances.indexOf(Math.min(...distances));
}

const sc = createContext();
const [k = 3, ...files] = process.argv.slice(2);
const points = (
  files.length > 0 ? sc.textFile(files).filter((line) => line.trim() !== '').map(parse) : sc.range(0, 3000).map(madeUpPoint)
).cache();

// Each further centre starts as far as it can from those before it.
let centres = await points.takeSample(false, 1, 42);
while (centres.length < k) centres.push(await points.max((point) => squaredDistance(point, centres[nearest(centres, point)])));

for (let round = 0, moved = true; moved && round < MAX_ROUNDS; round++) {
  const means = await points
    .map((point) => [nearest(centres, point), { sum: point, count: 1 }])
    .reduceByKey((a, b) => ({ sum: a.sum.map((x, axis) => x + b.sum[axis]), count: a.count + b.count }))
    .mapValues(({ sum, count }) => sum.map((x) => x / count))
    .collectAsMap();
  const next = centres.map((centre, index) => means.get(index) ?? centre);
  moved = next.some((centre, index) => squaredDistance(centre, centres[index]) > 1e-12);
  centres = next;
}

for (const centre of centres.sort((a, b) => a[0] - b[0])) console.log(centre.map((x) => Number(x.toFixed(1))).join(', '));
await sc.stop();
