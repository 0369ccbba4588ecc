import type { ObjectStore, Ports } from '../ports/index.ts';
import { COMMIT_MARKER, SUCCESS_MARKER } from '../ports/store.ts';
import { messageOf } from '../protocol/errors.ts';
import { partFileName } from '../protocol/plan.ts';
import type { Receipt } from '../protocol/plan.ts';
import type { ActionRun } from '../scheduler/jobs/action-run.ts';
import { refuseExisting } from './contract.ts';
import type { Destination, PrepareOutput, StageParts } from './contract.ts';
import { inParallel, Uploads } from './uploads.ts';

/** A save that meets another's commit pauses for a random time, up to twice as long each turn. */
const FIRST_PAUSE_MS = 100;
const MAX_TURNS = 10;

function checkPath({ path, overwrite }: Destination): void {
  const names = path.split('/').slice(3);
  // Some stores resolve these and others keep them, so they could name a folder that was not meant.
  if (names.some((name) => ['', '.', '..'].includes(name)))
    throw new Error(`Cannot write ${path}: it has //, . or .. in it. Spell the folder out.`);
  if (overwrite && names.length === 0)
    throw new Error(`${path} is a whole bucket, so it is never replaced. Name a folder inside it.`);
}

/**
 * One save to S3, which cannot rename. Attempts fill uploads, and the driver completes those of the winners. Since that
 * takes many requests, a marker stands in the folder meanwhile, and keeps readers and other saves away. The old objects
 * go only when all the new ones are there, so until then the commit can be undone.
 */
class S3Output {
  readonly #store: ObjectStore;
  readonly #ports: Ports;
  readonly #run: ActionRun;
  readonly #destination: Destination;
  readonly #id: string;
  readonly #marker: string;
  readonly #success: string;
  readonly #uploads: Uploads;
  /** Markers that were there before the job began. They are taken for those of saves that were cut short. */
  #staleMarkers: string[] = [];

  constructor(store: ObjectStore, ports: Ports, run: ActionRun, destination: Destination) {
    this.#store = store;
    this.#ports = ports;
    this.#run = run;
    this.#destination = destination;
    this.#id = ports.chance.id();
    this.#marker = `${destination.path}/${COMMIT_MARKER}${this.#id}`;
    this.#success = `${destination.path}/${SUCCESS_MARKER}`;
    this.#uploads = new Uploads(store);
  }

  async check(): Promise<void> {
    const { path, overwrite } = this.#destination;
    const contents = await this.#store.contentsOf(path);
    if (contents.length > 0 && !overwrite) refuseExisting(path);
    await this.#refuseObjectsOnTheWay();
    this.#staleMarkers = contents.filter((object) => this.#isRival(object));
    // Without the right to remove it, the marker would stay for good.
    await this.#store.remove(this.#marker);
  }

  /** A store that keeps real folders drops an object to make a folder of its name, and no undoing brings it back. */
  async #refuseObjectsOnTheWay(): Promise<void> {
    const { path } = this.#destination;
    const names = path.split('/');
    for (let length = 4; length <= names.length; length++) {
      const folder = names.slice(0, length).join('/');
      if (await this.#store.hasData(folder))
        throw new Error(
          `Cannot write ${path}: ${folder} is an object, not a folder. Remove it, or choose another path.`,
        );
    }
  }

  async write(extension: string, stageParts: StageParts): Promise<void> {
    const { path, overwrite } = this.#destination;
    // New parts must not take the places of old ones while the commit can still fail.
    const ending = overwrite ? `-${this.#id}${extension}` : extension;
    const pathOf = (partition: number): string => `${path}/${partFileName(partition, ending)}`;
    try {
      const receipts = await stageParts({ kind: 'upload', path }, (partition) =>
        this.#uploads.begin(pathOf(partition)),
      );
      await this.#commit(receipts, pathOf);
    } finally {
      await this.#uploads.abortTheRest().catch((error: unknown) => {
        this.#ports.warn(`Unfinished uploads remain under ${path}, where they take up space. ${messageOf(error)}`);
      });
    }
  }

  async #commit(receipts: readonly Receipt[], pathOf: (partition: number) => string): Promise<void> {
    const store = this.#store;
    const { path, overwrite } = this.#destination;
    const added: string[] = [];
    let old: string[];
    let hadSuccess = false;
    try {
      old = await this.#enter();
      if (old.length > 0 && !overwrite) refuseExisting(path);
      hadSuccess = old.includes(this.#success);
      if (hadSuccess) await store.remove(this.#success);
      await inParallel(receipts.entries(), async ([partition, receipt]) => {
        this.#run.check();
        added.push(pathOf(partition));
        await this.#uploads.complete(receipt);
      });
      await this.#confirm();
      this.#run.check();
    } catch (error) {
      await this.#undo(added, hadSuccess).catch((failure: unknown) => {
        const state = `The old output is whole, but ${this.#marker} and new parts may remain beside it`;
        this.#ports.warn(`${state}. Remove them, or save again with 'overwrite'. ${messageOf(failure)}`);
      });
      throw error;
    }
    await this.#finish(old);
  }

  /** Puts the marker, and gives the folder's other objects. Of two saves at once, at least one sees the other's marker. */
  async #enter(): Promise<string[]> {
    for (let turn = 0; turn < MAX_TURNS; turn++) {
      this.#run.check();
      await this.#store.putEmpty(this.#marker);
      const contents = await this.#store.contentsOf(this.#destination.path);
      if (!contents.some((object) => this.#isRival(object)))
        return contents.filter((object) => object !== this.#marker);
      await this.#store.remove(this.#marker);
      await this.#pause(turn);
    }
    return this.#refuseRival();
  }

  /** Checks that the marker still stands alone. A later save steps back, or else removes a marker that it thinks stale. */
  async #confirm(): Promise<void> {
    for (let turn = 0; turn < MAX_TURNS; turn++) {
      const contents = await this.#store.contentsOf(this.#destination.path);
      if (!contents.includes(this.#marker)) break;
      if (!contents.some((object) => this.#isRival(object))) return;
      await this.#pause(turn);
    }
    this.#refuseRival();
  }

  #pause(turn: number): Promise<void> {
    const { clock, chance } = this.#ports;
    const pauseMs = chance.random() * FIRST_PAUSE_MS * 2 ** turn;
    return this.#run.unlessCancelled(new Promise((resolve) => clock.after(pauseMs, resolve)));
  }

  async #undo(added: readonly string[], hadSuccess: boolean): Promise<void> {
    // A completion that got no answer could still take effect, after its part had been removed.
    await this.#uploads.abortTheRest().catch(() => {});
    await inParallel(added, (object) => this.#store.remove(object));
    if (hadSuccess) await this.#store.putEmpty(this.#success);
    await this.#store.remove(this.#marker);
  }

  async #finish(old: readonly string[]): Promise<void> {
    const { path } = this.#destination;
    // On stores that keep real folders, removing the object that stands for this one could take the new parts with it.
    const outdated = old.filter((object) => object !== this.#success && object !== `${path}/`);
    try {
      await inParallel(outdated, (object) => this.#store.remove(object));
      await this.#store.putEmpty(this.#success);
      await this.#store.remove(this.#marker);
    } catch (cause) {
      const state = `All the new parts are in ${path}, but old objects and ${this.#marker} may remain beside them`;
      throw new Error(`${state}. Remove those, or save again with 'overwrite'. ${messageOf(cause)}`, { cause });
    }
  }

  #isRival(object: string): boolean {
    const isMarker = object.startsWith(`${this.#destination.path}/${COMMIT_MARKER}`);
    return isMarker && object !== this.#marker && !this.#staleMarkers.includes(object);
  }

  #refuseRival(): never {
    throw new Error(`Another save is changing ${this.#destination.path}. Wait for it, or choose another path.`);
  }
}

export const prepareS3Output: PrepareOutput = async (scheduler, run, destination) => {
  checkPath(destination);
  const output = new S3Output(await scheduler.ports.storeFor(destination.path), scheduler.ports, run, destination);
  await run.unlessCancelled(output.check());
  return (extension, stageParts) => scheduler.holding(() => output.write(extension, stageParts));
};
