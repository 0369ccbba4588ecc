import { join } from 'node:path';
import { loadSink, noteFields } from '../io/index.ts';
import { batchesOf } from '../pipeline/flow.ts';
import type { Flow } from '../pipeline/flow.ts';
import type { FileWriter } from '../ports/index.ts';
import type { ActionOf, Receipt, SavedPart, Staging } from '../protocol/plan.ts';
import type { Attempt } from './attempt.ts';
import { isMissing, notShared } from './shared-files.ts';

// An executor never changes what a reader can see. One that the driver has written off may go on running, and can then
// touch only a file or an upload that nobody will use.

/** Writes the whole part, and then wins the right to offer it to the driver. */
type Fill = (file: Pick<FileWriter, 'write'>, finish: () => unknown) => Promise<void>;

async function toFile({ path, folder }: Staging & { kind: 'file' }, attempt: Attempt, fill: Fill): Promise<Receipt> {
  const { files, attemptId } = attempt;
  const temporaryPath = join(folder, attemptId);
  // The driver has made the folder, under a name that is new, so whoever finds it shares the driver's files.
  const file = await files.create(temporaryPath, 'write to another folder').catch((error: unknown) => {
    if (!attempt.settings.isOnWorker || !isMissing(error)) throw error;
    const reason = "this worker does not see the folder that the driver made for it, so it does not share the driver's";
    throw notShared(`Cannot write ${path}: ${reason} file system`, error);
  });
  await fill(file, file.close);
  files.keep(temporaryPath);
  return { id: attemptId, tags: [] };
}

async function toUpload({ path }: Staging, attempt: Attempt, fill: Fill): Promise<Receipt> {
  const { services, attemptId, signal } = attempt;
  const store = await services.ports.storeFor(path);
  const upload = await attempt.wait('driver', 'an upload', services.driver.ask('beginUpload', { attemptId }));
  const failing = new AbortController();
  const writer = store.writeTo(upload, AbortSignal.any([signal, failing.signal]));
  let tags: string[] = [];
  try {
    await fill(writer, async () => {
      tags = await writer.finish();
    });
  } catch (error) {
    failing.abort();
    // This frees the space early. The driver aborts it too when the save ends, and tells of a failure to.
    store.abort(upload).catch(() => {});
    throw error;
  }
  return { id: upload.uploadId, tags };
}

export async function savePart(
  { format, options, staging }: ActionOf<'save'>,
  attempt: Attempt,
  flow: Flow,
): Promise<SavedPart> {
  const { metrics } = attempt;
  const sink = await loadSink(format);
  const fields = sink.fieldsOf?.(options) ?? [];
  const findings: number[] = [];
  async function* counted(): AsyncGenerator<unknown[]> {
    for await (const batch of batchesOf(attempt, flow)) {
      metrics.outputRecords += batch.length;
      noteFields(findings, fields, batch);
      yield batch;
    }
  }
  let brokenText: string | undefined;
  const onText = (text: string): void => {
    if (!text.isWellFormed()) brokenText ??= /.{0,20}\p{Surrogate}/u.exec(text)![0];
  };
  const fill: Fill = async (file, finish) => {
    const write = (bytes: Uint8Array): Promise<void> => {
      metrics.outputBytes += bytes.length;
      return file.write(bytes);
    };
    await sink.write(counted(), options, { write, onText });
    await finish();
    await attempt.claimCommit();
  };
  const { id, tags } = await (staging.kind === 'file'
    ? toFile(staging, attempt, fill)
    : toUpload(staging, attempt, fill));
  return { id, tags, findings, brokenText };
}
