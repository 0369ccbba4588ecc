// This folder is an executor's side of a shuffle. Start here for how map tasks write buckets and reduce tasks read them.
// aggregate.ts and sort.ts combine, group and sort what was read, and spill to disk when memory runs out.
import { encodeBatch, KeyTable } from '../codec/index.ts';
import { type Columns, columnsOf, type Flow } from '../pipeline/flow.ts';
import { messageOf } from '../protocol/errors.ts';
import type { MapStatus, OutputSource } from '../protocol/messages.ts';
import type { ShuffleWrite } from '../protocol/plan.ts';
import { CHECKSUM_BYTES, readFrame } from '../storage/frames.ts';
import type { DriverClient } from '../storage/peers.ts';
import type { RunningTask } from '../storage/running-task.ts';
import type { Scratch } from '../storage/scratch.ts';
import { BucketFile, decodeColumns } from './bucket-file.ts';
import { type BucketSource, type Entry, packEntries, ShuffleIndex } from './bucket-list.ts';
import { extentsOf } from './bucket-slices.ts';
import { CombiningBuffer, type Filling } from './combining-buffer.ts';
import { OutputCopies, readerOver } from './output-copies.ts';
import { RemoteBuckets } from './remote-buckets.ts';
import { Scatter } from './scatter.ts';

export interface MapTask {
  readonly task: RunningTask;
  readonly shuffle: ShuffleWrite;
  readonly mapId: string;
  readonly flow: Flow;
  readonly bucketOf: (key: unknown) => number;
  /** Present for map-side combining. */
  readonly filling: Filling | undefined;
}

/** Where a shuffle's output is, or else a map partition whose output the driver does not have. */
type Locations = ShuffleIndex | { readonly missing: number };

const MAX_CACHED_SHUFFLES = 16;

/**
 * Writes this executor's map output, and reads that of any executor. A map task's output is one file: the
 * buckets' frames, then for each bucket that has several an index frame of their offsets and lengths.
 */
export class MapOutputs {
  readonly #executorId: string;
  readonly #scratch: Scratch;
  readonly #driver: DriverClient;
  /** This executor's own output, by shuffle and map id. */
  readonly #published = new Map<number, Map<string, Promise<MapStatus>>>();
  readonly #locations = new Map<number, Promise<Locations>>();
  readonly #copies = new OutputCopies(({ path }) => this.#scratch.isLocal(path));
  #epoch = -1;

  constructor(executorId: string, scratch: Scratch, driver: DriverClient) {
    this.#executorId = executorId;
    this.#scratch = scratch;
    this.#driver = driver;
  }

  /** A higher epoch means that the driver has dropped some output since these locations were learnt. */
  seeEpoch(epoch: number): void {
    if (epoch <= this.#epoch) return;
    this.#epoch = epoch;
    this.#locations.clear();
    this.#copies.clear();
  }

  async write({ task, shuffle, mapId, flow, bucketOf, filling }: MapTask): Promise<MapStatus> {
    const file = await BucketFile.create(task, `shuffle-${shuffle.shuffleId}-unfinished`);
    const scatter = new Scatter(task, file, shuffle.partitionCount, bucketOf);
    await (filling
      ? combineInto(task, flow, filling, scatter)
      : scatterInto(task, columnsOf(task, flow, shuffle.method), scatter));

    const dataBytes = file.writer.size;
    const entries: Entry[] = [];
    for (const bucket of file.buckets) entries.push(await indexBucket(file, bucket));
    await file.writer.finish();
    task.check();
    task.metrics.shuffleWriteRecords += file.records;
    task.metrics.shuffleWriteBytes += dataBytes;
    const path = this.#scratch.newPath(`shuffle-${shuffle.shuffleId}-${mapId}`);
    const status = {
      executorId: this.#executorId,
      mapId,
      path,
      bytes: file.writer.size,
      buckets: packEntries(entries),
    };
    return this.#publish(task, shuffle.shuffleId, file.path, status);
  }

  /** One reduce partition, map task by map task. Whatever cannot be read is a fetch failure, never an empty bucket. */
  async *read(task: RunningTask, shuffleId: number, bucket: number): AsyncGenerator<Columns> {
    const index = await task.wait('driver', `the map output of shuffle ${shuffleId}`, this.#locate(shuffleId));
    if ('missing' in index) {
      const error = new Error(`The output of map partition ${index.missing} of shuffle ${shuffleId} has been lost.`);
      task.failFetch({ shuffleId }, error);
    }
    const sources = index.sourcesOf(bucket);
    const partitionBytes = sources.reduce((sum, { size }) => sum + size, 0);
    const isElsewhere = ({ status }: BucketSource): boolean =>
      !copies?.has(status) && !this.#scratch.isLocal(status.path);
    let copies = this.#copies.of(shuffleId);
    const wholeFiles = this.#copies.dueInPlaceOf(sources.filter(isElsewhere), index, task);
    if (wholeFiles) copies = await this.#copy(task, shuffleId, index, wholeFiles);
    const remote = new RemoteBuckets(task, this.#driver, sources.filter(isElsewhere));
    for (const source of sources) {
      const frames = remote.has(source)
        ? remote.framesOf(source)
        : localFrames(task, source, copies?.get(source.status));
      for await (const frame of this.#orFetchFailure(task, shuffleId, index, source, frames)) {
        const { keys, values } = await decodeColumns(frame);
        task.metrics.shuffleReadBytes += CHECKSUM_BYTES + frame.length;
        task.metrics.shuffleReadRecords += keys.length;
        yield { keys, values, partitionBytes };
      }
    }
  }

  async drop(shuffleId: number, onlyMapId?: string): Promise<void> {
    const outputs = this.#published.get(shuffleId);
    const dropped = [...(outputs ?? [])].filter(([mapId]) => onlyMapId === undefined || mapId === onlyMapId);
    for (const [mapId] of dropped) outputs!.delete(mapId);
    if (outputs?.size === 0) this.#published.delete(shuffleId);
    this.#locations.delete(shuffleId);
    this.#copies.drop(shuffleId);
    for (const [, status] of dropped)
      await status.then(
        ({ path }) => this.#scratch.remove(path),
        () => {},
      );
  }

  async #copy(
    task: RunningTask,
    shuffleId: number,
    index: ShuffleIndex,
    wholeFiles: readonly BucketSource[],
  ): Promise<Map<MapStatus, Buffer>> {
    const remote = new RemoteBuckets(task, this.#driver, wholeFiles);
    const copies = new Map<MapStatus, Buffer>();
    for (const source of wholeFiles) {
      const pieces: Buffer[] = [];
      for await (const piece of this.#orFetchFailure(task, shuffleId, index, source, remote.framesOf(source)))
        pieces.push(piece);
      copies.set(source.status, Buffer.concat(pieces));
    }
    this.#copies.keep(shuffleId, copies);
    return copies;
  }

  async *#orFetchFailure(
    task: RunningTask,
    shuffleId: number,
    index: ShuffleIndex,
    source: BucketSource,
    frames: AsyncIterable<Buffer>,
  ): AsyncGenerator<Buffer> {
    try {
      yield* frames;
    } catch (error) {
      const { executorId, mapId, path } = source.status;
      const message = `Cannot read ${path}, which executor ${executorId} wrote for shuffle ${shuffleId}: ${messageOf(error)}.`;
      const alsoGone = await this.#goneFrom(index.statuses, executorId);
      task.failFetch({ shuffleId, source: { executorId, mapId }, alsoGone }, new Error(message, { cause: error }));
    }
  }

  /** One missing file of each other executor that has any. A cleaner of temporary files takes everyone's at once. */
  async #goneFrom(statuses: readonly MapStatus[], knownBad: string): Promise<OutputSource[]> {
    const gone = new Map<string, OutputSource>();
    for (const { executorId, mapId, path } of statuses) {
      if (executorId === knownBad || gone.has(executorId) || !this.#scratch.isLocal(path)) continue;
      if (!(await this.#scratch.disk.exists(path))) gone.set(executorId, { executorId, mapId });
    }
    return [...gone.values()];
  }

  /** Of two attempts with one map id, the first to get here stays, and both report its status. */
  #publish(task: RunningTask, shuffleId: number, temporaryPath: string, status: MapStatus): Promise<MapStatus> {
    const outputs = this.#published.get(shuffleId) ?? new Map<string, Promise<MapStatus>>();
    this.#published.set(shuffleId, outputs);
    const earlier = outputs.get(status.mapId);
    if (earlier) return earlier;
    const published = this.#scratch.publish(temporaryPath, status.path).then(() => {
      task.files.keep(temporaryPath);
      return status;
    });
    outputs.set(status.mapId, published);
    published.catch(() => outputs.delete(status.mapId));
    return published;
  }

  #locate(shuffleId: number): Promise<Locations> {
    const known = this.#locations.get(shuffleId);
    if (known) return known;
    const asked = this.#driver.ask('mapOutputs', { shuffleId }).then((statuses): Locations => {
      const missing = statuses.indexOf(undefined);
      return missing < 0 ? new ShuffleIndex(statuses as readonly MapStatus[]) : { missing };
    });
    this.#locations.set(shuffleId, asked);
    if (this.#locations.size > MAX_CACHED_SHUFFLES) this.#locations.delete(this.#locations.keys().next().value!);
    // Missing output can be made again without the epoch rising, so only a complete answer is kept.
    const forget = (): unknown => this.#locations.get(shuffleId) === asked && this.#locations.delete(shuffleId);
    asked.then((locations) => 'missing' in locations && forget(), forget);
    return asked;
  }
}

/** Writes the index of a bucket's frames, if it needs one, and says where the bucket lies. */
async function indexBucket(file: BucketFile, bucket: number): Promise<Entry> {
  const extents = file.extentsOf(bucket);
  const size = extents.reduce((sum, { length }) => sum + length, 0);
  if (extents.length === 1) return { id: bucket, size, offset: extents[0]!.offset, indexBytes: 0 };
  const index = await file.writer.append(encodeBatch(extents.flatMap(({ offset, length }) => [offset, length])));
  return { id: bucket, size, offset: index.offset, indexBytes: index.length };
}

async function* localFrames(task: RunningTask, source: BucketSource, copy?: Buffer): AsyncGenerator<Buffer> {
  const file = copy ? readerOver(copy) : await task.files.open(source.status.path);
  try {
    for (const extent of await extentsOf(file, source)) yield await readFrame(file, extent);
  } finally {
    file.close();
  }
}

/** When memory runs out the table is simply written as it is, since reducers merge combiners anyway. */
async function combineInto(task: RunningTask, flow: Flow, filling: Filling, scatter: Scatter): Promise<void> {
  const buffer: CombiningBuffer = new CombiningBuffer(task, new KeyTable(), async () => {
    const before = scatter.file.writer.size;
    await scatter.writeBuffer(buffer.take(new KeyTable()));
    task.metrics.spilledDiskBytes += scatter.file.writer.size - before;
  });
  await buffer.fill(flow, filling);
  await buffer.account.seal();
  await scatter.writeBuffer(buffer.take());
  buffer.account.close();
}

async function scatterInto(task: RunningTask, batches: AsyncIterable<Columns>, scatter: Scatter): Promise<void> {
  const account = task.memory.openAccount(() => scatter.flush());
  for await (const columns of batches) {
    await scatter.write(columns);
    await account.resize(scatter.bufferedBytes);
  }
  await account.seal();
  await scatter.flush();
  account.close();
}
