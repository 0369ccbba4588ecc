import { basename, dirname, join, resolve } from 'node:path';
import type { Disk } from '../../ports/index.ts';
import { isWithin } from '../../ports/paths.ts';
import { SUCCESS_MARKER } from '../../ports/store.ts';
import { explainingDisk, messageOf } from '../../protocol/errors.ts';
import { partFileName } from '../../protocol/plan.ts';
import { refuseExisting } from './contract.ts';
import type { PrepareOutput } from './contract.ts';

/** Replacing a folder removes all that is in it, which must never be the program and its surroundings. */
async function checkReplaceable(disk: Disk, path: string): Promise<void> {
  const [output, working] = [await disk.realPath(path), await disk.realPath(resolve())];
  if (!isWithin(working, output)) return;
  throw new Error(`${path} is the working folder or holds it, so it is never replaced. Name a new folder inside it.`);
}

/**
 * The files gather in a hidden folder beside the output and take its place by one rename, so that the output is always
 * whole: absent, old or new. Attempts write in another folder, from which the driver takes the winners' files.
 */
export const prepareLocalOutput: PrepareOutput = async ({ ports, backend }, run, { path, overwrite }) => {
  const { disk, chance } = ports;
  if (await disk.exists(path)) {
    await checkReplaceable(disk, path);
    if (!overwrite) refuseExisting(path);
  }
  const writing = <T>(write: () => Promise<T>): Promise<T> => explainingDisk(path, 'write to another folder', write);
  // The old output may hold a read-only folder, and a network file system keeps one in which a lost executor has a file
  // open. Neither must fail a save that has taken effect.
  const clearAway = (folder: string): Promise<void> =>
    disk.remove(folder).catch((error: unknown) => ports.warn(`Cannot remove ${folder}: ${messageOf(error)}`));

  /** The old output waits outside the staging folder, where a crash at this moment would not have it removed. */
  async function replace(parts: string, old: string): Promise<void> {
    const isReplacing = overwrite && (await disk.exists(path)) && (await writing(() => disk.publish(path, old)));
    try {
      if (!(await writing(() => disk.publish(parts, path)))) refuseExisting(path);
    } catch (error) {
      if (isReplacing) await disk.publish(old, path);
      throw error;
    }
    if (isReplacing) await clearAway(old);
  }

  return async (extension, stageParts) => {
    const staging = join(dirname(path), `.${basename(path)}.stagelet-${chance.id()}`);
    const [parts, folder] = [join(staging, 'parts'), join(staging, 'attempts')];
    const forget = backend.removeOnExit(staging);
    try {
      await writing(() => disk.makeFolder(parts).then(() => disk.makeFolder(folder)));
      const receipts = await stageParts({ kind: 'file', path, folder, onCluster: backend.cluster !== undefined });
      await writing(async () => {
        for (const [partition, { id }] of receipts.entries()) {
          await disk
            .publish(join(folder, id), join(parts, partFileName(partition, extension)))
            .catch((cause: unknown) => {
              if ((cause as NodeJS.ErrnoException).code !== 'ENOENT') throw cause;
              const what = `something removed the finished file of partition ${partition} from ${staging}`;
              throw new Error(`Cannot write ${path}: ${what}. Leave that folder alone, and run the job again.`);
            });
        }
        (await disk.create(join(parts, SUCCESS_MARKER))).close();
      });
      run.check();
      await replace(parts, `${staging}.old`);
    } finally {
      if (await disk.exists(staging)) await clearAway(staging);
      forget();
    }
  };
};
