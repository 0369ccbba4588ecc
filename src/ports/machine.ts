import { existsSync, readFileSync } from 'node:fs';
import { availableParallelism, totalmem } from 'node:os';

// Node 20 ignores a cgroup's CPU quota, and Node looks for a memory limit only on the process's own cgroup, though a limit
// on any cgroup above it binds too.

/** Where version 2 is mounted, and version 1 has a folder for each controller. */
const CGROUPS = '/sys/fs/cgroup';

/** The cores that this process can keep busy. A part of a core counts as one. */
export function usableCores(): number {
  const quotas = cgroupFolders('cpu').map((folder) => {
    const [quota = read(`${folder}/cpu.cfs_quota_us`), period = read(`${folder}/cpu.cfs_period_us`)] =
      read(`${folder}/cpu.max`)?.split(' ') ?? [];
    return Math.ceil(Number(quota) / Number(period));
  });
  return leastOf([availableParallelism(), ...quotas]);
}

/** The memory that this process and its children may use together. */
export function usableMemoryBytes(): number {
  const limits = cgroupFolders('memory').flatMap((folder) =>
    ['memory.max', 'memory.high', 'memory.limit_in_bytes'].map((name) => Number(read(`${folder}/${name}`))),
  );
  return leastOf([totalmem(), process.constrainedMemory(), ...limits]);
}

/** No limit is written as `max`, as -1 or as 0, or is a missing file. */
const leastOf = (limits: number[]): number => Math.min(...limits.filter((limit) => limit > 0));

/** The folders of the process's cgroup for a controller and of those above it, in both versions. */
function cgroupFolders(controller: string): string[] {
  const lines = read('/proc/self/cgroup') ?? '';
  return [...lines.matchAll(/^\d+:([^:\n]*):(.*)$/gm)].flatMap(([, controllers, path]) => {
    if (controllers !== '' && !controllers!.split(',').includes(controller)) return [];
    const mount = controllers === '' ? CGROUPS : `${CGROUPS}/${controller}`;
    const names = path!.split('/').filter((name) => name !== '' && name !== '..');
    // A container may see the host's path, while only the container's own part of the tree is mounted.
    while (names.length > 0 && !existsSync([mount, ...names].join('/'))) names.shift();
    return [mount, ...names.map((_, depth) => [mount, ...names.slice(0, depth + 1)].join('/'))];
  });
}

function read(path: string): string | undefined {
  try {
    return readFileSync(path, 'utf8').trim();
  } catch {
    // Other systems have no such files, and on Linux each exists only where its controller is on.
    return undefined;
  }
}
