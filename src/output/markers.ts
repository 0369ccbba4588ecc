// The empty files that stand in a folder during a commit. Their names hold all that a later save needs to mend it.
// The functions here make no requests: they draw conclusions from a listing of the folder.

import { folderColumnsOf } from '../io/index.ts';
import { COMMIT_MARKER, SUCCESS_MARKER } from '../ports/store.ts';

/** Which old files a save removes: all, or those in the folders that it has written to. */
export type Scope = 'all' | 'folders';

export type Marker =
  /** The save is adding parts that have its id in their names. */
  | { readonly id: string; readonly phase: 'adding' }
  /** All of its parts are there, and it may have begun to remove the old files. */
  | { readonly id: string; readonly phase: 'replacing'; readonly scope: Scope; readonly partCount: number }
  /** It is mending the commits of dead saves. */
  | { readonly id: string; readonly phase: 'mending' }
  /** Its files cannot be told from others: it fills a new folder without partitions, or is of an earlier release. */
  | { readonly id: string; readonly phase: 'unknown' };

export function markerName(marker: Marker): string {
  if (marker.phase === 'unknown') return COMMIT_MARKER + marker.id;
  const detail = marker.phase === 'replacing' ? `-${marker.scope}-${marker.partCount}` : '';
  return `${COMMIT_MARKER}${marker.id}.${marker.phase}${detail}`;
}

/** The markers among some paths from an output's folder. */
export function markersAmong(names: readonly string[]): Marker[] {
  return names
    .filter((name) => name.startsWith(COMMIT_MARKER))
    .map((name): Marker => {
      const rest = name.slice(COMMIT_MARKER.length);
      const match = /^(.+)\.(?:(adding|mending)|replacing-(all|folders)-(\d+))$/.exec(rest);
      if (!match) return { id: rest, phase: 'unknown' };
      const [, id = '', phase, scope, count] = match;
      if (phase) return { id, phase: phase as 'adding' | 'mending' };
      return { id, phase: 'replacing', scope: scope as Scope, partCount: Number(count) };
    });
}

/** Whether a listing has the marker of another save, which is not among the ids of the dead. */
export const hasRival = (own: Marker, dead: ReadonlySet<string>, names: readonly string[]): boolean =>
  markersAmong(names).some(({ id }) => id !== own.id && !dead.has(id));

/** A part that has its save's id in its name. */
const PART = /(?:^|\/)part-\d+-([^/.]+)[^/]*$/;

export const partsOf = (id: string, names: readonly string[]): string[] =>
  names.filter((name) => PART.exec(name)?.[1] === id);

/**
 * What other saves have made of a commit, which they may have taken for dead.
 * - `intact`: all its parts are there.
 * - `undone`: a mender has removed its parts. A commit that replaces nothing counts as undone whoever removed them.
 * - `halfUndone`: such a mender has failed, and left the rest to do.
 * - `finished`: it has taken effect, and a later save has replaced some of its parts.
 * - `unknown`: a mender has seen its decision to replace and none of its parts is left, so it was undone or finished.
 */
export type Fate = 'intact' | 'undone' | 'halfUndone' | 'finished' | 'unknown';

/** What a commit knows of itself once it has placed all its parts. */
interface Progress {
  /** The marker under which it placed them. */
  readonly first: Marker;
  /** The marker of its decision to replace, if it has put one. */
  readonly replacing: Marker | undefined;
  readonly added: readonly string[];
  /** The files that it found in the folder. */
  readonly old: readonly string[];
}

export function fateOf(progress: Progress, names: readonly string[]): Fate {
  const { first, replacing, added } = progress;
  const { length } = partsOf(first.id, names);
  // A mender leaves unknown parts alone.
  if (first.phase === 'unknown' || length >= added.length) return 'intact';
  // A mender removes the parts, then the first marker, and then that of the decision.
  if (names.includes(markerName(first))) return 'halfUndone';
  if (length === 0) return !replacing || names.includes(markerName(replacing)) ? 'undone' : 'unknown';
  // A commit that replaces nothing has removed its marker itself, perhaps while a mender was at work.
  return replacing || wereMissingPartsReplaced(progress, names) ? 'finished' : 'halfUndone';
}

/** Whether a later save has written to each folder from which an added part is gone. */
function wereMissingPartsReplaced({ added, old }: Progress, names: readonly string[]): boolean {
  const [known, present] = [new Set([...added, ...old]), new Set(names)];
  const rewritten = new Set(names.filter((name) => !known.has(name) && PART.test(name)).map(valuesOf));
  return added.every((part) => present.has(part) || rewritten.has(valuesOf(part)));
}

/** The columns of the folders that a path from an output starts with. So `backup/day=1/` is not the output's `day=1/`. */
export const partitionOf = (name: string): ReturnType<typeof folderColumnsOf> =>
  folderColumnsOf(/^(?:[^/=]+=[^/]*\/)*/.exec(name)![0]);

/** Other programs escape other characters, so folders are compared by their values. */
const valuesOf = (name: string): string => JSON.stringify(partitionOf(name));

/** The files that some new parts replace. The markers of a commit are not among them. */
export function outdatedBy(parts: readonly string[], scope: Scope, names: readonly string[]): string[] {
  const written = new Set(parts.map(valuesOf));
  // On a disk, or a store that keeps real folders, removing what stands for a folder would take the new parts with it.
  const folders = parts.flatMap((part) => [...part.matchAll(/\//g)].map(({ index }) => part.slice(0, index)));
  const kept = new Set([...parts, ...folders, '', SUCCESS_MARKER]);
  const isInScope = (name: string): boolean => scope === 'all' || written.has(valuesOf(name));
  return names.filter(
    (name) => !kept.has(name.replace(/\/$/, '')) && !name.startsWith(COMMIT_MARKER) && isInScope(name),
  );
}
