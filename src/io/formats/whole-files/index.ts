import { constants } from 'node:buffer';
import { readRange } from '../../bytes.ts';
import type { Format, ReadEnvironment, SourceFormat, SourceOptions } from '../../contract.ts';
import { decodeUtf8, NOT_UTF8 } from '../../lines/encoding.ts';
import { unreadable, unreadableLine } from '../../errors.ts';
import { invalidLines, readUtf8 } from '../../lines/breaks.ts';
import { type EncodedFileOptions, isEncoding } from '../../lines/options.ts';
import { openSplit, planSplits, type SizedSplit } from '../../splits.ts';

export type BinaryFilesOptions = SourceOptions;
export type WholeTextFilesOptions = EncodedFileOptions;

const MAX_BINARY_BYTES = 2 ** 31 - 1;

const planWholeFiles: SourceFormat<BinaryFilesOptions, SizedSplit>['plan'] = async (
  patterns,
  { partitions },
  { input, defaultPartitions },
) => planSplits(await input.list(patterns), () => false, { partitions, defaultPartitions });

async function readText(
  split: SizedSplit,
  encoding: string | undefined,
  environment: ReadEnvironment,
): Promise<string> {
  const file = await openSplit(split, environment);
  const chunks: Buffer[] = [];
  try {
    let length = 0;
    const text = { path: split.path, label: encoding, warn: environment.warn };
    for await (const chunk of readUtf8(readRange(file, 0, file.size), text, true)) {
      chunks.push(chunk);
      length += chunk.length;
      if (length > constants.MAX_STRING_LENGTH) {
        throw unreadable(split.path, 'it is larger than the 512 MB that one string can hold. Use textFile.');
      }
    }
  } finally {
    file.close();
  }
  const bytes = Buffer.concat(chunks);
  const text = decodeUtf8(bytes);
  if (text !== undefined) return text;
  throw unreadableLine(split.path, invalidLines(bytes)[0]! + 1, NOT_UTF8);
}

const wholeTextSource: SourceFormat<WholeTextFilesOptions, SizedSplit> = {
  plan: planWholeFiles,
  async *read(split, { encoding }, environment) {
    yield [[split.path, await readText(split, encoding, environment)]];
  },
};

const binarySource: SourceFormat<BinaryFilesOptions, SizedSplit> = {
  plan: planWholeFiles,
  async *read(split, _options, environment) {
    if (split.length > MAX_BINARY_BYTES) {
      throw unreadable(split.path, 'it is larger than the 2 GB that one record can hold. Stream it inside a task.');
    }
    const file = await openSplit(split, environment);
    yield [[split.path, await file.read(0, file.size).finally(file.close)]];
  },
};

export const wholeText = {
  source: { method: 'wholeTextFiles', checks: { encoding: isEncoding }, load: () => wholeTextSource },
} satisfies Format;

export const binary = { source: { method: 'binaryFiles', checks: {}, load: () => binarySource } } satisfies Format;
