// What a save does about the commits of dead saves, before it computes anything. A save that does so is called a mender.

import { isHidden } from '../ports/globs.ts';
import { messageOf } from '../protocol/errors.ts';
import type { MarkedFolder } from './marked-folder.ts';
import { type Marker, markerName, markersAmong, outdatedBy, partsOf } from './markers.ts';

/** A commit that changes nothing for this long is taken for dead. If it was only slow, it notices that and fails. */
export const DEAD_AFTER_MS = 3000;

const idsOf = (markers: readonly Marker[]): Set<string> => new Set(markers.map(({ id }) => id));

/**
 * Mends the commits whose markers are in a listing, unless they show signs of life. Gives the ids of the dead saves that
 * cannot be mended, because their parts cannot be told from the others.
 */
export async function mendIfDead(folder: MarkedFolder, id: string, names: readonly string[]): Promise<Set<string>> {
  if (!(await folder.isUnchangedAfter(DEAD_AFTER_MS, names))) return new Set();
  const markers = markersAmong(names);
  const mending: Marker = { id, phase: 'mending' };
  try {
    await mend(folder, await folder.enter(mending, idsOf(markers)));
  } finally {
    await folder.removeMarker(mending).catch((cause: unknown) => {
      const state = `${folder.at(markerName(mending))} may remain`;
      throw new Error(`${state}. Save again, which mends that. ${messageOf(cause)}`, { cause });
    });
  }
  // A mended save that was only slow may put a marker anew, so it no longer counts as dead.
  return idsOf(markers.filter(({ phase }) => phase === 'unknown'));
}

/** Finishes each commit that had all its parts in place and had begun to replace, and undoes the others. */
async function mend(folder: MarkedFolder, names: readonly string[]): Promise<void> {
  const markers = markersAmong(names).filter(({ phase }) => phase !== 'unknown');
  if (markers.length === 0) return;
  const unwanted = new Set<string>();
  for (const id of idsOf(markers)) {
    const parts = partsOf(id, names);
    const decision = markers.find((marker) => marker.id === id && marker.phase === 'replacing');
    const isDecided = decision?.phase === 'replacing' && decision.partCount === parts.length;
    for (const name of isDecided ? outdatedBy(parts, decision.scope, names) : parts) unwanted.add(name);
  }
  await folder.removeAll(unwanted);
  const isData = (name: string): boolean => !unwanted.has(name) && !name.endsWith('/') && !isHidden(name);
  const isWhole = markers.length === markersAmong(names).length && names.some(isData);
  await (isWhole ? folder.putSuccess() : folder.removeSuccess());
  // A marker of replacing goes last. Without it, the new parts would be removed after the old ones.
  const isReplacing = ({ phase }: Marker): number => Number(phase === 'replacing');
  for (const marker of markers.sort((a, b) => isReplacing(a) - isReplacing(b))) await folder.removeMarker(marker);
}
