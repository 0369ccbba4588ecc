import { existsSync, readdirSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { natsServer, startCluster } from '../cluster/support.js';
import { folder, rejection, start } from '../support/index.js';

/** One path that leads each process to its own working folder, as a local path does on two machines. */
const HERE = '/proc/self/cwd';

natsServer.describe("a worker that does not share the driver's file system", () => {
  test.runIf(existsSync(HERE))('is named at the first attempt, with the remedy, and the old output stays', async () => {
    const [before, drivers] = [process.cwd(), folder({ 'missing.txt': 'a\n', 'other.txt': 'a\n', 'copy.txt': 'a\n', 'out/old': 'a\n' })];
    const cluster = await startCluster(['far'], {}, { cwd: folder({ 'other.txt': 'a\nb\n', 'copy.txt': 'a\n', 'out/old': 'a\n' }) });
    process.chdir(drivers);
    onTestFinished(() => process.chdir(before));
    const { sc, events } = start({ backend: cluster.url, checkpointDir: `${HERE}/checkpoints` });
    const cases = [
      [() => sc.textFile(`${HERE}/missing.txt`, 1).count(), 'this worker has no such file'],
      [() => sc.csvFile(`${HERE}/other.txt`, 1).count(), 'the driver found 2 bytes, but this worker finds 4'],
      [() => sc.binaryFiles(`${HERE}/other.txt`, 1).count(), 'the driver found 2 bytes, but this worker finds 4'],
      [() => sc.range(0, 1, 1, 1).saveAsTextFile(`${HERE}/out`, { overwrite: true }), `Cannot write ${HERE}/out`],
      [() => sc.range(0, 1, 1, 1).checkpoint().count(), `Cannot write ${HERE}/checkpoints`],
    ];
    for (const [action, cause] of cases) {
      const { message } = await rejection(action());
      for (const words of [cause, "worker 'far'", "does not share the driver's file system", 's3://']) expect(message).toContain(words);
    }
    expect(events.attemptEnd.filter(({ outcome }) => outcome === 'failed')).toHaveLength(cases.length);
    expect(readdirSync(drivers, { recursive: true }).filter((name) => name.includes('out')).sort()).toEqual(['out', 'out/old']);
    expect(await sc.textFile(`${HERE}/copy.txt`).collect()).toEqual(['a']);
  });
});
