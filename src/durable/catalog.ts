import { sep } from 'node:path';
import type { InputFile, Ports } from '../ports/index.ts';
import { isS3, joinLocation } from '../ports/paths.ts';
import { inputOf } from '../ports/store.ts';
import { folderOf, readValues, ROOT, type RunRecord, RUNS, runsAmong, versionOf } from './runs.ts';

const REMOVALS_AT_ONCE = 16;

/** All that is stored under one name for one version of the code. */
export interface StoredVersion {
  readonly name: string;
  readonly version: string;
  readonly lastUsed: Date | undefined;
  /** Whether no other version of this name has run since. */
  readonly isLatest: boolean;
  readonly files: readonly InputFile[];
  /** Those of `files` that the last run of this version had no use for, such as the results of removed input. */
  readonly unused: readonly InputFile[];
  readonly records: readonly string[];
}

async function filesUnder(ports: Ports, root: string): Promise<InputFile[]> {
  // Listing input refuses a folder without files.
  const isEmpty = isS3(root)
    ? (await (await ports.storeFor(root)).contentsOf(root)).length === 0
    : !(await ports.disk.exists(root)) || (await ports.disk.namesIn(root)).length === 0;
  return isEmpty ? [] : inputOf(ports).list([root]);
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
      const inUse = new Set(record?.unitKeys);
      const isUnused = (file: InputFile): boolean =>
        /\.(segment|overflow)(\..*\.tmp)?$/.test(file.path) && !inUse.has(partsOf(file)[2]!.split(/[._]/)[0]!);
      const files = folders.get(version) ?? [];
      catalog.push({
        name,
        version,
        lastUsed: record && new Date(record.time),
        // Without a record, nothing is known to be newer, and so nothing is pruned by mistake.
        isLatest: own[0]?.serial === runs[0]?.serial || own.length === 0,
        files,
        unused: record ? files.filter(isUnused) : [],
        records: own.map((run) => joinLocation(runsFolder.path, run.name)),
      });
    }
  }
  return catalog;
}

/** Removes a whole version, or only its unused files. A program that needs one of them meanwhile computes it again. */
export async function prune(
  ports: Ports,
  checkpointDir: string,
  stored: StoredVersion,
  isWhole: boolean,
): Promise<void> {
  const paths = (isWhole ? stored.files : stored.unused).map(({ path }) => path);
  if (isWhole) paths.push(...stored.records);
  const place = isS3(checkpointDir) ? await ports.storeFor(checkpointDir) : ports.disk;
  for (let at = 0; at < paths.length; at += REMOVALS_AT_ONCE)
    await Promise.all(paths.slice(at, at + REMOVALS_AT_ONCE).map((path) => place.remove(path)));
  if (!isWhole || isS3(checkpointDir)) return;
  const { path } = folderOf(ports, checkpointDir, stored.name, stored.version);
  await ports.disk.remove(path);
  const runs = folderOf(ports, checkpointDir, stored.name, RUNS).path;
  for (const folder of [runs, joinLocation(checkpointDir, ROOT, stored.name)])
    if ((await ports.disk.exists(folder)) && (await ports.disk.namesIn(folder)).length === 0)
      await ports.disk.remove(folder);
}
