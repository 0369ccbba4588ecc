// The empty files that stand in a folder during a commit. Their names hold all that a later save needs to mend it.

import { folderColumnsOf } from '../io/index.ts';
import { COMMIT_MARKER, SUCCESS_MARKER } from '../ports/store.ts';

/** Which old files a save removes: all, or those in the folders that it has written to. */
export type Scope = 'all' | 'folders';

export type Marker = { readonly id: string } &
  /** The save is adding parts that have its id in their names. */
  (
    | { readonly phase: 'adding' }
    /** All of its parts are there, and it may have begun to remove the old files. */
    | { readonly phase: 'replacing'; readonly scope: Scope; readonly partCount: number }
    /** It is mending the commits of dead saves. */
    | { readonly phase: 'mending' }
    /** Its files cannot be told from others: it fills a new folder without partitions, or is of an earlier release. */
    | { readonly phase: 'unknown' }
  );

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

/** A part that has its save's id in its name. */
const PART = /(?:^|\/)part-\d+-([^/.]+)[^/]*$/;

export const partsOf = (id: string, names: readonly string[]): string[] =>
  names.filter((name) => PART.exec(name)?.[1] === id);

/**
 * What other saves have made of a commit that replaces, which they may have taken for dead.
 * - `intact`: all its parts are there.
 * - `undone`: a mender came before its decision, and has removed its parts.
 * - `halfUndone`: such a mender has failed, and left the rest to do.
 * - `finished`: a mender has finished it, and a later save has replaced some of its parts.
 * - `unknown`: a mender has seen its decision and none of its parts is left, which may follow from either.
 */
export type Fate = 'intact' | 'undone' | 'halfUndone' | 'finished' | 'unknown';

export function fateOf(adding: Marker, replacing: Marker & { phase: 'replacing' }, names: readonly string[]): Fate {
  const { length } = partsOf(adding.id, names);
  if (length >= replacing.partCount) return 'intact';
  if (names.includes(markerName(adding))) return 'halfUndone';
  if (length > 0) return 'finished';
  return names.includes(markerName(replacing)) ? 'undone' : 'unknown';
}

/** Whether one of some added parts is gone from a folder to which no later save has written, and so was not replaced. */
export function wasUndoneInPart(added: readonly string[], old: readonly string[], names: readonly string[]): boolean {
  const [known, present] = [new Set([...added, ...old]), new Set(names)];
  const rewritten = new Set(names.filter((name) => !known.has(name) && PART.test(name)).map(valuesOf));
  return added.some((part) => !present.has(part) && !rewritten.has(valuesOf(part)));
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
