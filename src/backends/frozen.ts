import { execFile } from 'node:child_process';
import { readFile } from 'node:fs/promises';
import { promisify } from 'node:util';

/** The CPU time that a process has used, if a signal has stopped it. A debugger's stop does not count. */
async function cpuTimeIfStopped(pid: number): Promise<string | undefined> {
  if (process.platform === 'win32') return undefined;
  if (process.platform === 'linux') {
    // The fields of proc_pid_stat(5), from the third on. A debugger's stop is a small `t`.
    const fields = (await readFile(`/proc/${pid}/stat`, 'latin1')).split(') ').at(-1)!.split(' ');
    return fields[0] === 'T' ? `${fields[11]} ${fields[12]}` : undefined;
  }
  const { stdout } = await promisify(execFile)('ps', ['-o', 'state=', '-o', 'time=', '-p', String(pid)]);
  const [state = '', time] = stdout.trim().split(/\s+/);
  return state.startsWith('T') && !state.includes('X') ? time : undefined;
}

/**
 * Gives a function that says whether a process is stopped and has not run since the last call. Tools that limit a process's
 * share of the CPU stop it most of the time, but it gets on.
 */
export function frozenProbe(pid: number): () => Promise<boolean> {
  let last: string | undefined;
  return async () => {
    const before = last;
    // A process that cannot be looked at has just ended, or is left alone.
    last = await cpuTimeIfStopped(pid).catch(() => undefined);
    return last !== undefined && last === before;
  };
}
