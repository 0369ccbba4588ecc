// A sort needs a few keys from all over its input. Where that is large files of lines, short excerpts of them will do.

import type { Excerpting, FileSplit, SourceFormat } from '../io/contract.ts';
import { loadSource } from '../io/index.ts';
import { propertiesOf } from '../plan/index.ts';
import { totalLength } from '../plan/layout.ts';
import { STEPS } from '../plan/operators/steps.ts';
import { isS3 } from '../ports/paths.ts';
import { JobFailedError } from '../protocol/errors.ts';
import type { ActionOf } from '../protocol/plan.ts';
import type { ActionRun } from '../scheduler/jobs/action-run.ts';
import type { RddState } from '../scheduler/rdd-state.ts';
import { chain, type Dataset, derive } from './dataset.ts';

/** Excerpts that lie closer together than this cost about as much as reading everything. */
const MIN_SPACING_BYTES = 32 << 10;
/** The excerpts are one part in so many of the input, at most. */
const THINNING = 64;
const MAX_EXCERPT_BYTES = 32 << 10;

/** For each partition, how many records were seen, and then some of their keys. The counts are in proportion. */
export async function sampleKeys(input: Dataset, run: ActionRun, action: ActionOf<'sampleKeys'>): Promise<unknown[][]> {
  const excerpted = await withExcerptsOnly(input, action.count);
  if (excerpted) {
    try {
      const samples = await run.runOnly(excerpted.node, { action });
      // After a filter, the few excerpts that gave anything may all be from one place.
      if (samples.every(([seen], at) => (seen as number) >= excerpted.excerpts[at]!.length)) return samples;
    } catch (error) {
      // A function may count on seeing every line. If the fault is a real one, the whole input has it too.
      if (!(error instanceof JobFailedError)) throw error;
    }
  }
  return run.runOnly(input.node, { action });
}

/** A copy of an RDD that reads about `count` excerpts for each partition, if it is only per-record steps over files. */
async function withExcerptsOnly(
  { scheduler, node }: Dataset,
  count: number,
): Promise<{ node: RddState; excerpts: FileSplit[][] } | undefined> {
  const steps: RddState[] = [];
  let files = node;
  for (; isPlainStep(files); files = files.inputs[0]!) steps.unshift(files);
  const { operator, method } = files.plan;
  // A cache is filled by the sample's job, and saves the sort's own from computing the records again.
  if (operator.kind !== 'files' || files.cache || steps.some(isStateful)) return undefined;
  const source: SourceFormat & Partial<Excerpting> = await loadSource(operator.reading.format);
  const { partitionCount, splitOf } = files.layout;
  const partitions = Array.from({ length: partitionCount }, (_, at) => splitOf!(at) as FileSplit[]);
  const splits = partitions.flat();
  const spacing = totalLength(splits) / (count * partitionCount);
  // On S3, each excerpt would wait for requests of its own.
  const canExcerpt = (split: FileSplit): boolean =>
    !isS3(split.path) && !!source.canCut?.(split, operator.reading.options);
  if (spacing < MIN_SPACING_BYTES || !splits.every(canExcerpt)) return undefined;

  const excerpts = excerptsOf(partitions, Math.floor(spacing));
  let copy = derive(scheduler, method, operator);
  copy.node.setLayout({ partitionCount, splitOf: (at) => excerpts[at] }, () => scheduler.nextId('shuffle'));
  for (const { plan } of steps) {
    copy = chain(copy, plan.method, plan.operator);
    // The originals add to accumulators when the sort reads them whole.
    for (let at = 0; at < partitionCount; at++) copy.node.counted.add(at);
  }
  return { node: copy.node, excerpts };
}

const isPlainStep = ({ plan: { operator }, cache }: RddState): boolean =>
  operator.kind in STEPS && propertiesOf(operator).isPerRecord === true && !cache;

/** A step that counts its records, or remembers a heading, would give the excerpts keys unlike those of the whole. */
const isStateful = ({ closures }: RddState): boolean => closures.some(({ outline }) => outline?.isStateful);

/** Short ranges at even distances along all the splits, laid end to end. */
function excerptsOf(partitions: readonly FileSplit[][], spacing: number): FileSplit[][] {
  const bytes = Math.min(Math.floor(spacing / THINNING), MAX_EXCERPT_BYTES);
  let next = Math.floor(spacing / 2);
  return partitions.map((splits) =>
    splits.flatMap((split) => {
      const excerpts: FileSplit[] = [];
      for (; next < split.length; next += spacing) {
        excerpts.push({ ...split, offset: split.offset + next, length: Math.min(bytes, split.length - next) });
      }
      next -= split.length;
      return excerpts;
    }),
  );
}
