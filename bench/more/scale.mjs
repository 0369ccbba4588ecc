// Jobs whose cost must follow their work, and not the pairs of partitions or the length of a lineage.
// Usage: SCALE=1|10 node scale.mjs PEER DIR RUNS JOB...   The peers are stagelet and one-thread, and DIR is not used.
import { readFileSync } from 'node:fs';
import { peer, runJobs } from './harness.mjs';

const SCALE = Number(process.env.SCALE ?? 1);
/** The partitions on each side of the wide shuffle, the RDDs of the chain, and the rounds of the loop. */
const [WIDTH, LINKS, ROUNDS] = [1000 * SCALE, 300 * SCALE, 100 * SCALE];
const PAGES = 100;
const add = (a, b) => a + b;

/** The most memory that a process has had resident, as Linux counts it. */
const peakMegabytes = (pid) => Math.round(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1] / 1024);

async function onStagelet() {
  const { createContext } = await import('stagelet');
  const sc = createContext({ executors: 2, memory: '1GB', progress: false });
  const executors = [];
  sc.on('executorAdded', ({ pid }) => executors.push(pid));
  return {
    wide: {
      run() {
        const keys = 5 * WIDTH;
        const sums = sc.range(0, 10 * WIDTH, 1, WIDTH).map((x) => [x % keys, x]).reduceByKey(add, WIDTH);
        return sums.map(([key, sum]) => (key % 7) * sum).sum();
      },
      figures: () => ({ driverMB: peakMegabytes(process.pid), executorMB: Math.max(...executors.map(peakMegabytes)) }),
    },
    async chain() {
      let all = sc.emptyRDD();
      for (let link = 0; link < LINKS; link++) all = all.union(sc.range(0, 10, 1, 1).map((x) => x * link));
      return all.sum();
    },
    async loop() {
      const links = sc.range(0, PAGES, 1, 2).map((page) => [page, page + 1]).partitionBy(2).cache();
      let ranks = links.mapValues(() => 1).cache();
      for (let round = 0; round < ROUNDS; round++) {
        const next = links.join(ranks).mapValues(([weight, rank]) => (weight * rank + round) % 1009).cache();
        await next.count();
        await ranks.unpersist();
        ranks = next;
      }
      return ranks.values().sum();
    },
  };
}

const upTo = (count) => [...Array(count).keys()];

const ON_ONE_THREAD = {
  wide: () => upTo(10 * WIDTH).map((x) => ((x % (5 * WIDTH)) % 7) * x).reduce(add),
  chain: () => upTo(LINKS).flatMap((link) => upTo(10).map((x) => x * link)).reduce(add),
  loop: () => upTo(PAGES).map((page) => upTo(ROUNDS).reduce((rank, round) => ((page + 1) * rank + round) % 1009, 1)).reduce(add),
};

await runJobs(peer === 'stagelet' ? await onStagelet() : ON_ONE_THREAD);
