import { sep } from 'node:path';
import type { InputFile, Ports } from '../ports/index.ts';
import { isS3, joinLocation } from '../ports/paths.ts';
import { inputOf } from '../ports/store.ts';
import type { DurableFolder } from './folder.ts';
import { framesOfPack, packName, readPack, tablesOf } from './packs.ts';
import { folderOf, readValues, ROOT, type RunRecord, RUNS, runsAmong, versionOf } from './runs.ts';

const REMOVALS_AT_ONCE = 16;

/** A file, or the part of a pack that is not for `keptKeys`. */
export interface Unused extends Pick<InputFile, 'path' | 'size'> {
  readonly keptKeys?: readonly string[];
}

/** All that is stored under one name for one version of the code. */
export interface StoredVersion {
  readonly name: string;
  readonly version: string;
  readonly lastUsed: Date | undefined;
  /** Whether no other version of this name has run since. */
  readonly isLatest: boolean;
  readonly files: readonly InputFile[];
  /** What the last run of this version had no use for, such as the results of removed input. */
  readonly unused: readonly Unused[];
  readonly records: readonly string[];
}

async function filesUnder(ports: Ports, root: string): Promise<InputFile[]> {
  // Listing input refuses a folder without files.
  const isEmpty = isS3(root)
    ? (await (await ports.storeFor(root)).contentsOf(root)).length === 0
    : !(await ports.disk.exists(root)) || (await ports.disk.namesIn(root)).length === 0;
  return isEmpty ? [] : inputOf(ports).list([root]);
}

const nameIn = (folder: DurableFolder, path: string): string => path.slice(folder.path.length + 1);

async function unusedIn(folder: DurableFolder, files: readonly InputFile[], record: RunRecord): Promise<Unused[]> {
  const inUse = new Set(record.unitKeys);
  const tables = await tablesOf(
    folder,
    files.map(({ path }) => nameIn(folder, path)),
  );
  return files.flatMap((file): Unused[] => {
    const name = nameIn(folder, file.path);
    const table = tables.get(name);
    if (!table)
      return /\.(segment|overflow|pack)(\..*\.tmp)?$/.test(name) && !inUse.has(name.split(/[._]/)[0]!) ? [file] : [];
    const keptKeys = table.map(({ unitKey }) => unitKey).filter((key) => inUse.has(key));
    if (keptKeys.length === 0) return [file];
    const size = table.reduce((sum, { unitKey, bytes }) => sum + (inUse.has(unitKey) ? 0 : bytes), 0);
    return keptKeys.length < table.length ? [{ path: file.path, size, keptKeys }] : [];
  });
}

/** Stores the part of a pack that is in use as a new pack. */
async function repack(folder: DurableFolder, { path, keptKeys }: Unused, id: string): Promise<void> {
  const pack = keptKeys && (await readPack(folder, nameIn(folder, path)));
  if (!pack) return;
  const kept = new Map([...pack].filter(([unitKey]) => keptKeys.includes(unitKey)));
  await folder.write(packName(id), { frames: framesOfPack(kept), overflowCount: 0 });
}

/** By name, the most recently used first. Versions in another format than this release's are left out. */
export async function catalogOf(ports: Ports, checkpointDir: string): Promise<StoredVersion[]> {
  const root = joinLocation(checkpointDir, ROOT);
  const partsOf = ({ path }: InputFile): string[] => path.slice(root.length + 1).split(isS3(root) ? '/' : sep);
  const names = new Map<string, Map<string, InputFile[]>>();
  for (const file of await filesUnder(ports, root)) {
    const [name, folder, ...rest] = partsOf(file);
    if (rest.length !== 1) continue;
    if (!names.has(name!)) names.set(name!, new Map());
    const folders = names.get(name!)!;
    if (!folders.has(folder!)) folders.set(folder!, []);
    folders.get(folder!)!.push(file);
  }
  const catalog: StoredVersion[] = [];
  for (const [name, folders] of names) {
    const runs = runsAmong((folders.get(RUNS) ?? []).map((file) => partsOf(file)[2]!));
    const runsFolder = folderOf(ports, checkpointDir, name, RUNS);
    for (const version of new Set([...runs.map((run) => run.version), ...folders.keys()])) {
      if (!version.startsWith(versionOf(''))) continue;
      const own = runs.filter((run) => run.version === version);
      const [record] = (own[0] && (await readValues<RunRecord>(runsFolder, own[0].name))) ?? [];
      const files = folders.get(version) ?? [];
      catalog.push({
        name,
        version,
        lastUsed: record && new Date(record.time),
        // Without a record, nothing is known to be newer, and so nothing is pruned by mistake.
        isLatest: own[0]?.serial === runs[0]?.serial || own.length === 0,
        files,
        unused: record ? await unusedIn(folderOf(ports, checkpointDir, name, version), files, record) : [],
        records: own.map((run) => joinLocation(runsFolder.path, run.name)),
      });
    }
  }
  return catalog;
}

/** Removes a whole version, or only what is unused. A program that needs a removed file meanwhile computes it again. */
export async function prune(
  ports: Ports,
  checkpointDir: string,
  stored: StoredVersion,
  isWhole: boolean,
): Promise<void> {
  const own = folderOf(ports, checkpointDir, stored.name, stored.version);
  if (!isWhole) for (const unused of stored.unused) await repack(own, unused, ports.chance.id());
  const paths = (isWhole ? stored.files : stored.unused).map(({ path }) => path);
  if (isWhole) paths.push(...stored.records);
  const place = isS3(checkpointDir) ? await ports.storeFor(checkpointDir) : ports.disk;
  for (let at = 0; at < paths.length; at += REMOVALS_AT_ONCE)
    await Promise.all(paths.slice(at, at + REMOVALS_AT_ONCE).map((path) => place.remove(path)));
  if (!isWhole || isS3(checkpointDir)) return;
  await ports.disk.remove(own.path);
  const runs = folderOf(ports, checkpointDir, stored.name, RUNS).path;
  for (const folder of [runs, joinLocation(checkpointDir, ROOT, stored.name)])
    if ((await ports.disk.exists(folder)) && (await ports.disk.namesIn(folder)).length === 0)
      await ports.disk.remove(folder);
}
