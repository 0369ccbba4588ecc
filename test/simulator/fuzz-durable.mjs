// Runs random programs with durable RDDs under driver kills, damage and changed input, and shrinks the first that fails.
// Usage: npm run fuzz:durable -- [COUNT] [SEED]
import * as fc from 'fast-check';
import { checkDurable, durableCases } from './durable.js';

const [numRuns = 1000, seed = Math.floor(Math.random() * 1e9)] = process.argv.slice(2).map(Number);
console.log(`${numRuns} cases from seed ${seed}, each of two or three runs and the restarts after kills`);
await fc.assert(fc.asyncProperty(durableCases, (testCase) => checkDurable(testCase)), { numRuns, seed, unbiased: true });
console.log(`All clean, in ${(process.cpuUsage().user / 1e6).toFixed(0)} CPU seconds.`);
