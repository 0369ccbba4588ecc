import type { Ports } from '../ports/index.ts';
import { COMMIT_MARKER, SUCCESS_MARKER } from '../ports/store.ts';
import { messageOf } from '../protocol/errors.ts';
import { partFileName, type Receipt } from '../protocol/plan.ts';
import type { ActionRun } from '../scheduler/jobs/action-run.ts';
import { checkAddable } from './addable.ts';
import { type Destination, refuseExisting } from './contract.ts';
import { MarkedFolder, type Store } from './marked-folder.ts';
import {
  type Fate,
  fateOf,
  type Marker,
  markerName,
  markersAmong,
  outdatedBy,
  partsOf,
  type Scope,
} from './markers.ts';
import { mendIfDead } from './mending.ts';
import { inParallel } from './uploads.ts';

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
 * finished, by this save or by the next, in `mending.ts`.
 */
export class InPlaceCommit {
  readonly #folder: MarkedFolder;
  readonly #ports: Ports;
  readonly #run: ActionRun;
  readonly #destination: Destination;
  readonly #marker: Marker;
  /** The ids of dead saves that could not be mended. Their markers do not keep this save away. */
  #dead = new Set<string>();
  /** The files that the commit found in the folder. */
  #old: readonly string[] = [];
  /** The parts that it has placed, or has tried to. */
  readonly #added: string[] = [];

  constructor(store: Store, ports: Ports, run: ActionRun, destination: Destination) {
    this.#folder = new MarkedFolder(store, ports, run, destination.path);
    this.#ports = ports;
    this.#run = run;
    this.#destination = destination;
    const isPlain = destination.mode === 'error' && destination.partitionBy.length === 0;
    this.#marker = { id: ports.chance.id(), phase: isPlain ? 'unknown' : 'adding' };
  }

  pathOf({ partition, folder }: Pick<Receipt, 'partition' | 'folder'>, extension: string): string {
    const { id, phase } = this.#marker;
    return this.#folder.at(folder + partFileName(partition, phase === 'unknown' ? extension : `-${id}${extension}`));
  }

  /** Before any record is computed: mends what dead saves have left, and refuses a folder that will not do. */
  async prepare(): Promise<void> {
    const { path, mode } = this.#destination;
    let names = await this.#folder.list();
    // No mending empties a folder that has a marker of unknown parts, so a save that needs it empty is refused at once.
    if (markersAmong(names).some(({ phase }) => phase !== 'unknown' || mode !== 'error')) {
      this.#dead = await mendIfDead(this.#folder, this.#marker.id, names);
      names = await this.#folder.list();
    }
    if (mode === 'error' && names.length > 0) refuseExisting(path);
    if (mode === 'append' || mode === 'overwritePartitions') this.#checkAddable(names);
    // Without the right to remove it, the marker would stay for good.
    await this.#folder.removeMarker(this.#marker);
  }

  async commit(staged: StagedParts): Promise<void> {
    const { mode } = this.#destination;
    await this.#add(staged);
    if (mode === 'overwrite') return this.#replace('all');
    if (mode === 'overwritePartitions') return this.#replace('folders');
    await this.#keep();
    if (this.#marker.phase !== 'unknown' && this.#added.length > 0) await this.#checkKept();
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

  /** Puts the marker, and the new parts beside the old files. A failure undoes that. */
  async #add(staged: StagedParts): Promise<void> {
    const { path, mode } = this.#destination;
    let placedCount = 0;
    try {
      const found = await this.#folder.enter(this.#marker, this.#dead);
      if (mode === 'error' && found.length > 0) refuseExisting(path);
      this.#old = found;
      if (this.#hadSuccess) await this.#folder.removeSuccess();
      await inParallel(staged.receipts, async (receipt) => {
        this.#run.check();
        const part = this.pathOf(receipt, staged.extension);
        this.#added.push(part.slice(path.length + 1));
        await staged.place(receipt, part);
        placedCount++;
      });
      await this.#folder.confirm(this.#marker, this.#dead, (names) => this.#fateIn(names) === 'intact');
      this.#run.check();
    } catch (error) {
      await this.#undo(async () => {
        // A request that got no answer could still take effect, after its part had been removed.
        if (placedCount < this.#added.length) await staged.withdraw?.();
      });
      throw error;
    }
  }

  /** Ends a commit that removes nothing. It takes effect at its last step, so that one which fails can be run again. */
  async #keep(): Promise<void> {
    const undo = async (error: unknown): Promise<never> => {
      await this.#undo(async () => {
        if (!this.#hadSuccess) await this.#folder.removeSuccess();
      });
      throw error;
    };
    await this.#folder.putSuccess().catch(undo);
    await this.#folder.removeMarker(this.#marker).catch(async (error: unknown) => {
      // A request that got no answer may have removed the marker, and then readers and other saves may have come in.
      if (await this.#hasMarker()) await undo(error);
    });
  }

  /** For a commit that has done all but remove its marker. */
  async #hasMarker(): Promise<boolean> {
    const name = markerName(this.#marker);
    try {
      return (await this.#folder.list()).includes(name);
    } catch (cause) {
      const state = this.#stateOf('unknown', this.#folder.at(name));
      const test = `It has if that marker is gone, and the output has its ${this.#added.length} ${this.#ownParts}`;
      throw new Error(`${state}. ${test}. If not, remove both, and save again. ${messageOf(cause)}`, { cause });
    }
  }

  /** A commit that stood still in its last steps may have been taken for dead, and undone wholly or in part. */
  async #checkKept(): Promise<void> {
    const { path } = this.#destination;
    let doubt: unknown;
    const names = await this.#folder.listAfterMending().catch((error: unknown) => {
      doubt = error;
      return this.#folder.list().catch(() => this.#added);
    });
    const fate = this.#fateIn(names);
    if (fate === 'intact' || fate === 'finished') {
      if (doubt === undefined) return;
      // The parts are very likely to stay, and an error would make the caller add them again.
      const advice = `If another save started meanwhile, see that it has ${this.#added.length} ${this.#ownParts}`;
      return this.#ports.warn(`The save to ${path} is done, but could not be checked. ${advice}. ${messageOf(doubt)}`);
    }
    await this.#folder.removeAll(partsOf(this.#marker.id, names)).catch((cause: unknown) => {
      const state = `Another save has removed some of this one, and ${this.#ownParts} may remain in ${path}`;
      throw new Error(`${state}. Remove them, and save again. ${messageOf(cause)}`, { cause });
    });
    this.#folder.refuseRival();
  }

  /** Ends a commit that removes old files. It first records that decision in a marker, by which a mender can finish it. */
  async #replace(scope: Scope): Promise<void> {
    const { path } = this.#destination;
    const { id } = this.#marker;
    const folder = this.#folder;
    const replacing: Marker = { id, phase: 'replacing', scope, partCount: this.#added.length };
    const look = async (): Promise<Fate> => this.#fateIn(await folder.listAfterMending(), replacing);
    let fate: Fate = 'unknown';
    try {
      await folder.putMarker(replacing);
      // A listing is no snapshot, so its markers may be from before the parts went. Those of the next are not.
      fate = (await look()) === 'intact' ? 'intact' : await look();
      if (fate === 'halfUndone') await this.#restoreOld();
      if (fate === 'intact') {
        await folder.removeAll(outdatedBy(this.#added, scope, this.#old));
        await folder.putSuccess();
        for (const marker of markersAmong(this.#old)) await folder.removeMarker(marker);
      }
      for (const marker of [this.#marker, replacing]) await folder.removeMarker(marker);
    } catch (cause) {
      const state = this.#stateOf(fate, folder.at(`${COMMIT_MARKER}${id}.*`));
      throw new Error(`${state}. Save again, which mends that. ${messageOf(cause)}`, { cause });
    }
    if (fate === 'undone' || fate === 'halfUndone') folder.refuseRival();
    if (fate === 'unknown')
      throw new Error(
        `Another save is changing ${path}, and has removed the parts of this one, which may have replaced old files.`,
      );
  }

  /** The marker stays unless every step succeeds, beginning with `firstStep`. */
  async #undo(firstStep: () => Promise<void>): Promise<void> {
    try {
      await firstStep();
      await this.#restoreOld();
      await this.#folder.removeMarker(this.#marker);
    } catch (error) {
      const state = this.#stateOf('halfUndone', this.#folder.at(markerName(this.#marker)));
      this.#ports.warn(`${state}. Remove them, or save again. ${messageOf(error)}`);
    }
  }

  async #restoreOld(): Promise<void> {
    await this.#folder.removeAll(this.#added);
    if (this.#hadSuccess) await this.#folder.putSuccess();
  }

  #fateIn(names: readonly string[], replacing?: Marker): Fate {
    return fateOf({ first: this.#marker, replacing, added: this.#added, old: this.#old }, names);
  }

  /** All that is known of a commit that a failure has cut short, for a message. */
  #stateOf(fate: Fate, markers: string): string {
    const { path } = this.#destination;
    return {
      intact: `All the new parts are in ${path}, but old files and ${markers} may remain beside them`,
      finished: `The save to ${path} has taken effect, but ${markers} may remain`,
      undone: `The save to ${path} has not taken effect, and ${markers} may remain`,
      halfUndone: `The save to ${path} has not taken effect, but ${markers} and new parts may remain`,
      unknown: `The save to ${path} may or may not have taken effect, and ${markers} may remain`,
    }[fate];
  }

  get #hadSuccess(): boolean {
    return this.#old.includes(SUCCESS_MARKER);
  }

  /** How a user can tell this save's parts, for a message. */
  get #ownParts(): string {
    const { id, phase } = this.#marker;
    return phase === 'unknown' ? 'parts' : `parts with '${id}' in their names`;
  }
}
