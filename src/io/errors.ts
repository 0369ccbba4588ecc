import type { BadRecord, ReadEnvironment } from './contract.ts';

/** A fault in a file, or in records to be saved, that another attempt would only meet again. */
export class DataError extends Error {
  override readonly name = 'DataError';
}

export function unreadable(path: string, reason: string, cause?: unknown): DataError {
  return new DataError(`Cannot read ${path}: ${reason}`, cause === undefined ? undefined : { cause });
}

export function unreadableLine(file: string, line: number, reason: string): DataError {
  return Object.assign(unreadable(`${file}, line ${line}`, reason), { file, line });
}

/** The start of a text, quoted for a message. */
export function excerpt(text: string): string {
  return JSON.stringify(text.length > 80 ? `${text.slice(0, 80)}…` : text);
}

export async function reportBadRecord(record: BadRecord, { onBadRecord }: ReadEnvironment): Promise<void> {
  if (onBadRecord) return onBadRecord(record);
  const { file, line, message, text } = record;
  const advice = "To carry on past bad records, set onBadRecord to 'skip' or a function.";
  throw unreadableLine(file, line, `${message} The text is ${excerpt(text)}. ${advice}`);
}
