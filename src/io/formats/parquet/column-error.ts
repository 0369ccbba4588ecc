/** A fault in one column of a Parquet file. The message is a reason, which the reader puts after the file's name. */
export class ColumnError extends Error {
  readonly column: string;

  constructor(column: string, reason: string, cause?: unknown) {
    super(reason, { cause });
    this.column = column;
  }
}

export const LEAVE_OUT = 'To read the other columns, name them in the columns option.';

/** Explains an error from decoding a column. Any error but a `ColumnError` is taken to mean a damaged file. */
export function inColumn(column: string, error: unknown): ColumnError {
  if (error instanceof ColumnError) return error;
  const reason = `it is damaged or cannot be decoded (${(error as Error).message}). Fetch or write the file again.`;
  return new ColumnError(column, reason, error);
}
