import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, renameSync, rmSync } from 'node:fs';
import type { Socket } from 'node:net';
import type { Cancel } from '../ports/index.ts';

type Leftover = { pid: number } | { threadId: number } | { path: string; restoreTo?: string };

/**
 * The janitor's program. Its stdin ends when the driver does, even by SIGKILL, and the last line lists what to clear up.
 * It is a process of its own because an executor in an endless loop cannot notice anything, and because handling
 * signals in the driver would change what Ctrl-C does to the user's program.
 */
const SCRIPT = `
let text = '';
process.stdin.setEncoding('utf8').on('data', (more) => { text = (text + more).split('\\n').slice(-2).join('\\n'); }).on('close', () => {
  const leftovers = JSON.parse(text.split('\\n').at(-2) ?? '[]');
  const quietly = (work) => { try { work(); } catch {} };
  for (const { pid } of leftovers) if (pid) quietly(() => process.kill(pid, 'SIGKILL'));
  const { existsSync, renameSync, rmSync } = require('fs');
  const clear = ({ path, restoreTo }) =>
    restoreTo && !existsSync(restoreTo) ? renameSync(path, restoreTo) : rmSync(path, { recursive: true, force: true });
  const sweep = () => { for (const leftover of leftovers) if (leftover.path) quietly(() => clear(leftover)); };
  sweep();
  setTimeout(sweep, 50);
});`;

/** `SCRIPT` has a copy of this function, since it can import nothing of the package. */
function clear({ path, restoreTo }: Extract<Leftover, { path: string }>): void {
  if (restoreTo !== undefined && !existsSync(restoreTo)) renameSync(path, restoreTo);
  else rmSync(path, { recursive: true, force: true });
}

const janitors = new Set<Janitor>();
const sweepAll = (): void => janitors.forEach((janitor) => janitor.sweep());

/** Sees to it that no executor and no temporary file outlives the driver. */
export class Janitor {
  readonly #leftovers = new Set<Leftover>();
  #child: ChildProcess | undefined;

  watch(leftover: Leftover): Cancel {
    if (janitors.size === 0) process.on('exit', sweepAll);
    janitors.add(this);
    this.#leftovers.add(leftover);
    this.#child ??= start();
    this.#tell();
    return () => {
      this.#leftovers.delete(leftover);
      this.#tell();
    };
  }

  /** Clears up from the driver's `exit` event, so that nothing is left by the time that the driver has gone. */
  sweep(): void {
    try {
      for (const leftover of this.#leftovers) if ('pid' in leftover) process.kill(leftover.pid, 'SIGKILL');
      for (const leftover of this.#leftovers) if ('path' in leftover) clear(leftover);
      // An executor may have been in the middle of making a file, and a thread can make more until the process is gone.
      const mayRemain = (leftover: Leftover): boolean =>
        'threadId' in leftover || ('path' in leftover && existsSync(leftover.path));
      if (![...this.#leftovers].some(mayRemain)) this.#child?.kill('SIGKILL');
    } catch {
      // The janitor's process is still there, and tries again.
    }
  }

  async close(): Promise<void> {
    const child = this.#child;
    this.#child = undefined;
    janitors.delete(this);
    if (janitors.size === 0) process.off('exit', sweepAll);
    if (child?.kill('SIGKILL')) await once(child, 'exit');
  }

  #tell(): void {
    this.#child?.stdin?.write(`${JSON.stringify([...this.#leftovers])}\n`);
  }
}

function start(): ChildProcess {
  // Detached, so that a signal to the driver's process group spares it.
  const child = spawn(process.execPath, ['-e', SCRIPT, 'stagelet-janitor'], {
    detached: true,
    windowsHide: true,
    // It needs no preloaded module and no certificates, and loading either would take longer than all its work.
    env: { ...process.env, NODE_OPTIONS: undefined, NODE_EXTRA_CA_CERTS: undefined },
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  const warn = (error: Error): void =>
    process.emitWarning(
      `If this program is killed, its temporary files may remain: ${error.message}`,
      'StageletWarning',
    );
  child.on('error', warn).unref();
  (child.stdin as Socket | null)?.on('error', () => {}).unref();
  return child;
}
