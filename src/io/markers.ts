import type { InputFile } from '../ports/index.ts';
import { resolveLocation } from '../ports/paths.ts';

const DATA_NAME = /[\\/]part-[^\\/]*$|\.(parquet|parq|pq|objects)$/i;

/**
 * For formats in which even a file without records has bytes: the files, less the empty ones that programs leave as
 * markers, such as `DONE`. One that was asked for by name, is named like data or has no data beside it may be a write
 * that failed, so it stays and is refused.
 */
export function withoutMarkers(files: readonly InputFile[], patterns: readonly string[]): readonly InputFile[] {
  const named = new Set(patterns.map(resolveLocation));
  const kept = files.filter(({ path, size }) => size > 0 || named.has(path) || DATA_NAME.test(path));
  return kept.length > 0 ? kept : files;
}
