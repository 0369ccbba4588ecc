import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { afterAll } from 'vitest';
import { loadSink, loadSource } from '../../src/io/index.ts';
import { nodeInput } from '../../src/ports/node-input.ts';

const root = mkdtempSync(join(tmpdir(), 'stagelet-io-'));
afterAll(() => rmSync(root, { recursive: true, force: true }));

/** A new folder that holds the given files. */
export function folderOf(files = {}) {
  const folder = mkdtempSync(join(root, 'case-'));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return folder;
}

export const fileOf = (content, name = 'data') => join(folderOf({ [name]: content }), name);

export async function plan(name, path, options = {}) {
  const format = await loadSource(name);
  const probe = (probes) => Promise.all(probes.map((one) => format.probe(one, options, { input: nodeInput })));
  return format.plan([path].flat(), options, { input: nodeInput, defaultPartitions: 1, probe });
}

export async function readPlan(name, partitions, options = {}) {
  const format = await loadSource(name);
  const environment = { input: nodeInput, onBadRecord: options.onBadRecord, warn: options.warn, pruning: options.pruning };
  const batches = [];
  for (const split of partitions.flat()) {
    for await (const batch of format.read(structuredClone(split), options, environment)) batches.push(batch);
  }
  return batches.flat();
}

/** Plans and reads a source with no engine. */
export const read = async (name, path, options) => readPlan(name, await plan(name, path, options), options);

/** Writes batches of records to one part file, and gives its path. */
export async function write(name, batches, options = {}) {
  const format = await loadSink(name);
  async function* stream() {
    yield* batches;
  }
  if (format.survey?.isNeeded(options)) options = format.survey.settle([await format.survey.scan(stream(), options)], options);
  const chunks = [];
  await format.write(stream(), options, { write: async (bytes) => void chunks.push(Buffer.from(bytes)) });
  return fileOf(Buffer.concat(chunks), `part-00000${format.extension(options)}`);
}
