import { basename, dirname, join, resolve, sep } from 'node:path';
import { checkValue, isBoolean, isLocalPath } from '../check/index.ts';
import { checkSinkOptions, loadSink } from '../io/index.ts';
import type { SinkName } from '../io/index.ts';
import type { Disk } from '../ports/index.ts';
import { explainingDisk } from '../protocol/errors.ts';
import type { ActionRun } from '../scheduler/action-run.ts';
import { act, ACTION_CHECKS } from './act.ts';
import { narrow } from './dataset.ts';
import type { Dataset } from './dataset.ts';
import type { SaveOptions } from './types.ts';

interface Output {
  readonly path: string;
  readonly format: SinkName;
  readonly options: object;
  readonly overwrite: boolean;
}

export async function save(
  dataset: Dataset,
  method: string,
  format: SinkName,
  path: string,
  all: SaveOptions = {},
): Promise<void> {
  checkValue(`The path passed to ${method}()`, path, isLocalPath);
  checkSinkOptions(format, all, { overwrite: isBoolean, ...ACTION_CHECKS });
  const { signal, group, properties, overwrite = false, ...rest } = all;
  const output = { path: resolve(path), format, options: structuredClone(rest), overwrite };
  await act(dataset.scheduler, method, { signal, group, properties }, async (run) => {
    await writeFolder(dataset, run, output);
    await run.writeCheckpoints(dataset.node);
  });
}

function refuseExisting(path: string): never {
  throw new Error(`${path} exists already. Choose another path, or set the option 'overwrite'.`);
}

/** Replacing a folder removes all that is in it, which must never be the program and its surroundings. */
async function checkReplaceable(disk: Disk, path: string): Promise<void> {
  const [output, working] = [await disk.realPath(path), await disk.realPath(resolve())];
  if (!join(working, sep).startsWith(join(output, sep))) return;
  throw new Error(`${path} is the working folder or holds it, so it is never replaced. Name a new folder inside it.`);
}

/** Writes one part file per partition, and `_SUCCESS`. */
export async function writeFolder(dataset: Dataset, run: ActionRun, output: Output): Promise<void> {
  const { ports, caches } = dataset.scheduler;
  const { path, format, overwrite } = output;
  if (await ports.disk.exists(path)) {
    await checkReplaceable(ports.disk, path);
    if (!overwrite) refuseExisting(path);
  }
  const { survey } = await loadSink(format);
  if (!survey?.isNeeded(output.options)) return writeParts(dataset, run, output);

  // Both passes read one copy on disk. Computing the records twice would repeat the user's requests and side effects,
  // and might give keys that the survey had not seen.
  const copy = narrow(dataset, 'gather', { operator: { kind: 'concat' }, splitOf: (at) => [[0, at]] });
  const cache = (copy.node.cache = caches.open(copy.node, copy.node.rddId, 'DISK_ONLY', false));
  try {
    const shapes = await run.runOnly(copy.node, { action: { kind: 'survey', format } });
    await writeParts(copy, run, { ...output, options: survey.settle(shapes.flat(), output.options) as object });
  } finally {
    // An executor that is stuck in the user's code must not hold up the action's failure or cancellation.
    void caches.close(cache);
  }
}

/**
 * The files gather in a hidden folder beside the output and take its place by one rename, so that the output is always
 * whole: absent, old or new.
 */
async function writeParts(
  { scheduler, node }: Dataset,
  run: ActionRun,
  { path, format, options, overwrite }: Output,
): Promise<void> {
  const { disk, chance } = scheduler.ports;
  const staging = join(dirname(path), `.${basename(path)}.stagelet-${chance.id()}`);
  const [folder, temporaryFolder, old] = [join(staging, 'parts'), join(staging, 'attempts'), `${staging}.old`];
  const writing = <T>(write: () => Promise<T>): Promise<T> => explainingDisk(path, 'write to another folder', write);
  const forget = scheduler.backend.removeOnExit(staging);
  try {
    await writing(() => disk.makeFolder(folder).then(() => disk.makeFolder(temporaryFolder)));
    await run.runOnly(node, { action: { kind: 'save', format, options, folder, temporaryFolder }, hasEffects: true });
    await writing(async () => (await disk.create(join(folder, '_SUCCESS'))).close());
    run.check();
    // The old output waits outside the staging folder, where a crash at this moment would not have it removed.
    const isReplacing = overwrite && (await disk.exists(path)) && (await writing(() => disk.publish(path, old)));
    try {
      if (!(await writing(() => disk.publish(folder, path)))) refuseExisting(path);
    } catch (error) {
      if (isReplacing) await disk.publish(old, path);
      throw error;
    }
    if (isReplacing) await disk.remove(old);
  } finally {
    if (await disk.exists(staging)) await disk.remove(staging);
    forget();
  }
}
