/*
 * The folders of durable work, under `checkpointDir`:
 *
 *   durable/NAME/v1-CODE/   the segments of one version of the code, whose fingerprint is CODE
 *   durable/NAME/runs/      a record of the latest run of each version, named SERIAL.v1-CODE.ID.run
 *
 * A record only explains, and tells `prune` what is in use. Whether a segment is reused never depends on one.
 */
import type { Ingredient } from '../closure/index.ts';
import { decodeBatch, encodeBatch } from '../codec/index.ts';
import type { Ports } from '../ports/index.ts';
import { joinLocation } from '../ports/paths.ts';
import { DurableFolder, FORMAT_VERSION } from './folder.ts';

export const ROOT = 'durable';
export const RUNS = 'runs';

export interface RunRecord {
  /** Milliseconds since 1970. */
  readonly time: number;
  readonly ingredients: readonly Ingredient[];
  /** The keys of the units that the run was made of. */
  readonly unitKeys: readonly string[];
}

export interface RunName {
  readonly name: string;
  readonly serial: number;
  readonly version: string;
}

export const versionOf = (code: string): string => `v${FORMAT_VERSION}-${code}`;

export const folderOf = (ports: Ports, checkpointDir: string, name: string, part: string): DurableFolder =>
  new DurableFolder(ports, joinLocation(checkpointDir, ROOT, name, part));

/** The records among some file names, newest first. */
export function runsAmong(names: readonly string[]): RunName[] {
  return names
    .flatMap((name) => {
      const [, serial, version] = /^(\d+)\.(v\d+-\w+)\.[\w-]+\.run$/.exec(name) ?? [];
      return version ? [{ name, serial: Number(serial), version }] : [];
    })
    .sort((a, b) => b.serial - a.serial);
}

/** Reads what `writeValues` wrote, or nothing if it is gone or damaged. */
export async function readValues<T>(folder: DurableFolder, name: string): Promise<T[] | undefined> {
  const contents = await folder.read(name);
  return contents && ((await decodeBatch(contents.frames[0]!)) as T[]);
}

export const writeValues = (folder: DurableFolder, name: string, values: unknown[]): Promise<void> =>
  folder.write(name, { frames: [encodeBatch(values)], overflowCount: 0 });

/** Records a run, and gives the record to compare it with: the last of the same version, or else the last of any. */
export async function recordRun(
  folder: DurableFolder,
  version: string,
  id: string,
  record: RunRecord,
): Promise<RunRecord | undefined> {
  await folder.make();
  const runs = runsAmong(await folder.names());
  const outdated = runs.filter((run) => run.version === version);
  const earlier = outdated[0] ?? runs[0];
  const [before] = (earlier && (await readValues<RunRecord>(folder, earlier.name))) ?? [];
  await writeValues(folder, `${(runs[0]?.serial ?? 0) + 1}.${version}.${id}.run`, [record]);
  // Without the right to remove objects, old records only take up room.
  for (const { name } of outdated) await folder.remove(name).catch(() => {});
  return before;
}
