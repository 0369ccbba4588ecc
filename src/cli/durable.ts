import { catalogOf, prune, type StoredVersion } from '../durable/catalog.ts';
import type { InputFile } from '../ports/index.ts';
import { nodePorts } from '../ports/node.ts';
import { isS3, resolveLocation } from '../ports/paths.ts';
import { formatBytes } from '../protocol/errors.ts';

const sizeOf = (files: readonly Pick<InputFile, 'size'>[]): string =>
  formatBytes(files.reduce((sum, { size }) => sum + size, 0));
const titleOf = ({ name, version }: StoredVersion): string => `${name} ${version.slice(0, 11)}`;

async function versionsIn(folder: string, name: string | undefined): Promise<StoredVersion[]> {
  if (!isS3(folder) && !(await nodePorts.disk.exists(folder)))
    throw new Error(`There is no folder ${folder}. Name the 'checkpointDir' of the program.`);
  const versions = (await catalogOf(nodePorts, folder)).filter((each) => each.name === (name ?? each.name));
  if (name !== undefined && versions.length === 0) throw new Error(`Nothing is stored as '${name}' in ${folder}.`);
  return versions;
}

export async function listDurable(checkpointDir: string, name: string | undefined): Promise<void> {
  const versions = await versionsIn(resolveLocation(checkpointDir), name);
  if (versions.length === 0) console.log(`No durable work is stored in ${checkpointDir}.`);
  for (const stored of versions) {
    const { isLatest, files, unused, lastUsed } = stored;
    const facts = [
      isLatest ? 'latest' : 'superseded',
      sizeOf(files) + (isLatest && unused.length > 0 ? ` (${sizeOf(unused)} unused)` : ''),
      `last used ${lastUsed?.toISOString().replace(/\.\d+/, '') ?? 'at an unknown time'}`,
    ];
    console.log(`${titleOf(stored)}: ${facts.join(', ')}`);
  }
}

export async function pruneDurable(
  checkpointDir: string,
  name: string | undefined,
  { all = false, dryRun = false }: { all?: boolean; dryRun?: boolean },
): Promise<void> {
  const folder = resolveLocation(checkpointDir);
  const doomed = (await versionsIn(folder, name)).filter((each) => all || !each.isLatest || each.unused.length > 0);
  if (doomed.length === 0) console.log('There is nothing to prune.');
  for (const stored of doomed) {
    const isWhole = all || !stored.isLatest;
    if (!dryRun) await prune(nodePorts, folder, stored, isWhole);
    const what = isWhole ? `all ${sizeOf(stored.files)}` : `the unused ${sizeOf(stored.unused)}`;
    console.log(`${dryRun ? 'Would remove' : 'Removed'} ${what} of ${titleOf(stored)}.`);
  }
}
