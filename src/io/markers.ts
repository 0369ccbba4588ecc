import type { InputFile } from '../ports/index.ts';
import { resolveLocation } from '../ports/paths.ts';

const DATA_NAME = /[\\/]part-[^\\/]*$|\.(parquet|parq|pq|objects)$/i;

/**
 * Leaves out the empty files that programs write as markers, such as `DONE`, for formats whose files are never empty.
 * An empty file may also be a write that failed. So it is kept, for the reader to refuse, if it was asked for by name,
 * is named like data or has no data beside it.
 */
export function withoutMarkers(files: readonly InputFile[], patterns: readonly string[]): readonly InputFile[] {
  const named = new Set(patterns.map(resolveLocation));
  const kept = files.filter(({ path, size }) => size > 0 || named.has(path) || DATA_NAME.test(path));
  return kept.length > 0 ? kept : files;
}
