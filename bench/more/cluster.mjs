// A shuffle of 300 × 300 partitions, on two one-executor workers on this machine and on the process backend. It needs nats-server.
// Usage: node cluster.mjs stagelet|process DIR RUNS JOB...   DIR is not used.
import { createContext } from 'stagelet';
import { TestCluster } from '../../test/cluster/processes.js';
import { peer, runJobs } from './harness.mjs';

const WIDTH = 300;

async function runOn(backend) {
  const sc = createContext({ backend, executors: 2, progress: false });
  const shuffle = (recordsInEach) => () =>
    sc.range(0, WIDTH * recordsInEach, 1, WIDTH).map((x) => [x, x]).reduceByKey((a, b) => a + b, WIDTH).values().sum();
  await runJobs({ cluster: shuffle(1000), 'cluster-tiny': shuffle(10) });
  await sc.stop();
}

if (peer === 'process') await runOn('process');
else {
  const cluster = new TestCluster(process.env.NATS_SERVER || 'nats-server');
  try {
    await cluster.startServer();
    await Promise.all(['a', 'b'].map((name) => cluster.startWorker(name, { flags: ['--memory', '3GB'] })));
    await runOn(cluster.url);
  } finally {
    await cluster.close();
  }
}
