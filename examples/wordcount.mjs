// Counts the words in text files, on every core. Usage: node examples/wordcount.mjs [FILE, FOLDER OR GLOB...]
import { fileURLToPath } from 'node:url';
import { createContext } from 'stagelet';

const ownText = ['../README.md', '../docs/architecture.md'].map((path) => fileURLToPath(new URL(path, import.meta.url)));
const paths = process.argv.length > 2 ? process.argv.slice(2) : ownText;

const sc = createContext();
try {
  const counts = sc
    .textFile(paths)
    .flatMap((line) => line.split(/\s+/))
    .filter((word) => word !== '')
    .map((word) => [word, 1])
    .reduceByKey((a, b) => a + b)
    .cache();

  console.log(`${await counts.values().sum()} words, ${await counts.count()} distinct`);
  for (const [word, count] of await counts.top(10, ([, count]) => count)) console.log(String(count).padStart(8), word);
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
} finally {
  await sc.stop();
}
