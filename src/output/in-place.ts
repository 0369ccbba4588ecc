import { isHidden } from '../ports/globs.ts';
import type { ObjectStore, Ports } from '../ports/index.ts';
import { SUCCESS_MARKER } from '../ports/store.ts';
import { messageOf } from '../protocol/errors.ts';
import { partFileName, type Receipt } from '../protocol/plan.ts';
import type { ActionRun } from '../scheduler/jobs/action-run.ts';
import { checkAddable } from './addable.ts';
import { type Destination, refuseExisting } from './contract.ts';
import {
  type Fate,
  fateOf,
  type Marker,
  markerName,
  markersAmong,
  outdatedBy,
  partsOf,
  type Scope,
  wasUndoneInPart,
} from './markers.ts';
import { inParallel } from './uploads.ts';

/** A save that meets another's commit pauses for a random time, up to twice as long each turn. */
const FIRST_PAUSE_MS = 100;
const MAX_TURNS = 10;
/** A commit that changes nothing for this long is taken for dead. If it was only slow, it notices that and fails. */
export const DEAD_AFTER_MS = 3000;

export type Store = Pick<ObjectStore, 'contentsOf' | 'putEmpty' | 'remove'>;

/** The finished parts of a save, which no reader can see yet. */
export interface StagedParts {
  readonly receipts: readonly Receipt[];
  readonly extension: string;
  place(receipt: Receipt, path: string): Promise<void>;
  /** Makes sure that no part appears from now on. */
  withdraw?(): Promise<void>;
}

/**
 * A commit that takes many steps. A marker stands in the folder meanwhile, and keeps readers and other saves away. Old
 * files go only when all the new ones are there, so until then the commit can be undone, and from then on it can be
 * finished, by this save or by the next.
 */
export class InPlaceCommit {
  readonly #store: Store;
  readonly #ports: Ports;
  readonly #run: ActionRun;
  readonly #destination: Destination;
  readonly #marker: Marker;
  /** The ids of saves that are taken for dead, whose markers keep nobody away. */
  #dead = new Set<string>();

  constructor(store: Store, ports: Ports, run: ActionRun, destination: Destination) {
    this.#store = store;
    this.#ports = ports;
    this.#run = run;
    this.#destination = destination;
    const isPlain = destination.mode === 'error' && destination.partitionBy.length === 0;
    this.#marker = { id: ports.chance.id(), phase: isPlain ? 'unknown' : 'adding' };
  }

  pathOf({ partition, folder }: Pick<Receipt, 'partition' | 'folder'>, extension: string): string {
    const { id, phase } = this.#marker;
    return this.#at(folder + partFileName(partition, phase === 'unknown' ? extension : `-${id}${extension}`));
  }

  /** Before any record is computed: mends what dead saves have left, and refuses a folder that will not do. */
  async prepare(): Promise<void> {
    const { path, mode } = this.#destination;
    let names = await this.#list();
    const markers = markersAmong(names);
    const unknown = markers.filter(({ phase }) => phase === 'unknown').map(({ id }) => id);
    // No mending empties a folder that has a marker of unknown parts, so a save that needs it empty is refused at once.
    if (markers.length > (mode === 'error' ? unknown.length : 0)) {
      await this.#run.unlessCancelled(this.#sleep(DEAD_AFTER_MS));
      const isStill = (await this.#list()).join() === names.join();
      if (isStill) {
        this.#dead = new Set(markers.map(({ id }) => id));
        await this.#mend();
        // A save that was only slow may still put a marker anew, which then counts.
        this.#dead = new Set(unknown);
      }
      names = await this.#list();
    }
    if (mode === 'error' && names.length > 0) refuseExisting(path);
    if (mode === 'append' || mode === 'overwritePartitions') this.#checkAddable(names);
    // Without the right to remove it, the marker would stay for good.
    await this.#removeMarker(this.#marker);
  }

  async commit(staged: StagedParts): Promise<void> {
    const { path, mode } = this.#destination;
    const added: string[] = [];
    let placedCount = 0;
    let old: string[];
    let hadSuccess = false;
    try {
      old = await this.#enter(this.#marker);
      if (mode === 'error' && old.length > 0) refuseExisting(path);
      hadSuccess = old.includes(SUCCESS_MARKER);
      if (hadSuccess) await this.#store.remove(this.#at(SUCCESS_MARKER));
      await inParallel(staged.receipts, async (receipt) => {
        this.#run.check();
        const part = this.pathOf(receipt, staged.extension);
        added.push(part.slice(path.length + 1));
        await staged.place(receipt, part);
        placedCount++;
      });
      await this.#confirm(added.length);
      this.#run.check();
    } catch (error) {
      await this.#undo(added, hadSuccess, async () => {
        // A request that got no answer could still take effect, after its part had been removed.
        if (placedCount < added.length) await staged.withdraw?.();
      });
      throw error;
    }
    if (mode === 'overwrite') return this.#replace(added, 'all', old);
    if (mode === 'overwritePartitions') return this.#replace(added, 'folders', old);
    await this.#keep(added, hadSuccess);
    if (this.#marker.phase !== 'unknown' && added.length > 0) await this.#checkKept(added, old);
  }

  #checkAddable(names: readonly string[]): void {
    const { path } = this.#destination;
    const unmended = markersAmong(names).find(({ id }) => this.#dead.has(id));
    if (unmended) {
      const reason = `${markerName(unmended)} was left there by a save whose parts cannot be told from the others`;
      throw new Error(`Cannot add to ${path}: ${reason}. Remove them and it, or save with 'overwrite'.`);
    }
    checkAddable(this.#destination, names);
  }

  /** Finishes each dead commit that had all its parts in place and had begun to replace, and undoes the others. */
  async #mend(): Promise<void> {
    const mending: Marker = { id: this.#marker.id, phase: 'mending' };
    try {
      const names = await this.#enter(mending);
      const markers = markersAmong(names).filter(({ phase }) => phase !== 'unknown');
      if (markers.length === 0) return;
      const unwanted = new Set<string>();
      for (const id of new Set(markers.map((marker) => marker.id))) {
        const parts = partsOf(id, names);
        const decision = markers.find((marker) => marker.id === id && marker.phase === 'replacing');
        const isDecided = decision?.phase === 'replacing' && decision.partCount === parts.length;
        for (const name of isDecided ? outdatedBy(parts, decision.scope, names) : parts) unwanted.add(name);
      }
      await this.#removeAll(unwanted);
      const isData = (name: string): boolean => !unwanted.has(name) && !name.endsWith('/') && !isHidden(name);
      const isWhole = markers.length === markersAmong(names).length && names.some(isData);
      await (isWhole ? this.#putSuccess() : this.#store.remove(this.#at(SUCCESS_MARKER)));
      // A marker of replacing goes last. Without it, the new parts would be removed after the old ones.
      const isReplacing = ({ phase }: Marker): number => Number(phase === 'replacing');
      for (const marker of markers.sort((a, b) => isReplacing(a) - isReplacing(b))) await this.#removeMarker(marker);
    } finally {
      await this.#removeMarker(mending).catch((cause: unknown) => {
        const state = `${this.#at(markerName(mending))} may remain`;
        throw new Error(`${state}. Save again, which mends that. ${messageOf(cause)}`, { cause });
      });
    }
  }

  /** Puts a marker, and gives the folder's other files. Of two saves at once, at least one sees the other's marker. */
  async #enter(marker: Marker): Promise<string[]> {
    for (let turn = 0; turn < MAX_TURNS; turn++) {
      this.#run.check();
      await this.#putMarker(marker);
      const names = await this.#list();
      // A save that took the marker for a dead one may have removed it already.
      const others = names.filter((name) => name !== markerName(marker));
      if (others.length < names.length && !this.#hasRival(names)) return others;
      await this.#removeMarker(marker);
      await this.#run.unlessCancelled(this.#pause(turn));
    }
    return this.#refuseRival();
  }

  /**
   * Checks that the marker still stands alone, with all its parts. A later save steps back, or else takes this one for
   * dead and removes the parts and then the marker, and may fail between those.
   */
  async #confirm(partCount: number): Promise<void> {
    const { id, phase } = this.#marker;
    for (let turn = 0; turn < MAX_TURNS; turn++) {
      const names = await this.#list();
      if (!names.includes(markerName(this.#marker))) break;
      if (phase !== 'unknown' && partsOf(id, names).length < partCount) break;
      if (!this.#hasRival(names)) return;
      await this.#run.unlessCancelled(this.#pause(turn));
    }
    this.#refuseRival();
  }

  /**
   * The folder's files once nobody is mending. A mender puts its marker and then looks for this save's decision,
   * while this save records its decision and then looks for that marker, so at least one of them sees the other.
   */
  async #listAfterMending(): Promise<string[]> {
    for (let turn = 0; turn < MAX_TURNS; turn++) {
      const names = await this.#list();
      if (!markersAmong(names).some(({ phase }) => phase === 'mending')) return names;
      await this.#pause(turn);
    }
    return this.#refuseRival();
  }

  /** Ends a commit that removes nothing. It takes effect at its last step, so that one which fails can be run again. */
  async #keep(added: readonly string[], hadSuccess: boolean): Promise<void> {
    const undo = async (error: unknown): Promise<never> => {
      await this.#undo(added, hadSuccess, async () => {
        if (!hadSuccess) await this.#store.remove(this.#at(SUCCESS_MARKER));
      });
      throw error;
    };
    await this.#putSuccess().catch(undo);
    // A request that got no answer may have removed the marker, and then readers and other saves may have come in.
    await this.#removeMarker(this.#marker).catch(async (error: unknown) => (await this.#hasMarker()) && undo(error));
  }

  /** A commit that stood still in its last steps may have been taken for dead, and undone wholly or in part. */
  async #checkKept(added: readonly string[], old: readonly string[]): Promise<void> {
    const { path } = this.#destination;
    const parts = `parts with '${this.#marker.id}' in their names`;
    let doubt: unknown;
    const names = await this.#listAfterMending().catch((error: unknown) => {
      doubt = error;
      return this.#list().catch(() => added);
    });
    const left = partsOf(this.#marker.id, names);
    if (left.length > 0 && !wasUndoneInPart(added, old, names)) {
      if (doubt === undefined) return;
      // The parts are very likely to stay, and an error would make the caller add them again.
      const advice = `If another save started meanwhile, see that it has ${added.length} ${parts}`;
      return this.#ports.warn(`The save to ${path} is done, but could not be checked. ${advice}. ${messageOf(doubt)}`);
    }
    await this.#removeAll(left).catch((cause: unknown) => {
      const state = `Another save has undone some of this one, and ${parts} may remain in ${path}`;
      throw new Error(`${state}. Remove them, and save again. ${messageOf(cause)}`, { cause });
    });
    this.#refuseRival();
  }

  /** For a commit that has done all but remove its marker. */
  async #hasMarker(): Promise<boolean> {
    const name = markerName(this.#marker);
    try {
      return (await this.#list()).includes(name);
    } catch (cause) {
      const state = `All the new parts are in ${this.#destination.path}, but ${this.#at(name)} may remain`;
      throw new Error(`${state}. Save again only if it does. ${messageOf(cause)}`, { cause });
    }
  }

  async #replace(added: readonly string[], scope: Scope, old: readonly string[]): Promise<void> {
    const { path } = this.#destination;
    const { id } = this.#marker;
    const replacing = { id, phase: 'replacing', scope, partCount: added.length } as const;
    let fate: Fate;
    try {
      await this.#putMarker(replacing);
      fate = fateOf(this.#marker, replacing, await this.#listAfterMending());
      // A listing is no snapshot, so its markers may be from before the parts went. Those of the next are not.
      if (fate !== 'intact') fate = fateOf(this.#marker, replacing, await this.#listAfterMending());
      if (fate === 'halfUndone') {
        await this.#removeAll(added);
        if (old.includes(SUCCESS_MARKER)) await this.#putSuccess();
      } else if (fate === 'intact') {
        await this.#removeAll(outdatedBy(added, scope, old));
        await this.#putSuccess();
        for (const marker of markersAmong(old)) await this.#removeMarker(marker);
      }
      for (const marker of [this.#marker, replacing]) await this.#removeMarker(marker);
    } catch (cause) {
      const state = `All the new parts are in ${path}, but old files and ${this.#at(markerName(this.#marker))} may remain beside them`;
      throw new Error(`${state}. Save again, which mends that. ${messageOf(cause)}`, { cause });
    }
    if (fate === 'undone' || fate === 'halfUndone') this.#refuseRival();
    if (fate === 'unknown')
      throw new Error(
        `Another save is changing ${path}, and has removed the parts of this one, which may have replaced old files.`,
      );
  }

  /** The marker stays unless every step succeeds, beginning with `firstStep`. */
  async #undo(added: readonly string[], hadSuccess: boolean, firstStep: () => Promise<void>): Promise<void> {
    try {
      await firstStep();
      await this.#removeAll(added);
      if (hadSuccess) await this.#putSuccess();
      await this.#removeMarker(this.#marker);
    } catch (error) {
      const state = `The old output is whole, but ${this.#at(markerName(this.#marker))} and new parts may remain beside it`;
      this.#ports.warn(`${state}. Remove them, or save again. ${messageOf(error)}`);
    }
  }

  /** The paths from the folder of all that is in it. */
  async #list(): Promise<string[]> {
    const { path } = this.#destination;
    return (await this.#store.contentsOf(path)).map((file) => file.slice(path.length + 1));
  }

  readonly #at = (name: string): string => `${this.#destination.path}/${name}`;
  readonly #putSuccess = (): Promise<void> => this.#store.putEmpty(this.#at(SUCCESS_MARKER));
  readonly #putMarker = (marker: Marker): Promise<void> => this.#store.putEmpty(this.#at(markerName(marker)));
  readonly #removeMarker = (marker: Marker): Promise<void> => this.#store.remove(this.#at(markerName(marker)));

  #removeAll(names: Iterable<string>): Promise<void> {
    return inParallel(names, (name) => this.#store.remove(this.#at(name)));
  }

  #sleep(delayMs: number): Promise<void> {
    return new Promise((resolve) => this.#ports.clock.after(delayMs, resolve));
  }

  #pause(turn: number): Promise<void> {
    return this.#sleep(this.#ports.chance.random() * FIRST_PAUSE_MS * 2 ** turn);
  }

  #hasRival(names: readonly string[]): boolean {
    return markersAmong(names).some(({ id }) => id !== this.#marker.id && !this.#dead.has(id));
  }

  #refuseRival(): never {
    throw new Error(`Another save is changing ${this.#destination.path}. Wait for it, or choose another path.`);
  }
}
