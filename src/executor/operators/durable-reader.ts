import { decodeBatch } from '../../codec/index.ts';
import type { DurableFolder } from '../../durable/folder.ts';
import { type Pack, readPack } from '../../durable/packs.ts';
import { type Frames, openSegment, parseSegment } from '../../durable/segments.ts';
import { type DurableUnit, splitBytesOf } from '../../plan/layout.ts';
import type { Attempt } from '../attempt.ts';

/** Reads what is stored for the units of one partition. */
export class DurableReader {
  readonly #attempt: Attempt;
  readonly #folder: DurableFolder;
  /** The files that have turned out to be damaged or gone. */
  readonly #lost = new Set<string>();
  /** The units in a pack were neighbours when they were written, so the last pack is the one worth keeping. */
  #last: { readonly name: string; readonly pack: Pack | undefined } | undefined;

  constructor(attempt: Attempt, folder: DurableFolder) {
    this.#attempt = attempt;
    this.#folder = folder;
  }

  hasNothingOf({ segments }: DurableUnit): boolean {
    return segments.length === 0 || this.#lost.has(segments[0]!);
  }

  /** Gives a unit's stored records up to any damage, and returns how many input records those account for. */
  async *read(unit: DurableUnit): AsyncGenerator<unknown[], number> {
    const { metrics } = this.#attempt;
    let [position, count] = [0, 0];
    for (const name of unit.segments) {
      const segment = parseSegment(name);
      const frames = await (segment ? openSegment(this.#folder, segment) : this.#openPacked(name, unit.key));
      if (!frames) {
        await this.#discard(name, unit);
        break;
      }
      for await (const frame of frames) {
        const records = await decodeBatch(frame);
        metrics.inputBytes += frame.length;
        metrics.inputRecords += records.length;
        count += records.length;
        yield records;
      }
      position = segment?.to ?? Infinity;
    }
    // The input of an unfinished unit is about to be read from its start, and must not count twice.
    if (position < Infinity) metrics.inputRecords -= count;
    else this.#attempt.position.givenSize += splitBytesOf(unit);
    return position;
  }

  async #openPacked(name: string, unitKey: string): Promise<Frames | undefined> {
    if (this.#last?.name !== name) this.#last = { name, pack: await readPack(this.#folder, name) };
    return this.#last.pack?.get(unitKey);
  }

  async #discard(name: string, { isIrreplaceable }: DurableUnit): Promise<void> {
    if (this.#lost.has(name)) return;
    this.#lost.add(name);
    const { services } = this.#attempt;
    const { path } = this.#folder;
    // A folder that may only be read keeps the damaged file, which costs no more than finding it again.
    await this.#folder.remove(name).catch(() => {});
    services.send({ type: 'segmentUpdated', folder: path, name, isStored: false });
    if (!isIrreplaceable) services.ports.warn(`Stored work in ${path} is damaged or gone, so it is computed again.`);
  }
}
