// Ranks pages by their links. The links are partitioned and cached once, so each round shuffles only the ranks.
// Usage: node examples/pagerank.mjs [FILE...]     Each line is: FROM TO
import { createContext, HashPartitioner } from 'stagelet';

const DAMPING = 0.85;
const ROUNDS = 20;

const sc = createContext();
const files = process.argv.slice(2);
const lines =
  files.length > 0
    ? sc.textFile(files)
    : sc.range(1, 100).flatMap((page) => [`page-${page} page-${page >> 1}`, `page-${page} page-${(page * 7) % 100}`]);

const partitioner = new HashPartitioner(await lines.getNumPartitions());
const links = lines
  .filter((line) => line.trim() !== '' && !line.startsWith('#'))
  .map((line) => line.trim().split(/\s+/))
  .flatMap(([from, to]) => [[from, [to]], [to, []]]) // a page without links of its own is still a page
  .reduceByKey((a, b) => (b.forEach((to) => a.push(to)), a), partitioner)
  .mapValues((targets) => [...new Set(targets)])
  .cache();
const pages = await links.count();

let ranks = links.mapValues(() => 1 / pages);
for (let round = 0; round < ROUNDS; round++) {
  const received = links
    .join(ranks)
    .flatMap(([page, [targets, rank]]) => [[page, 0], ...targets.map((to) => [to, (DAMPING * rank) / targets.length])])
    .reduceByKey((a, b) => a + b, partitioner);
  // What no link passed on is shared by all.
  const share = (1 - (await received.values().sum())) / pages;
  ranks = received.mapValues((rank) => rank + share);
}

for (const [page, rank] of await ranks.top(5, ([, rank]) => rank)) console.log(`${rank.toFixed(3)} ${page}`);
await sc.stop();
