import type { FileReader, InputFile } from '../ports/index.ts';
import { CHANGED, FileChangedError } from '../ports/store.ts';
import type { FileSplit, ReadEnvironment } from './contract.ts';
import { type DataError, unreadable } from './errors.ts';

const MAX_PARTITION_BYTES = 32 << 20;
/** What opening a file is reckoned to cost, so that a great many tiny files still spread out. */
const OPEN_COST_BYTES = 4 << 10;

export interface SizedSplit extends FileSplit {
  /** The size of the file when the split was planned. */
  readonly fileSize?: number;
  /** The version of the file, as the listing gave it. */
  readonly version?: string;
  /** Whether the program has saved over the file since it was listed. */
  readonly isReplaced?: boolean;
}

export interface PartitionCount {
  readonly partitions: number | undefined;
  readonly defaultPartitions: number;
}

/**
 * Lays files end to end and cuts the whole into even partitions. A file that cannot be split goes to the partition that
 * holds its middle.
 */
export function planSplits<File extends InputFile>(
  files: readonly File[],
  isSplittable: (file: File) => boolean,
  { partitions, defaultPartitions }: PartitionCount,
): SizedSplit[][] {
  const weightOf = (file: File): number => Math.max(file.size, OPEN_COST_BYTES);
  const total = files.reduce((sum, file) => sum + weightOf(file), 0);
  // Whole waves of tasks, so that no core idles through the last one.
  const count = partitions ?? Math.ceil(total / MAX_PARTITION_BYTES / defaultPartitions) * defaultPartitions;
  const whole = ({ path, size, version }: File): SizedSplit => ({
    path,
    offset: 0,
    length: size,
    fileSize: size,
    ...(version && { version }),
  });
  if (files.length <= count && !files.some(isSplittable)) return files.map((file) => [whole(file)]);

  const plan = Array.from({ length: count }, (): SizedSplit[] => []);
  const partitionAt = (position: number): number => Math.min(count - 1, Math.floor((position * count) / total));
  let start = 0;
  for (const file of files) {
    const weight = weightOf(file);
    if (isSplittable(file) && file.size > 0) {
      const last = partitionAt(start + weight);
      for (let index = partitionAt(start), offset = 0; index <= last; index++) {
        const share = index === last ? 1 : Math.min(1, (((index + 1) * total) / count - start) / weight);
        const end = Math.round(share * file.size);
        if (end <= offset) continue;
        plan[index]!.push({ ...whole(file), offset, length: end - offset });
        offset = end;
      }
    } else {
      plan[partitionAt(start + weight / 2)]!.push(whole(file));
    }
    start += weight;
  }
  return files.every(isSplittable) ? plan : plan.filter((splits) => splits.length > 0);
}

function resized(path: string): DataError {
  return unreadable(path, 'its size has changed since it was first listed. Let it settle, then create the RDD again.');
}

/** Opens the file of a split. Opening and reading fail if it is no longer the file that was planned. */
export async function openSplit(split: SizedSplit, { input }: ReadEnvironment): Promise<FileReader> {
  const { path, fileSize, version, isReplaced } = split;
  if (isReplaced) throw unreadable(path, 'a save has replaced it since it was first listed. Create the RDD again.');
  const listed = fileSize === undefined ? undefined : { path, size: fileSize, version };
  const rethrow = (error: unknown): never => {
    // A retry would find the file changed or gone too. A DataError tells the scheduler not to try.
    if (error instanceof FileChangedError) throw unreadable(path, CHANGED);
    if (!listed || (error as NodeJS.ErrnoException).code !== 'ENOENT') throw error;
    throw unreadable(path, 'it has been removed since it was first listed. Create the RDD again.', error);
  };
  const file = await input.open(path, { listed, end: split.offset + split.length }).catch(rethrow);
  const size = fileSize ?? file.size;
  // A file in /proc has a size of 0 and yet has bytes, so it must not pass for an empty one.
  if (file.size !== size || (size === 0 && (await file.read(0, 1)).length > 0)) {
    file.close();
    throw resized(path);
  }
  return {
    size,
    async read(position, length) {
      const expected = Math.max(0, Math.min(length, size - position));
      const bytes = await file.read(position, expected).catch(rethrow);
      if (bytes.length < expected) throw resized(path);
      return bytes;
    },
    close: () => file.close(),
  };
}
