// Compares pruned with unpruned runs of random chains over CSV and Parquet files, and shrinks the first that differs.
// Usage: npm run fuzz:tables -- [COUNT] [SEED]
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import * as fc from 'fast-check';
import { createContext } from 'stagelet';
import { checkTable, tableCases } from './tables.js';

const [numRuns = 5000, seed = Math.floor(Math.random() * 1e9)] = process.argv.slice(2).map(Number);
console.log(`${numRuns} cases from seed ${seed}`);
const sc = createContext({ backend: 'inline', executors: 1, maxFailures: 1, progress: false });
const folder = mkdtempSync(join(tmpdir(), 'stagelet-tables-'));
try {
  await fc.assert(fc.asyncProperty(tableCases, (testCase) => checkTable(sc, testCase, folder)), { numRuns, seed, unbiased: true });
} finally {
  await sc.stop();
  rmSync(folder, { recursive: true });
}
console.log(`All clean, in ${(process.cpuUsage().user / 1e6).toFixed(0)} CPU seconds.`);
