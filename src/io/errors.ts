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
