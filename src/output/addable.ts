import { folderColumnsOf } from '../io/index.ts';
import { isHidden } from '../ports/globs.ts';
import type { Destination } from './contract.ts';
import { partitionOf } from './markers.ts';

/** The formats that a file's name tells, whichever program wrote it. Text may hold any of them. */
const FORMATS: Readonly<Partial<Record<string, { title: string; names: RegExp }>>> = {
  csv: { title: 'CSV', names: /\.[ct]sv(\.gz)?$/ },
  jsonLines: { title: 'JSON Lines', names: /\.(jsonl?|ndjson)(\.gz)?$/ },
  parquet: { title: 'Parquet', names: /\.parquet$/ },
};

/** Refuses to add to an output whose data, given by its paths from the folder, could not be read together with the new. */
export function checkAddable({ path, partitionBy, format }: Destination, names: readonly string[]): void {
  const own = FORMATS[format];
  function refuse(reason: string): never {
    throw new Error(`Cannot add to ${path}: ${reason}`);
  }
  for (const name of names) {
    // An empty folder on a disk is listed like a file.
    if (name.endsWith('/') || /=[^/]*$/.test(name) || name.split('/').some(isHidden)) continue;
    const columns = folderColumnsOf(name).map(([column]) => column);
    if (columns.length === 0 && !name.startsWith('part-') && !own?.names.test(name)) continue;
    if (columns.join('/') !== partitionBy.join('/')) {
      const [found, given] = [columns, partitionBy].map((list) => list.join(', ') || 'nothing');
      refuse(`it is partitioned by ${found}, and this save by ${given}. Make them agree, or move ${name} away.`);
    }
    if (partitionOf(name).length < columns.length)
      refuse(`${name} is in another output inside it. Save to that one, or move it away.`);
    const found = /(^|\/)part-[^/]*$/.test(name) && Object.values(FORMATS).find((each) => each!.names.test(name));
    if (own && found && found !== own)
      refuse(`${name} is ${found.title}, and this save writes ${own.title}. Make them agree, or choose another path.`);
  }
}
