// The attempt that runs a query: it loads the tables, has DuckDB do the work, and deals the result out.

import { join } from 'node:path';
import { DataError } from '../../io/index.ts';
import { type Columns, type Flow, pairFlow, recordFlow } from '../../pipeline/flow.ts';
import { sliceOf } from '../../plan/layout.ts';
import type { TaskOperator } from '../../plan/operators/index.ts';
import type { QuerySplit } from '../../plan/operators/sql.ts';
import { formatBytes } from '../../protocol/errors.ts';
import { BucketFile } from '../../shuffle/bucket-file.ts';
import { loadDuckDb } from '../../sql/bindings.ts';
import { type Chunk, type ChunkSlice, sizeOfVector, ValueError } from '../../sql/chunk.ts';
import { watchExit } from '../../sql/exit.ts';
import type * as Sql from '../../sql/index.ts';
import { blame } from '../../sql/statement.ts';
import type { Attempt } from '../attempt.ts';
import { notShared } from '../shared-files.ts';
import type { OperatorInput } from './input.ts';
import { badTable, countingRows, pairOf, slicesIn } from './sql-chunks.ts';

type Query = TaskOperator<'sqlQuery'>;
type Input = OperatorInput<QuerySplit>;

const MiB = 1 << 20;
/** With less for each thread, DuckDB runs out of memory where it could have spilled. */
const BYTES_PER_THREAD = 96 * MiB;
const MIN_BYTES = 64 * MiB;
/** The part of `memory` in which a result waits for its end before it goes to disk. */
const RESULT_FRACTION = 0.1;

/** DuckDB gets a thread and the heap budget of each executor that the attempt holds, less what is cached. */
function resourcesOf({ description, memory, services }: Attempt): { threads: number; memoryBytes: number } {
  const executors = description.slots / services.settings.slots;
  const cachedBytes = Math.min(services.blocks.store.pools.heap.storageBytes, memory.budgetBytes / 2);
  const memoryBytes = Math.max(MIN_BYTES, Math.floor(executors * (memory.budgetBytes - cachedBytes)));
  // A query that keeps failing may be short of memory, of which one thread needs least.
  const threads = description.attemptNumber >= 2 ? 1 : Math.floor(Math.min(executors, memoryBytes / BYTES_PER_THREAD));
  return { threads: Math.max(1, threads), memoryBytes };
}

async function* chunksOf(input: Input, table: QuerySplit['tables'][number]): AsyncGenerator<Chunk> {
  for (let partition = 0; partition < table.partitionCount; partition++) {
    // A chunk that is cut between partitions is whole in each of them.
    for await (const { values } of slicesIn(input, table.input, partition))
      yield* (values as ChunkSlice[]).filter(({ from }) => from === 0);
  }
}

/** Cuts rows into runs of equal length, which keeps their order. That takes their number, so they are gathered first. */
async function* dealt(attempt: Attempt, chunks: AsyncIterable<Chunk>, partitionCount: number): AsyncGenerator<Columns> {
  const held: Chunk[] = [];
  let spill: BucketFile | undefined;
  let [total, bytes] = [0, 0];
  for await (const chunk of chunks) {
    const { length } = chunk.vector;
    total += length;
    bytes += sizeOfVector(chunk.vector);
    if (partitionCount === 1 || length === 0) yield pairOf(0, { ...chunk, from: 0, to: length });
    else if (bytes <= attempt.settings.memoryBytes * RESULT_FRACTION) held.push(chunk);
    else {
      spill ??= await BucketFile.create(attempt, 'sql-result');
      await spill.append(0, { keys: [0], values: [chunk] });
    }
  }
  async function* gathered(): AsyncGenerator<Chunk> {
    for (held.reverse(); held.length > 0;) yield held.pop()!;
    if (!spill) return;
    await spill.flush();
    attempt.metrics.spilledDiskBytes += spill.writer.size;
    for await (const { values } of spill.read(0)) yield values[0] as Chunk;
  }
  let [partition, start] = [0, 0];
  for await (const chunk of gathered()) {
    for (let from = 0; from < chunk.vector.length;) {
      const to = Math.min(chunk.vector.length, sliceOf(total, partitionCount, partition)[1] - start);
      if (to > from) yield pairOf(partition, { ...chunk, from, to });
      if (to < chunk.vector.length) partition++;
      from = to;
    }
    start += chunk.vector.length;
  }
}

const HINTS: readonly (readonly [RegExp, string])[] = [
  [
    /^.*(?:expands into several|PIVOT statements)/,
    'Put the values in a query of their own, and pivot the RDD of that.',
  ],
  [/^Parser Error.* near "\$.*\sLINE.*\binterval \$/is, 'Put the value in parentheses: interval (${n}) day.'],
  [
    /^Conversion Error.*\[\].*\sLINE.*\bin \(\$\d+\)/is,
    'An array is one parameter. Write in ${array}, without parentheses.',
  ],
  [
    /^Parser Error.* near "\$/,
    'A ${value} is a parameter, and cannot be a name or a piece of SQL. For a file, write read_csv(${path}) or the like. ' +
      'For an array as a table, write ${sc.parallelize(array)}.',
  ],
  [/^.*extension/i, 'stagelet installs no DuckDB extension. Read such data as an RDD, and put that in the template.'],
  [
    /^Binder Error: No function matches.*DOUBLE/,
    'A JavaScript number is a DOUBLE. Where an integer is needed, use a bigint or cast it, as in ${n}::integer.',
  ],
];

/** A wrong query would only fail again. One that lacked memory, disk or a worker's files may do better in another place. */
function failureOf({ message: told, text }: Sql.DuckDbError, { tuning }: Query, { split, attempt }: Input): Error {
  const { query, message } = blame(split.statement, text, told);
  const sites = [...split.inlined.map((input) => tuning.callSites[input + 1]), tuning.callSites[0]];
  const others = query === undefined ? [...new Set(sites.slice(0, -1))] : [];
  const subject = `The query at ${sites.at(query ?? -1)}${others.length > 0 ? `, or one that it reads (${others.join(', ')}),` : ''}`;
  const [first] = message.split(/\n+Possible solutions:/);
  if (/^Out of Memory Error/.test(message)) {
    const limit = formatBytes(resourcesOf(attempt).memoryBytes);
    return new Error(`${subject} needs more than its ${limit}. Raise the option 'memory'. ${first}`);
  }
  const hint = HINTS.find(([pattern]) => pattern.test(message))?.[1];
  const full = `${subject} failed: ${message}${hint ? `\n${hint}` : ''}`;
  if (/^IO Error.*No space left/.test(message)) return Object.assign(new Error(full), { code: 'ENOSPC' });
  return attempt.settings.isOnWorker && /^IO Error: No files found/.test(message)
    ? notShared(full)
    : new DataError(full);
}

/** Durable work is keyed by the files as they were listed, so it must not get the rows of any others. */
async function refuseChangedFiles(sql: typeof Sql, { tuning }: Query, { split, attempt }: Input): Promise<void> {
  const { files, statement } = split;
  if (typeof files === 'string' || files.length === 0) return;
  const found = (await sql.filesReadBy(statement)) ?? [];
  // A worker may have copies of its own, which are compared by size alone.
  const describe = (all: typeof files): string[] =>
    all.map(({ path, size, modifiedMs }) => `${path}\0${size} ${attempt.settings.isOnWorker ? '' : modifiedMs}`);
  const [before, after] = [new Set(describe(files)), new Set(describe(found))];
  const changed = [...before].find((file) => !after.has(file)) ?? [...after].find((file) => !before.has(file));
  if (changed === undefined) return;
  throw new DataError(
    `The query at ${tuning.callSites[0]} reads ${changed.split('\0')[0]}, which has changed since it was listed. ` +
      'Create the RDD again to read it as it is now.',
  );
}

/** Gives what `ask` gets from a database that has the query's tables. Its memory and its files go when that ends. */
async function* fromSession<T>(
  query: Query,
  input: Input,
  ask: (session: Sql.Session, sql: typeof Sql, folder: string) => AsyncIterable<T>,
): AsyncGenerator<T> {
  const { attempt, split } = input;
  loadDuckDb();
  watchExit();
  const sql = await import('../../sql/index.ts');
  const folder = await attempt.files.createScratchFolder('sql');
  const driverFolder = attempt.settings.isOnWorker ? split.statement.folder : undefined;
  const leaveFolder = driverFolder === undefined ? undefined : sql.enterFolder(driverFolder, folder);
  let session: Sql.Session | undefined;
  try {
    const resources = { ...resourcesOf(attempt), spillFolder: join(folder, 'spill'), signal: attempt.signal };
    session = await sql.Session.open(split.statement, resources, (doubt) =>
      attempt.services.ports.warn(`The query at ${query.tuning.callSites[0]} ${doubt}`),
    );
    for (const table of split.tables) await session.load({ name: table.name, read: () => chunksOf(input, table) });
    yield* ask(session, sql, folder);
    await refuseChangedFiles(sql, query, input);
  } catch (error) {
    attempt.check();
    if (error instanceof ValueError) throw new DataError(`${badTable(query.tuning.callSites[0]!)}: ${error.message}`);
    throw error instanceof sql.DuckDbError ? failureOf(error, query, input) : error;
  } finally {
    session?.close();
    leaveFolder?.();
    await attempt.files.remove(folder);
  }
}

export function sqlQuery(query: Query, input: Input): Flow {
  const { output } = query;
  if (output.kind === 'rows') {
    const chunks = fromSession(query, input, (session) => session.chunks(output.limit));
    const pairs = dealt(input.attempt, chunks, input.split.partitionCount);
    // The first rows go straight on to become records, and all the rows go to a shuffle.
    return pairFlow(output.limit === undefined ? countingRows(input, 'shuffleWriteRecords', pairs) : pairs);
  }
  return recordFlow(
    fromSession<unknown[]>(query, input, async function* (session, sql, folder) {
      if (output.kind === 'count') return yield [await session.count()];
      for await (const piece of sql.filesOf(session, output.saving, join(folder, 'part'))) yield [piece];
    }),
  );
}
