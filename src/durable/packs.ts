/*
 * A file costs more than the work on a small unit, so units that are finished in one go share a file, named ID.pack.
 * Its first frame is a table in ASCII, with a line `KEY FRAMES BYTES` for each unit. The units' frames follow in that order.
 */
import { type DurableFolder, readEach } from './folder.ts';

/** So many lines always fit in the part of a pack that is read for its table. */
export const MAX_UNITS_IN_PACK = 500;
const MAX_TABLE_BYTES = 64 << 10;

/** All the frames of each unit, by its key. */
export type Pack = ReadonlyMap<string, readonly Uint8Array[]>;

export interface PackEntry {
  readonly unitKey: string;
  readonly frameCount: number;
  readonly bytes: number;
}

export const packName = (writerId: string): string => `${writerId}.pack`;
const isPack = (name: string): boolean => name.endsWith('.pack');
export const bytesIn = (frames: readonly Uint8Array[]): number => frames.reduce((sum, { length }) => sum + length, 0);

export function framesOfPack(pack: Pack): Uint8Array[] {
  const lines = [...pack].map(([unitKey, frames]) => `${unitKey} ${frames.length} ${bytesIn(frames)}\n`);
  return [Buffer.from(lines.join('')), ...[...pack.values()].flat()];
}

function entriesIn(table: Uint8Array | undefined): PackEntry[] {
  const lines = new TextDecoder().decode(table).matchAll(/^([\w-]+) (\d+) (\d+)$/gm);
  return Array.from(lines, ([, key, frames, bytes]) => ({
    unitKey: key!,
    frameCount: Number(frames),
    bytes: Number(bytes),
  }));
}

/** Gives nothing for a pack that is gone or damaged. */
export async function readPack(folder: DurableFolder, name: string): Promise<Pack | undefined> {
  const frames = (await folder.read(name))?.frames;
  if (!frames) return undefined;
  const pack = new Map<string, Uint8Array[]>();
  let at = 1;
  for (const { unitKey, frameCount } of entriesIn(frames[0])) {
    pack.set(unitKey, frames.slice(at, at + frameCount));
    at += frameCount;
  }
  return pack;
}

/**
 * The tables of the packs among some files. They are read without the rest, and so without a checksum. A damaged table
 * can hide a unit or promise one, which `readPack` then does not give.
 */
export function tablesOf(folder: DurableFolder, names: readonly string[]): Promise<Map<string, PackEntry[]>> {
  return readEach(names.filter(isPack), async (name) => entriesIn(await folder.peek(name, MAX_TABLE_BYTES)));
}
