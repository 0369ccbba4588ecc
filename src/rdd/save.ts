import { checkValue, isBoolean, isLocation, oneOf } from '../check/index.ts';
import { checkSinkOptions, type HiveSaveOptions, type SinkName } from '../io/index.ts';
import { SAVE_MODES } from '../output/contract.ts';
import { noteSave } from '../output/history.ts';
import { isS3, isWithin, resolveLocation } from '../ports/paths.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';
import { act, ACTION_CHECKS } from './act.ts';
import type { Dataset } from './dataset.ts';
import { writeQuery } from './sql-save.ts';
import type { SaveOptions } from './types.ts';
import { writeFolder } from './write-folder.ts';

export async function save(
  dataset: Dataset,
  method: string,
  format: SinkName,
  path: string,
  all: SaveOptions & HiveSaveOptions = {},
): Promise<void> {
  checkValue(`The path passed to ${method}()`, path, isLocation);
  checkSinkOptions(format, all, { overwrite: isBoolean, mode: oneOf(...SAVE_MODES), ...ACTION_CHECKS });
  const { signal, group, properties, maxSlots, overwrite, mode = overwrite ? 'overwrite' : 'error', ...rest } = all;
  if (overwrite && mode !== 'overwrite')
    throw new TypeError(`${method}() was given both overwrite: true and mode: '${mode}'. Leave out overwrite.`);
  const options = structuredClone(rest);
  const { partitionBy = [] } = options;
  if (mode === 'overwritePartitions' && partitionBy.length === 0)
    throw new TypeError(
      `The mode '${mode}' of ${method}() needs the option partitionBy. To replace all, use 'overwrite'.`,
    );
  const output = { path: resolveLocation(path), format, options, mode, partitionBy };
  await act(dataset.scheduler, method, { signal, group, properties, maxSlots }, async (run) => {
    spareOwnFolders(dataset.scheduler, output.path);
    // Checkpoints come before the commit, which may remove the input that they are computed from.
    const beforeCommit = (): Promise<void> => run.writeCheckpoints(dataset.node);
    if (!(await writeQuery(dataset, run, output, beforeCommit))) await writeFolder(dataset, run, output, beforeCommit);
    // Only a save that makes the folder anew can give a part the name of an old one.
    if (!isS3(output.path) && (mode === 'error' || mode === 'overwrite')) noteSave(dataset.scheduler, output.path);
  });
}

/** Refuses to save over the context's own folders, since what they hold cannot always be computed again. */
function spareOwnFolders({ settings }: Scheduler, path: string): void {
  const folders = { checkpointDir: settings.checkpointDir, localDir: settings.scratchDir };
  for (const [option, folder] of Object.entries(folders)) {
    if (folder === undefined || !isWithin(folder, path)) continue;
    throw new Error(`${path} is the context's ${option} or holds it, so it cannot be the output. Name another folder.`);
  }
}
