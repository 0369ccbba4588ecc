import { absentFields, loadSink } from '../io/index.ts';
import type { Destination } from '../output/contract.ts';
import { prepareLocalOutput } from '../output/local.ts';
import { prepareS3Output } from '../output/s3.ts';
import { isS3 } from '../ports/paths.ts';
import type { Receipt, SavedPart } from '../protocol/plan.ts';
import type { ActionRun } from '../scheduler/jobs/action-run.ts';
import { chain, type Dataset } from './dataset.ts';
import { move } from './shuffles.ts';
import { half } from './transformations.ts';

export interface Output extends Destination {
  readonly options: object;
  /** Set if the records are pairs of a folder and a `FilePiece` of its part file, which is in the format already. */
  readonly isEncoded?: boolean;
}

/** The top of a CSV file tells its columns. Where bad records are passed over, a second reading would count some twice. */
function isQuickToSurvey({ node }: Dataset): boolean {
  const { operator } = node.plan;
  return operator.kind === 'files' && operator.reading.format === 'csv' && !operator.reading.skipBadRecords;
}

/** Writes `_SUCCESS`, and one part file for each partition, or for each folder of `partitionBy`. */
export async function writeFolder(
  dataset: Dataset,
  run: ActionRun,
  output: Output,
  beforeCommit?: (receipts: readonly Receipt[]) => Promise<void>,
): Promise<void> {
  const { scheduler } = dataset;
  const { caches } = scheduler;
  const { path, format, partitionBy, isEncoded } = output;
  const commit = await (isS3(path) ? prepareS3Output : prepareLocalOutput)(scheduler, run, output);
  const { survey, extension, fieldsOf } = await loadSink(format);
  const hasFolders = partitionBy.length > 0;
  const named = isEncoded ? [] : [...partitionBy.map((name) => [name]), ...(fieldsOf?.(output.options) ?? [])];
  const fields = [...new Map(named.map((field) => [JSON.stringify(field), field])).values()];
  const writeParts = ({ node }: Dataset, options: object): Promise<void> =>
    commit(extension(options), async (staging, beginUpload) => {
      const action = { kind: 'save', format, options, staging, fields, hasFolders, isEncoded } as const;
      const parts = (await run.runOnly(node, { action, hasEffects: true, beginUpload })).flat() as SavedPart[];
      const absent = absentFields(
        fields,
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
      const receipts = parts.flatMap((part) => part.receipts);
      const unnamed = receipts.find(({ folder }) => folder.includes('=/'));
      if (unnamed) {
        scheduler.ports.warn(
          `An empty string gives ${path} the folder ${unnamed.folder}, and Spark refuses an output that has such a ` +
            'folder. If Spark is to read it, map the empty string to null or to a word.',
        );
      }
      await beforeCommit?.(receipts);
      return receipts;
    });
  if (isEncoded) return writeParts(dataset, output.options);
  const writeNoParts = (): Promise<void> =>
    commit('', async () => {
      await beforeCommit?.([]);
      return [];
    });
  // One task gets all the records of a folder, one folder after another, so it has one file open at a time.
  const arranged = hasFolders
    ? move(chain(dataset, 'partitionBy', { kind: 'keyByFolder', partitionBy }), 'partitionBy', undefined, true)
    : dataset;
  if (!survey?.isNeeded(output.options)) return writeParts(arranged, output.options);

  async function writeSurveyed(source: Dataset): Promise<void> {
    const shapes = await run.runOnly((hasFolders ? half(source, 'values') : source).node, {
      action: { kind: 'survey', format, options: output.options },
    });
    const settled = survey!.settle(shapes.flat(), output.options) as object | undefined;
    await (settled ? writeParts(source, settled) : writeNoParts());
  }
  if (isQuickToSurvey(arranged)) return writeSurveyed(arranged);

  // Both passes read one copy on disk. Computing the records twice would repeat the user's requests and side effects,
  // and might give keys that the survey had not seen.
  const copy = chain(arranged, 'gather', { kind: 'coalesce', planning: { maxPartitions: Infinity } });
  const cache = caches.open(copy.node, copy.node.rddId, 'DISK_ONLY', false);
  copy.node.cache = cache;
  try {
    await writeSurveyed(copy);
  } finally {
    // An executor that is stuck in the user's code must not hold up the action's failure or cancellation.
    void caches.close(cache);
  }
}
