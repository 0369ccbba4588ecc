import { spawn } from 'node:child_process';
import type { Readable, Writable } from 'node:stream';
import type { CommandSpec } from '../../plan/operators/partitions.ts';

/**
 * Runs its arguments beside a guard that reads descriptor 3, which ends when the executor does, even by SIGKILL. The
 * guard then kills the whole process group.
 */
const GUARDED = `
{ read -r _ <&3; kill -s KILL 0; } >/dev/null 2>&1 &
guard=$!
(exec "$@" 3<&-)
code=$?
kill -s KILL "$guard"
wait "$guard" 2>/dev/null
exit "$code"`;

const STDERR_TAIL_CHARACTERS = 4000;

/** A running program of the user's, and all that it starts. */
export class Command {
  readonly stdin: Writable;
  readonly stdout: Readable;
  /** Set once it has exited and its output has been read. */
  ended = false;
  /** How it ended, as the rest of a sentence, if not well. */
  failure: string | undefined;
  exitCode: number | undefined;
  stderr = '';
  readonly #kill: () => void;

  /** `onChange` is called whenever it may be possible to read, to write or to finish. */
  constructor({ command, cwd, env }: CommandSpec, onChange: () => void) {
    const options = { cwd, env: { ...process.env, ...env }, windowsHide: true };
    const isLine = typeof command === 'string';
    const isWindows = process.platform === 'win32';
    const child = isWindows
      ? spawn(isLine ? command : command[0]!, isLine ? [] : command.slice(1), { ...options, shell: isLine })
      : spawn('/bin/sh', ['-c', GUARDED, 'pipe', ...(isLine ? ['/bin/sh', '-c', command] : command)], {
          ...options,
          detached: true,
          stdio: ['pipe', 'pipe', 'pipe', 'pipe'],
        });
    const end = (failure: string | undefined): void => {
      if (!this.ended) [this.ended, this.failure] = [true, failure];
      onChange();
    };
    child.on('error', ({ message }) => end(`could not be started${cwd ? ` in ${cwd}` : ''}: ${message}`));
    child.on('close', (code, signal) => {
      if (!this.ended) this.exitCode = code ?? undefined;
      end(signal ? `was killed by ${signal}` : code === 0 ? undefined : `exited with code ${code}`);
    });
    // A command may stop reading, as `head` does. Its exit code says whether that was a failure.
    this.stdin = child.stdin.on('error', onChange).on('drain', onChange).on('close', onChange);
    this.stdout = child.stdout.on('readable', onChange);
    child.stderr.setEncoding('utf8').on('data', (text: string) => {
      this.stderr = (this.stderr + text).slice(-STDERR_TAIL_CHARACTERS);
    });
    this.#kill = () => {
      try {
        if (child.pid !== undefined) process.kill(isWindows ? child.pid : -child.pid, 'SIGKILL');
      } catch {
        // It has gone by itself.
      }
      for (const stream of child.stdio) stream?.destroy();
    };
  }

  kill(): void {
    if (this.ended) return;
    [this.ended, this.failure] = [true, 'was stopped'];
    this.#kill();
  }
}
