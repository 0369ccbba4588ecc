import { decodeBatch } from '../../codec/index.ts';
import type { FileSplit, Place, ReadEnvironment } from '../../io/contract.ts';
import { type BadRecord, loadSink, loadSource } from '../../io/index.ts';
import type { Positions } from '../../io/positions.ts';
import { type Locator, Origins } from '../../pipeline/origins.ts';
import type { SplitOf, TaskOperator } from '../../plan/operators/index.ts';
import type { FileReader, ReadPlan } from '../../ports/index.ts';
import { isS3, joinLocation } from '../../ports/paths.ts';
import { StoreError } from '../../ports/store.ts';
import { FatalError, messageOf } from '../../protocol/errors.ts';
import { partFileName } from '../../protocol/plan.ts';
import type { Attempt } from '../attempt.ts';
import { openShared } from '../shared-files.ts';
import type { OperatorInput } from './input.ts';

export async function* parallelize({ attempt, split }: OperatorInput<Uint8Array[]>): AsyncGenerator<unknown[]> {
  for (const bytes of split) yield supplied(attempt, await decodeBatch(bytes), bytes.length);
}

export async function* fromAsync(
  { tuning: { spoolId } }: TaskOperator<'fromAsync'>,
  { attempt, split }: OperatorInput<SplitOf<'fromAsync'>>,
): AsyncGenerator<unknown[]> {
  const fetch = ({ offset, length }: (typeof split)[number]): Promise<Uint8Array> => {
    const fetching = attempt.services.driver.ask('readSpool', { spoolId, offset, length });
    // It is fetched ahead, so it may never be awaited.
    fetching.catch(() => {});
    return fetching;
  };
  let ahead: Promise<Uint8Array> | undefined;
  for (const [at, slice] of split.entries()) {
    const bytes = await attempt.wait('driver', 'records of fromAsync()', ahead ?? fetch(slice));
    ahead = split[at + 1] && fetch(split[at + 1]!);
    const batch = (await decodeBatch(bytes)).slice(slice.from, slice.to);
    yield supplied(attempt, batch, batch.length);
  }
}

export async function* range(
  { start, step }: TaskOperator<'range'>,
  { attempt, split: [first, end] }: OperatorInput<SplitOf<'range'>>,
): AsyncGenerator<number[]> {
  for (let index = first; index < end;) {
    const batch = [];
    for (const stop = Math.min(end, index + attempt.settings.maxBatchRecords); index < stop; index++)
      batch.push(start + index * step);
    yield supplied(attempt, batch, batch.length);
  }
}

/** Counts a batch that was not read from a file. `size` is in the units of its layout's `sizeOf`. */
export function supplied<Batch extends unknown[]>(attempt: Attempt, batch: Batch, size: number): Batch {
  attempt.metrics.suppliedRecords += batch.length;
  attempt.position.givenSize += size;
  return batch;
}

/** Opens files for an attempt, which closes them, counts what is read and notices a kill between reads. */
function inputFor(attempt: Attempt, local: ReadEnvironment['input']): ReadEnvironment['input'] {
  const { ports, settings } = attempt.services;
  async function open(path: string, plan?: ReadPlan): Promise<FileReader> {
    if (isS3(path)) return (await ports.storeFor(path)).open(path, { ...plan, signal: attempt.signal });
    return settings.isOnWorker ? openShared(attempt, local, path, plan?.listed) : local.open(path, plan);
  }
  return {
    async open(path, plan): Promise<FileReader> {
      const file = await attempt.files.open(path, { open: () => open(path, plan) });
      const read = async (position: number, length: number): Promise<Buffer> => {
        await attempt.pace();
        const bytes = await file.read(position, length);
        attempt.metrics.inputBytes += bytes.length;
        return bytes;
      };
      return { ...file, read };
    },
  };
}

function environmentFor(
  operator: Omit<TaskOperator<'files'>, 'kind'>,
  { attempt, unpack }: OperatorInput,
): ReadEnvironment {
  const tellUser = operator.onBadRecord && unpack(operator.onBadRecord);
  const onBadRecord = async (record: BadRecord): Promise<void> => {
    attempt.metrics.badRecords++;
    await tellUser?.(record);
  };
  return {
    input: inputFor(attempt, attempt.services.ports.input),
    onBadRecord: operator.reading.skipBadRecords ? onBadRecord : undefined,
    warn: attempt.services.ports.warn,
  };
}

async function* counted(attempt: Attempt, batches: AsyncIterable<unknown[]>): AsyncGenerator<unknown[]> {
  for await (const batch of batches) {
    attempt.metrics.inputRecords += batch.length;
    yield batch;
  }
}

export async function* files(
  operator: TaskOperator<'files'>,
  input: OperatorInput<FileSplit[]>,
): AsyncGenerator<unknown[]> {
  const format = await loadSource(operator.reading.format);
  const { attempt } = input;
  const { options } = operator.reading;
  attempt.origins ??= new Origins();
  const { origins } = attempt;
  // A reader tells the positions of a batch just before it yields it.
  let positions: Positions | undefined;
  let toldBytes: number | undefined;
  const environment: ReadEnvironment = {
    ...environmentFor(operator, input),
    pruning: operator.tuning?.pruning,
    onPositions: (told) => (positions = told),
    onProgress: (bytes) => (toldBytes = bytes),
  };
  for (const split of input.split) {
    attempt.inputFile = { path: split.path, offset: split.offset, length: split.length };
    attempt.openFile = split.path;
    const placeAt = (position: number): Promise<Place> => format.placeOf!(position, split, options, environment);
    const bytesBefore = attempt.metrics.inputBytes;
    let givenBytes = 0;
    const reach = (bytes: number): void => {
      attempt.position.givenSize += bytes - givenBytes;
      givenBytes = bytes;
    };
    toldBytes = undefined;
    for await (const batch of format.read(split, options, environment)) {
      attempt.metrics.inputRecords += batch.length;
      reach(Math.min(split.length, toldBytes ?? attempt.metrics.inputBytes - bytesBefore));
      origins.note(batch, locatorOf(split.path, positions, placeAt));
      positions = undefined;
      yield batch;
    }
    reach(split.length);
  }
  attempt.openFile = undefined;
}

function locatorOf(
  file: string,
  positions: Positions | undefined,
  placeAt: (position: number) => Promise<Place>,
): Locator {
  return (index) => ({ file, findPlace: positions && (() => placeAt(positions.of(index))) });
}

export async function* probe(operator: TaskOperator<'probe'>, input: OperatorInput): AsyncGenerator<unknown[]> {
  const format = await loadSource(operator.reading.format);
  yield [await format.probe!(input.split, operator.reading.options, environmentFor(operator, input))];
}

export async function* checkpoint(
  { folder }: TaskOperator<'checkpoint'>,
  { attempt, spec: { rddId }, partition }: OperatorInput,
): AsyncGenerator<unknown[]> {
  const path = joinLocation(folder, partFileName(partition, (await loadSink('object')).extension({})));
  const format = await loadSource('object');
  const input = inputFor(attempt, attempt.services.ports.disk);
  try {
    const file = await input.open(path);
    file.close();
    yield* counted(attempt, format.read({ path, offset: 0, length: file.size }, {}, { input }));
  } catch (error) {
    attempt.check();
    // The checkpoint is still there when its store is out of reach.
    if (error instanceof StoreError && !error.isLasting) throw error;
    const advice = `RDD ${rddId} gave up its lineage for the checkpoint, so build it again from its sources.`;
    throw new FatalError(`Cannot read the checkpoint file ${path}. ${advice} ${messageOf(error)}`, { cause: error });
  }
}

export function lostLineage({ spec: { rddId }, partition }: OperatorInput): never {
  throw new FatalError(
    `Partition ${partition} of RDD ${rddId} was lost or unpersisted after localCheckpoint() cut its lineage, so it ` +
      'cannot be computed again. Use checkpoint(), which survives the loss of an executor.',
  );
}
