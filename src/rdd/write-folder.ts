import { absentFields, loadSink } from '../io/index.ts';
import type { SinkName } from '../io/index.ts';
import type { Destination } from '../output/contract.ts';
import { prepareLocalOutput } from '../output/local.ts';
import { prepareS3Output } from '../output/s3.ts';
import { isS3 } from '../ports/paths.ts';
import type { SavedPart } from '../protocol/plan.ts';
import type { ActionRun } from '../scheduler/jobs/action-run.ts';
import { chain } from './dataset.ts';
import type { Dataset } from './dataset.ts';

interface Output extends Destination {
  readonly format: SinkName;
  readonly options: object;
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
  const copy = chain(dataset, 'gather', { kind: 'coalesce', planning: { maxPartitions: Infinity } });
  const cache = caches.open(copy.node, copy.node.rddId, 'DISK_ONLY', false);
  copy.node.cache = cache;
  try {
    const shapes = await run.runOnly(copy.node, { action: { kind: 'survey', format } });
    const settled = survey.settle(shapes.flat(), output.options) as object | undefined;
    await (settled ? writeParts(copy, settled) : writeNoParts());
  } finally {
    // An executor that is stuck in the user's code must not hold up the action's failure or cancellation.
    void caches.close(cache);
  }
}
