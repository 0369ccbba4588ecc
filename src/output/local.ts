import { basename, dirname, join, resolve } from 'node:path';
import { crc32 } from 'node:zlib';
import type { Disk, Ports } from '../ports/index.ts';
import { isWithin } from '../ports/paths.ts';
import { SUCCESS_MARKER } from '../ports/store.ts';
import { explainingDisk, messageOf } from '../protocol/errors.ts';
import { partFileName, type Receipt } from '../protocol/plan.ts';
import type { ActionRun } from '../scheduler/jobs/action-run.ts';
import { type PrepareOutput, refuseExisting } from './contract.ts';
import { makeFolders, storeOnDisk } from './disk-folder.ts';
import { InPlaceCommit } from './in-place.ts';
import { markersAmong } from './markers.ts';
import { DEAD_AFTER_MS } from './mending.ts';

/** With the rest of a hidden name, this many UTF-16 units fit the usual limit of 255 bytes. */
const MAX_STEM_LENGTH = 64;
/** No common file system takes a longer name. */
const MAX_NAME_LENGTH = 255;
const OLD = '.old';

/** What the names of the hidden folders beside an output start with. An id follows. */
function hiddenPrefix(path: string): string {
  const name = basename(path);
  if (name.length <= MAX_STEM_LENGTH) return `.${name}.stagelet-`;
  // Going through bytes turns half of a surrogate pair into U+FFFD, which is how the disk would list it.
  return `.${Buffer.from(name.slice(0, MAX_STEM_LENGTH))}-${crc32(name).toString(16)}.stagelet-`;
}

/** The old outputs of saves that died together with the process that clears up after a driver, as in a power cut. */
async function strandedOutputs(disk: Disk, path: string): Promise<string[]> {
  const [parent, prefix] = [dirname(path), hiddenPrefix(path)];
  const isOld = (name: string): boolean =>
    name.startsWith(prefix) && name.endsWith(OLD) && !name.slice(prefix.length, -OLD.length).includes('.');
  // A parent that is not there yet, or that may not be listed, is no obstacle to saving.
  const names = await disk.namesIn(parent).catch(() => []);
  return names.filter(isOld).map((name) => join(parent, name));
}

/** Replacing a folder removes all that is in it, which must never be the program and its surroundings. */
async function checkReplaceable(disk: Disk, path: string): Promise<void> {
  const [output, working] = [await disk.realPath(path), await disk.realPath(resolve())];
  if (!isWithin(working, output)) return;
  throw new Error(`${path} is the working folder or holds it, so it is never replaced. Name a new folder inside it.`);
}

/** Adding to an output follows a link to it, so that the parts are staged on the same file system. */
async function addableFolder(disk: Disk, path: string): Promise<string> {
  if (!(await disk.exists(path))) return path;
  await disk.namesIn(path).catch((cause: NodeJS.ErrnoException) => {
    if (cause.code !== 'ENOTDIR') throw cause;
    throw new Error(`Cannot add to ${path}: it is a file, not a folder. Choose another path.`, { cause });
  });
  return disk.realPath(path);
}

/** Waits while a commit is changing a folder, since it would go on to remove files from one that took its place. */
async function awaitCommitsIn({ disk, clock }: Ports, run: ActionRun, path: string): Promise<void> {
  let before: string | undefined;
  while (markersAmong(await disk.namesIn(path).catch(() => [])).length > 0) {
    const contents = (await storeOnDisk(disk).contentsOf(path)).join();
    if (contents === before) return;
    before = contents;
    await run.unlessCancelled(new Promise<void>((resolve) => clock.after(DEAD_AFTER_MS, resolve)));
  }
}

/**
 * Attempts write in a hidden folder beside the output, from which the driver takes the winners' files. For a new output
 * they gather there and take its place by one rename, so that it is always whole: absent, old or new. To add to an
 * output, they are moved in one by one.
 */
export const prepareLocalOutput: PrepareOutput = async (scheduler, run, destination) => {
  const { ports, backend } = scheduler;
  const { disk, chance } = ports;
  const { mode } = destination;
  const overwrite = mode === 'overwrite';
  const isAdding = !overwrite && mode !== 'error';
  const path = isAdding ? await addableFolder(disk, destination.path) : destination.path;
  if (basename(path).length > MAX_NAME_LENGTH)
    throw new Error(`Cannot write ${path}: a name is at most ${MAX_NAME_LENGTH} characters. Choose a shorter one.`);
  if (await disk.exists(path)) {
    await checkReplaceable(disk, path);
    if (mode === 'error') refuseExisting(path);
  }
  const stranded = mode === 'error' ? [] : await strandedOutputs(disk, path);
  const writing = <T>(write: () => Promise<T>): Promise<T> => explainingDisk(path, 'write to another folder', write);
  // The old output may hold a read-only folder, and a network file system keeps one in which a lost executor has a file
  // open. Neither must fail a save that has taken effect.
  const clearAway = (folder: string): Promise<void> =>
    disk.remove(folder).catch((error: unknown) => ports.warn(`Cannot remove ${folder}: ${messageOf(error)}`));

  // What is added must join the old output, even if an overwrite died while that was set aside.
  if (isAdding && stranded.length === 1) await writing(() => disk.publish(stranded[0]!, path));
  const inPlace = isAdding ? new InPlaceCommit(storeOnDisk(disk), ports, run, { ...destination, path }) : undefined;
  if (inPlace) await scheduler.holding(() => writing(() => inPlace.prepare()));

  async function publish(parts: string): Promise<void> {
    if (!(await writing(() => disk.publish(parts, path)))) refuseExisting(path);
  }

  /** Between the two renames the old output is the only one, so a driver that ends then has it put back. */
  async function replace(parts: string, old: string): Promise<void> {
    const forget = backend.removeOnExit(old, path);
    try {
      await writing(async () => {
        await disk.publish(path, old);
        // Another save may make the folder anew just now. It may only be adding, so it must not displace the old output.
        for (let turn = 0; !(await disk.publish(parts, path)); turn++)
          await disk.publish(path, `${parts}-rival-${turn}`);
      });
    } catch (error) {
      // If putting it back fails too, it stays watched, and that is tried again when the driver ends.
      const isDisplaced = (await disk.exists(old)) && !(await disk.publish(old, path));
      if (isDisplaced) await clearAway(old);
      forget();
      throw error;
    }
    await clearAway(old);
    forget();
  }

  return async (extension, stageParts) => {
    const staging = join(dirname(path), hiddenPrefix(path) + chance.id());
    const [parts, folder] = [join(staging, 'parts'), join(staging, 'attempts')];
    const forget = backend.removeOnExit(staging);
    try {
      await writing(() => disk.makeFolder(parts).then(() => disk.makeFolder(folder)));
      const receipts = await stageParts({ kind: 'file', path, folder });
      const place = async ({ id, partition }: Receipt, target: string): Promise<void> => {
        const isPlaced = await disk.publish(join(folder, id), target).catch((cause: unknown) => {
          if ((cause as NodeJS.ErrnoException).code !== 'ENOENT') throw cause;
          const what = `something removed the finished file of partition ${partition} from ${staging}`;
          throw new Error(`Cannot write ${path}: ${what}. Leave that folder alone, and run the job again.`);
        });
        if (!isPlaced) refuseExisting(target);
      };
      const folders = receipts.map((receipt) => receipt.folder);
      await writing(() => makeFolders(disk, inPlace ? path : parts, folders, path));
      if (inPlace) return await scheduler.holding(() => writing(() => inPlace.commit({ receipts, extension, place })));

      await writing(async () => {
        for (const receipt of receipts)
          await place(receipt, join(parts, receipt.folder, partFileName(receipt.partition, extension)));
        (await disk.create(join(parts, SUCCESS_MARKER))).close();
      });
      if (overwrite) await scheduler.holding(() => awaitCommitsIn(ports, run, path));
      run.check();
      await (overwrite && (await disk.exists(path)) ? replace(parts, staging + OLD) : publish(parts));
      for (const old of stranded) await clearAway(old);
    } finally {
      if (await disk.exists(staging)) await clearAway(staging);
      forget();
    }
  };
};
