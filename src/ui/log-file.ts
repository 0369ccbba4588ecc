import { closeSync, mkdirSync, openSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { messageOf } from '../protocol/errors.ts';
import { Outbox } from '../protocol/outbox.ts';

/**
 * Writes each burst of lines at once, so that nothing piles up in memory and a crash loses only the last burst. After a
 * failure it warns and writes no more, since a log with a hole would replay a run that never happened.
 */
export class LogFile {
  readonly #path: string;
  readonly #warn: (message: string) => void;
  readonly #outbox = new Outbox<string>((lines) => this.#guard(() => this.#append(lines)));
  #descriptor: number | undefined;

  constructor(path: string, warn: (message: string) => void) {
    this.#path = path;
    this.#warn = warn;
    this.#guard(() => {
      mkdirSync(dirname(path), { recursive: true });
      this.#descriptor = openSync(path, 'w');
    });
  }

  write(text: string): void {
    if (this.#descriptor !== undefined) this.#outbox.send(text);
  }

  close(): void {
    this.#outbox.flush();
    this.#guard(() => this.#release());
  }

  #append(lines: string[]): void {
    if (this.#descriptor !== undefined) writeFileSync(this.#descriptor, `${lines.join('\n')}\n`);
  }

  #release(): void {
    const descriptor = this.#descriptor;
    this.#descriptor = undefined;
    if (descriptor !== undefined) closeSync(descriptor);
  }

  #guard(work: () => void): void {
    try {
      work();
    } catch (error) {
      this.#warn(
        `Cannot write the event log ${this.#path} (${messageOf(error)}). Jobs go on, but nothing more is logged. ` +
          "Give 'eventLog' a file that can be written, on a disk with room.",
      );
      if (this.#descriptor !== undefined) this.#guard(() => this.#release());
    }
  }
}
