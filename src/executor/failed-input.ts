import type { FileSplit } from '../io/contract.ts';
import { DataError } from '../io/index.ts';
import type { Origin, Origins } from '../pipeline/origins.ts';
import type { DurableUnit } from '../plan/layout.ts';
import { StoreError } from '../ports/store.ts';
import { causesOf } from '../protocol/errors.ts';
import type { FailedInput, TaskDescription } from '../protocol/messages.ts';
import type { Settings } from '../protocol/settings.ts';
import type { StageCode } from './code-store.ts';
import { isFatal } from './report.ts';

/** What is known of an attempt that has thrown. */
interface FailedAttempt {
  readonly description: TaskDescription;
  readonly settings: Settings;
  readonly code: StageCode | undefined;
  readonly origins: Origins | undefined;
  readonly openFile: string | undefined;
}

/** Says, as closely as is certain, what input an attempt was working on when it threw. */
export async function failedInputOf(
  attempt: FailedAttempt,
  files: readonly string[],
  error: unknown,
): Promise<FailedInput | undefined> {
  const { blamed } = attempt.origins ?? {};
  if (blamed?.origin && causesOf(error).includes(blamed.error))
    return placeOf(blamed.origin, mayEndJob(attempt, error));
  // These name their own file.
  if (error instanceof DataError || error instanceof StoreError) return undefined;
  if (files.length === 1) return { file: files[0]!, text: `The task reads ${files[0]}.` };
  const reached = files.indexOf(attempt.openFile ?? '');
  return reached < 0
    ? { text: `The task reads ${files.length} files, from ${files[0]} to ${files.at(-1)}.` }
    : { text: `The task had read as far as ${files[reached]}, file ${reached + 1} of its ${files.length}.` };
}

/** Only the error of a task's last attempt reaches the user, and finding a line may mean reading all that precedes it. */
const mayEndJob = ({ description, settings }: FailedAttempt, error: unknown): boolean =>
  description.attemptNumber + 1 >= settings.maxFailures || description.barrier || isFatal(error);

async function placeOf({ file, findPlace }: Origin, isWanted: boolean): Promise<FailedInput> {
  // A file that can no longer be read must not hide the error that is being explained.
  const place = isWanted ? await findPlace?.().catch(() => undefined) : undefined;
  if (!place) return { file, text: `The record is from ${file}.` };
  if ('row' in place) return { file, text: `The record is from ${file}, row ${place.row}.` };
  return { file, line: place.line, text: `The record is from ${file}, line ${place.line}.` };
}

/** The files behind the task, even if a cache saved it from reading them. */
export function filesOf({ description, code }: FailedAttempt): string[] {
  const splits = [...description.splits].flatMap(([key, split]) => {
    const kind = code?.nodes.get(parseInt(key))?.operator.kind;
    return kind === 'files'
      ? (split as FileSplit[])
      : kind === 'durable'
        ? (split as DurableUnit[]).flatMap(fileOf)
        : [];
  });
  return [...new Set(splits.map(({ path }) => path))];
}

const fileOf = ({ input }: DurableUnit): FileSplit[] => (!input ? [] : 'key' in input ? fileOf(input) : [input]);
