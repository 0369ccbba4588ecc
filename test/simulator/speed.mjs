// Measures how many schedules a second the simulator runs, for a shuffle of four partitions under faults.
// Usage: node test/simulator/speed.mjs, after a build.
import assert from 'node:assert/strict';
import * as fc from 'fast-check';
import { schedules, simulate } from 'stagelet/testing';

const shuffle = (sc) => sc.range(0, 100, 1, 4).map((x) => [x % 10, x]).reduceByKey((a, b) => a + b, 4).values().sum();
const all = fc.sample(schedules({ faults: true }), { seed: 1, numRuns: 1000 });
const [before, start] = [process.cpuUsage(), performance.now()];
for (const schedule of all) assert.equal((await simulate(schedule, shuffle)).result, 4950);
const { user, system } = process.cpuUsage(before);
const rate = (ms) => Math.round((all.length * 1000) / ms);
console.log(`${rate(performance.now() - start)} schedules a second, and ${rate((user + system) / 1000)} per second of CPU time`);
