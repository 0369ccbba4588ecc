import { show } from '../../check/index.ts';
import { toText } from '../../io/json.ts';
import { batchesOf } from '../../pipeline/flow.ts';
import type { TaskOperator } from '../../plan/operators/index.ts';
import { FatalError, formatBytes } from '../../protocol/errors.ts';
import type { OperatorInput } from './input.ts';

const MAX_LINE_LENGTH = 64 * 1024 * 1024;

/** Cuts a command's output into lines. */
class Lines {
  readonly #decoder = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true });
  readonly #subject: string;
  #unfinished = '';

  constructor(subject: string) {
    this.#subject = subject;
  }

  /** The lines that these bytes complete. Without bytes, the output has ended. */
  take(bytes?: Uint8Array): string[] {
    const lines = this.#decode(bytes).split('\n');
    lines[0] = this.#unfinished + lines[0];
    if (lines[0].length > MAX_LINE_LENGTH)
      throw new FatalError(`${this.#subject} wrote a line longer than the limit of ${formatBytes(MAX_LINE_LENGTH)}.`);
    if (bytes || lines.at(-1) === '') this.#unfinished = lines.pop()!;
    return lines.map((line) => (line.endsWith('\r') ? line.slice(0, -1) : line));
  }

  #decode(bytes: Uint8Array | undefined): string {
    try {
      return this.#decoder.decode(bytes, { stream: bytes !== undefined });
    } catch {
      throw new FatalError(`${this.#subject} wrote bytes that are not UTF-8. Pass its output through iconv or base64.`);
    }
  }
}

/** Reads what the command has written, or else feeds it, or else waits. So neither side is ever far ahead. */
export async function* pipe(operator: TaskOperator<'pipe'>, input: OperatorInput): AsyncGenerator<string[]> {
  const { attempt } = input;
  const subject = `The command ${show(operator.command)} of pipe()`;
  const { Command } = await import('./command.ts');
  const batches = batchesOf(attempt, await input.parent());
  const lines = new Lines(subject);
  let wake = (): void => {};
  attempt.check();
  const command = new Command(operator, () => wake());
  const { stdin, stdout } = command;
  const stop = (): void => {
    command.kill();
    wake();
  };
  attempt.signal.addEventListener('abort', stop);
  // The finally block does not run if the user's code abandons an iterator.
  attempt.context.onCompletion(stop);
  try {
    for (;;) {
      await attempt.pace();
      attempt.check();
      const bytes = stdout.read() as Buffer | null;
      if (bytes) yield lines.take(bytes);
      else if (command.ended) break;
      else if (stdin.writable && !stdin.writableNeedDrain) {
        const next = await batches.next();
        if (next.done) stdin.end();
        else stdin.write(`${next.value.map(toText).join('\n')}\n`);
      } else await new Promise<void>((resolve) => (wake = resolve));
    }
    const { failure, exitCode, stderr } = command;
    if (failure !== undefined) {
      const words = stderr.trim() && ` Its stderr ended with:\n${stderr.trim()}`;
      throw Object.assign(new Error(`${subject} ${failure}.${words}`), { exitCode, stderr });
    }
    yield lines.take();
  } finally {
    attempt.signal.removeEventListener('abort', stop);
    command.kill();
    await batches.return(undefined);
  }
}
