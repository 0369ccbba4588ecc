import { checkValue, isBoolean, isLocation } from '../check/index.ts';
import { absentFields, checkSinkOptions, loadSink } from '../io/index.ts';
import type { SinkName } from '../io/index.ts';
import { isS3, isWithin, resolveLocation } from '../ports/paths.ts';
import type { SavedPart } from '../protocol/plan.ts';
import type { ActionRun } from '../scheduler/jobs/action-run.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';
import { act, ACTION_CHECKS } from './act.ts';
import { narrow } from './dataset.ts';
import type { Dataset } from './dataset.ts';
import type { Destination } from '../output/contract.ts';
import { noteSave } from '../output/history.ts';
import { prepareLocalOutput } from '../output/local.ts';
import { prepareS3Output } from '../output/s3.ts';
import type { SaveOptions } from './types.ts';

interface Output extends Destination {
  readonly format: SinkName;
  readonly options: object;
}

export async function save(
  dataset: Dataset,
  method: string,
  format: SinkName,
  path: string,
  all: SaveOptions = {},
): Promise<void> {
  checkValue(`The path passed to ${method}()`, path, isLocation);
  checkSinkOptions(format, all, { overwrite: isBoolean, ...ACTION_CHECKS });
  const { signal, group, properties, maxSlots, overwrite = false, ...rest } = all;
  const output = { path: resolveLocation(path), format, options: structuredClone(rest), overwrite };
  await act(dataset.scheduler, method, { signal, group, properties, maxSlots }, async (run) => {
    spareOwnFolders(dataset.scheduler, output.path);
    // Checkpoints come before the commit, which may remove the input that they are computed from.
    await writeFolder(dataset, run, output, () => run.writeCheckpoints(dataset.node));
    if (!isS3(output.path)) noteSave(dataset.scheduler, output.path);
  });
}

/** What is kept in these cannot always be computed again. */
function spareOwnFolders({ settings }: Scheduler, path: string): void {
  const folders = { checkpointDir: settings.checkpointDir, localDir: settings.scratchDir };
  for (const [option, folder] of Object.entries(folders)) {
    if (folder === undefined || !isWithin(folder, path)) continue;
    throw new Error(`${path} is the context's ${option} or holds it, so it cannot be the output. Name another folder.`);
  }
}

/** Writes one part file per partition, and `_SUCCESS`. */
export async function writeFolder(
  dataset: Dataset,
  run: ActionRun,
  output: Output,
  beforeCommit?: () => Promise<void>,
): Promise<void> {
  const { scheduler } = dataset;
  const { caches } = scheduler;
  const { path, format } = output;
  const commit = await (isS3(path) ? prepareS3Output : prepareLocalOutput)(scheduler, run, output);
  const { survey, extension, fieldsOf } = await loadSink(format);
  const writeParts = ({ node }: Dataset, options: object): Promise<void> =>
    commit(extension(options), async (staging, beginUpload) => {
      const action = { kind: 'save', format, options, staging } as const;
      const parts = (await run.runOnly(node, { action, hasEffects: true, beginUpload })).flat() as SavedPart[];
      const absent = absentFields(
        fieldsOf?.(output.options) ?? [],
        parts.map((part) => part.findings),
      );
      if (absent.length > 0) {
        const names = absent.map((field) => `'${field.join('.')}'`).join(', ');
        scheduler.ports.warn(`No record saved to ${path} has ${names}, which is left empty. Check the spelling.`);
      }
      const brokenText = parts.find((part) => part.brokenText)?.brokenText;
      if (brokenText) {
        scheduler.ports.warn(
          `Text saved to ${path} has half of a surrogate pair, as in ${JSON.stringify(brokenText)}. UTF-8 cannot hold ` +
            'that, so it is written as U+FFFD. Cut strings between whole characters, or call toWellFormed() to accept it.',
        );
      }
      await beforeCommit?.();
      return parts;
    });
  const writeNoParts = (): Promise<void> =>
    commit('', async () => {
      await beforeCommit?.();
      return [];
    });
  if (!survey?.isNeeded(output.options)) return writeParts(dataset, output.options);

  // Both passes read one copy on disk. Computing the records twice would repeat the user's requests and side effects,
  // and might give keys that the survey had not seen.
  const copy = narrow(dataset, 'gather', { operator: { kind: 'concat' }, splitOf: (at) => [[0, at]] });
  const cache = (copy.node.cache = caches.open(copy.node, copy.node.rddId, 'DISK_ONLY', false));
  try {
    const shapes = await run.runOnly(copy.node, { action: { kind: 'survey', format } });
    const settled = survey.settle(shapes.flat(), output.options) as object | undefined;
    await (settled ? writeParts(copy, settled) : writeNoParts());
  } finally {
    // An executor that is stuck in the user's code must not hold up the action's failure or cancellation.
    void caches.close(cache);
  }
}
