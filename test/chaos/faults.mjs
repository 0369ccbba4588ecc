import { closeSync, fstatSync, ftruncateSync, openSync, readSync, unlinkSync, writeSync } from 'node:fs';
import { basename } from 'node:path';
import { filesIn } from '../recovery/processes.js';

/** Changes a file in place, so that one which its executor has just removed is not made again. */
function editing(edit) {
  return (path, random) => {
    const file = openSync(path, 'r+');
    try {
      const { size } = fstatSync(file);
      if (size > 0) edit(file, random.between(0, size - 1));
      return size > 0;
    } finally {
      closeSync(file);
    }
  };
}

const DAMAGES = {
  deleted: (path) => (unlinkSync(path), true),
  truncated: editing(ftruncateSync),
  corrupted: editing((file, position) => {
    const byte = Buffer.alloc(1);
    readSync(file, byte, 0, 1, position);
    writeSync(file, byte.map((value) => value ^ 0x55), 0, 1, position);
  }),
};

export const FAULTS = ['killed', ...Object.keys(DAMAGES)];

const serialOf = (path) => Number(basename(path).split('.').at(-1));

/**
 * Strikes one executor: kills it, or damages its newest files, which the jobs under way are likely to need.
 * Gives the number of processes or files that it hit.
 */
export function strike(fault, { executorId, pid }, localDir, random) {
  if (fault === 'killed') return Number(process.kill(pid, 'SIGKILL'));
  const files = filesIn(localDir).filter((path) => path.includes(executorId));
  const newest = files.sort((a, b) => serialOf(b) - serialOf(a)).slice(0, random.between(1, 12));
  return newest.filter((path) => {
    try {
      return DAMAGES[fault](path, random);
    } catch (error) {
      if (error.code === 'ENOENT') return false;
      throw error;
    }
  }).length;
}
