import type { Writable } from 'node:stream';

const LINES_PER_WRITE = 1000;
/** Lines are gathered for this long, so that a job pays for one write rather than one for each. */
const DELAY_MS = 100;
/** A browser that falls more than this many characters behind is cut off, and starts again from the backlog. */
const MAX_LAG = 32 * 1024 * 1024;
/** A browser that reads nothing for this long is cut off, since an unfinished write keeps the process alive. */
export const MAX_STALL_MS = 5000;

/** One open page. It is sent the backlog and then each new line, no faster than it reads, and nothing waits for it. */
export class Viewer {
  readonly #stream: Writable;
  #sending: string[];
  #position = 0;
  #gathered: string[] = [];
  #lag = 0;
  #isBusy = false;

  constructor(stream: Writable, backlog: string[]) {
    this.#stream = stream;
    this.#sending = backlog;
    this.#pump();
  }

  write(text: string): void {
    if (this.#stream.destroyed) return;
    this.#gathered.push(text);
    this.#lag += text.length;
    if (this.#lag > MAX_LAG) this.#stream.destroy();
    else if (!this.#isBusy) {
      this.#isBusy = true;
      setTimeout(this.#pump, DELAY_MS).unref();
    }
  }

  /** Hands over all that is left at once, since the process may be about to exit. */
  end(): void {
    const rest = [...this.#sending.slice(this.#position), ...this.#gathered.splice(0)];
    this.#sending = [];
    this.#stream.end(`${rest.join('\n')}\n`);
  }

  readonly #pump = (): void => {
    if (this.#position >= this.#sending.length) {
      [this.#sending, this.#position, this.#gathered, this.#lag] = [this.#gathered, 0, [], 0];
    }
    const lines = this.#sending.slice(this.#position, this.#position + LINES_PER_WRITE);
    this.#position += LINES_PER_WRITE;
    this.#isBusy = lines.length > 0 && !this.#stream.destroyed;
    if (!this.#isBusy) return;
    const stall = setTimeout(() => this.#stream.destroy(), MAX_STALL_MS).unref();
    this.#stream.write(`${lines.join('\n')}\n`, () => {
      clearTimeout(stall);
      // The next piece waits for a turn of the event loop, so that a long backlog does not hold up the scheduler.
      setTimeout(this.#pump).unref();
    });
  };
}
