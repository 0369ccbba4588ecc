import type { ObjectStore, Ports } from '../ports/index.ts';
import { SUCCESS_MARKER } from '../ports/store.ts';
import type { ActionRun } from '../scheduler/jobs/action-run.ts';
import { hasRival, type Marker, markerName, markersAmong } from './markers.ts';
import { inParallel } from './uploads.ts';

/** A save that meets another's commit pauses for a random time, up to twice as long each turn. */
const FIRST_PAUSE_MS = 100;
const MAX_TURNS = 10;

export type Store = Pick<ObjectStore, 'contentsOf' | 'putEmpty' | 'remove'>;

/**
 * An output's folder, as one save sees it, in which saves take turns by their markers. A file's name here is its path
 * from the folder. `dead` holds the ids of saves that are taken for dead, whose markers keep nobody away.
 */
export class MarkedFolder {
  readonly #store: Store;
  readonly #ports: Ports;
  readonly #run: ActionRun;
  readonly #path: string;

  constructor(store: Store, ports: Ports, run: ActionRun, path: string) {
    this.#store = store;
    this.#ports = ports;
    this.#run = run;
    this.#path = path;
  }

  readonly at = (name: string): string => `${this.#path}/${name}`;
  readonly putSuccess = (): Promise<void> => this.#store.putEmpty(this.at(SUCCESS_MARKER));
  readonly removeSuccess = (): Promise<void> => this.#store.remove(this.at(SUCCESS_MARKER));
  readonly putMarker = (marker: Marker): Promise<void> => this.#store.putEmpty(this.at(markerName(marker)));
  readonly removeMarker = (marker: Marker): Promise<void> => this.#store.remove(this.at(markerName(marker)));

  removeAll(names: Iterable<string>): Promise<void> {
    return inParallel(names, (name) => this.#store.remove(this.at(name)));
  }

  async list(): Promise<string[]> {
    return (await this.#store.contentsOf(this.#path)).map((file) => file.slice(this.#path.length + 1));
  }

  /** Waits, and says whether the folder then holds just the files of an earlier listing. */
  async isUnchangedAfter(delayMs: number, names: readonly string[]): Promise<boolean> {
    await this.#run.unlessCancelled(this.#sleep(delayMs));
    return (await this.list()).join() === names.join();
  }

  /** Puts a marker, and gives the folder's other files. Of two saves at once, at least one sees the other's marker. */
  async enter(marker: Marker, dead: ReadonlySet<string>): Promise<string[]> {
    for (let turn = 0; turn < MAX_TURNS; turn++) {
      this.#run.check();
      await this.putMarker(marker);
      const names = await this.list();
      // A save that took the marker for a dead one may have removed it already.
      const others = names.filter((name) => name !== markerName(marker));
      if (others.length < names.length && !hasRival(marker, dead, names)) return others;
      await this.removeMarker(marker);
      await this.#run.unlessCancelled(this.#pause(turn));
    }
    return this.refuseRival();
  }

  /**
   * Checks that a marker still stands alone, with all its parts. A later save steps back, or else takes this one for
   * dead and removes the parts and then the marker, and may fail between those.
   */
  async confirm(marker: Marker, dead: ReadonlySet<string>, hasAllParts: (names: string[]) => boolean): Promise<void> {
    for (let turn = 0; turn < MAX_TURNS; turn++) {
      const names = await this.list();
      if (!names.includes(markerName(marker)) || !hasAllParts(names)) break;
      if (!hasRival(marker, dead, names)) return;
      await this.#run.unlessCancelled(this.#pause(turn));
    }
    this.refuseRival();
  }

  /**
   * The folder's files once nobody is mending. A mender puts its marker and then looks for this save's decision,
   * while this save records its decision and then looks for that marker, so at least one of them sees the other.
   */
  async listAfterMending(): Promise<string[]> {
    for (let turn = 0; turn < MAX_TURNS; turn++) {
      const names = await this.list();
      if (!markersAmong(names).some(({ phase }) => phase === 'mending')) return names;
      await this.#pause(turn);
    }
    return this.refuseRival();
  }

  refuseRival(): never {
    throw new Error(`Another save is changing ${this.#path}. Wait for it, or choose another path.`);
  }

  #sleep(delayMs: number): Promise<void> {
    return new Promise((resolve) => this.#ports.clock.after(delayMs, resolve));
  }

  #pause(turn: number): Promise<void> {
    return this.#sleep(this.#ports.chance.random() * FIRST_PAUSE_MS * 2 ** turn);
  }
}
