import { join } from 'node:path';
import { loadSink, noteFields } from '../io/index.ts';
import { batchesOf, type Flow } from '../pipeline/flow.ts';
import type { FileWriter } from '../ports/index.ts';
import type { ActionOf, Receipt, SavedPart, Staging } from '../protocol/plan.ts';
import type { FilePiece } from '../sql/saving.ts';
import type { Attempt } from './attempt.ts';
import { isMissing, notShared } from './shared-files.ts';

// An executor never changes what a reader can see. One that the driver has written off may go on running, and can then
// touch only a file or an upload that nobody will use.

type Batches = AsyncIterable<unknown[]>;

interface StagedFile extends Pick<FileWriter, 'write'> {
  finish(): Promise<Pick<Receipt, 'id' | 'tags'>>;
  /** For what the end of the attempt does not clear up. */
  discard?(): void;
}

async function stageFile(
  { path, folder }: Staging & { kind: 'file' },
  attempt: Attempt,
  id: string,
): Promise<StagedFile> {
  // The driver has made the folder, under a name that is new, so whoever finds it shares the driver's files.
  const file = await attempt.files.create(join(folder, id), 'write to another folder').catch((error: unknown) => {
    if (!attempt.settings.isOnWorker || !isMissing(error)) throw error;
    const reason = "this worker does not see the folder that the driver made for it, so it does not share the driver's";
    throw notShared(`Cannot write ${path}: ${reason} file system`, error);
  });
  return {
    write: file.write,
    async finish() {
      file.close();
      return { id, tags: [] };
    },
  };
}

async function stageUpload({ path }: Staging, attempt: Attempt, folder: string): Promise<StagedFile> {
  const { services, attemptId, signal } = attempt;
  const store = await services.ports.storeFor(path);
  const upload = await attempt.wait('driver', 'an upload', services.driver.ask('beginUpload', { attemptId, folder }));
  const failing = new AbortController();
  const writer = store.writeTo(upload, AbortSignal.any([signal, failing.signal]));
  return {
    write: (bytes) => writer.write(bytes),
    finish: async () => ({ id: upload.uploadId, tags: await writer.finish() }),
    discard() {
      failing.abort();
      // This frees the space early. The driver aborts every unused upload when the save ends, and tells of a failure to.
      store.abort(upload).catch(() => {});
    },
  };
}

/** Cuts pairs of a folder and a record, sorted by folder, into the records of each. Each must be read to its end. */
async function* byFolder(batches: Batches): AsyncGenerator<[folder: string, records: Batches]> {
  const source = batches[Symbol.asyncIterator]();
  let pairs: [string, unknown][] = [];
  let at = 0;
  async function hasPair(): Promise<boolean> {
    while (at === pairs.length) {
      const { done, value } = await source.next();
      if (done) return false;
      [pairs, at] = [value as typeof pairs, 0];
    }
    return true;
  }
  async function* recordsIn(folder: string): Batches {
    while ((await hasPair()) && pairs[at]![0] === folder) {
      const records = [];
      for (; pairs[at]?.[0] === folder; at++) records.push(pairs[at]![1]);
      yield records;
    }
  }
  try {
    while (await hasPair()) yield [pairs[at]![0], recordsIn(pairs[at]![0])];
  } finally {
    await source.return?.();
  }
}

async function writePieces(batches: Batches, write: FileWriter['write'], metrics: Attempt['metrics']): Promise<void> {
  for await (const pieces of batches) {
    for (const { bytes, rows } of pieces as FilePiece[]) {
      metrics.outputRecords += rows;
      await write(bytes);
    }
  }
}

/** Writes a partition to one file, or to one file after another if it has folders, and wins the right to offer them. */
export async function savePart(action: ActionOf<'save'>, attempt: Attempt, flow: Flow): Promise<SavedPart> {
  const { format, options, staging, fields, hasFolders, isEncoded } = action;
  const { metrics, attemptId } = attempt;
  const findings: number[] = [];
  async function* counted(batches: Batches): Batches {
    for await (const batch of batches) {
      metrics.outputRecords += batch.length;
      noteFields(findings, fields, batch);
      yield batch;
    }
  }
  let brokenText: string | undefined;
  const onText = (text: string): void => {
    if (!text.isWellFormed()) brokenText ??= /.{0,20}\p{Surrogate}/u.exec(text)![0];
  };

  const all = batchesOf(attempt, flow);
  const receipts: Receipt[] = [];
  let latest: StagedFile | undefined;
  try {
    for await (const [folder, batches] of hasFolders || isEncoded ? byFolder(all) : [['', all] as const]) {
      const id = hasFolders ? `${attemptId}-${receipts.length}` : attemptId;
      const file = await (staging.kind === 'file'
        ? stageFile(staging, attempt, id)
        : stageUpload(staging, attempt, folder));
      latest = file;
      const write = (bytes: Uint8Array): Promise<void> => {
        metrics.outputBytes += bytes.length;
        return file.write(bytes);
      };
      await (isEncoded
        ? writePieces(batches, write, metrics)
        : (await loadSink(format)).write(counted(batches), options, { write, onText }));
      receipts.push({ partition: attempt.description.partitionId, folder, ...(await file.finish()) });
    }
    await attempt.claimCommit();
  } catch (error) {
    latest?.discard?.();
    throw error;
  }
  if (staging.kind === 'file') for (const { id } of receipts) attempt.files.keep(join(staging.folder, id));
  return { receipts, findings, brokenText };
}
