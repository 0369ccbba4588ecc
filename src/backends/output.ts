import { fstatSync } from 'node:fs';
import type { Readable } from 'node:stream';
import { clearTimeout, setTimeout } from 'node:timers';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { stemsFromAttempt } from '../executor/task-context.ts';

// What tasks print goes out through the driver's own streams, a whole line at a time. Processes that share a pipe would
// cut into each other's lines, and what one of them had not yet written would be lost when it ended. An executor's
// own writes are synchronous, since it may be busy or be killed before its event loop turns again.

export const STREAM_NAMES = ['stdout', 'stderr'] as const;
export type StreamName = (typeof STREAM_NAMES)[number];

const NEWLINE = 0x0a;
/** Text that no newline follows, such as a row of dots, goes out after this long. */
const UNFINISHED_LINE_MS = 1000;

/** The driver's streams that may hold what tasks have printed. */
const written = new Set<StreamName>();

/** Writes to a file or a terminal are whole and immediate, so executors can make their own, with colours too. */
export function canShareStdout(): boolean {
  const stats = fstatSync(1);
  return stats.isFile() || stats.isCharacterDevice();
}

/** Whether stdout and stderr are one pipe, as after `2>&1 |`. Their two queues would then mix up each other's lines. */
function sharesOnePipe(): boolean {
  const [out, err] = [fstatSync(1), fstatSync(2)];
  return (out.isFIFO() || out.isSocket()) && out.ino !== 0 && out.ino === err.ino && out.dev === err.dev;
}

/** The errors of writes that were made on behalf of executors. */
const relayErrors = new WeakSet<Error>();
/** The streams on which a write of the program's own has found the reader gone. */
const closedToProgram = new WeakSet<NodeJS.WriteStream>();

/**
 * A reader that has gone, as `head` does, is no failure of a job. It still ends a program that goes on printing, at the
 * second failed write, as with Node's own `console.log`. Any other error is as fatal as Node makes it.
 */
function ignoreClosedPipe(this: NodeJS.WriteStream, error: NodeJS.ErrnoException): void {
  const isClosed = error.code === 'EPIPE' || error.code === 'ECONNRESET';
  // The error of a write by an inline task is emitted in that task's async context.
  if (isClosed && (relayErrors.has(error) || stemsFromAttempt())) return;
  if (isClosed && !closedToProgram.has(this)) closedToProgram.add(this);
  else if (this.listenerCount('error') === 1) throw error;
}

function noteOutput(name: StreamName): void {
  if (written.has(name)) return;
  written.add(name);
  // By name, since Jest loads stagelet anew for each test file, and each listener would keep its file in memory.
  const isListening = process[name].listeners('error').some((listener) => listener.name === ignoreClosedPipe.name);
  if (!isListening) process[name].on('error', ignoreClosedPipe);
}

/** Prepares the driver's streams for inline tasks, which write to them directly. Call the result after such tasks ran. */
export function allowDirectOutput(): () => void {
  if (sharesOnePipe()) STREAM_NAMES.forEach(blockOnOutput);
  return () => STREAM_NAMES.forEach(noteOutput);
}

/** Makes writes to a pipe synchronous, as Node does for a terminal. A file has no handle, and needs none. */
export function blockOnOutput(name: StreamName): void {
  (process[name] as { _handle?: { setBlocking(isBlocking: boolean): void } })._handle?.setBlocking(true);
}

/** Writes to one of the driver's streams. If the data has to wait, it gives a promise for when it has been written. */
function write(name: StreamName, data: Uint8Array | string): Promise<unknown> | undefined {
  noteOutput(name);
  const done = new Promise<void>((resolve) =>
    process[name].write(data, (error) => {
      if (error) relayErrors.add(error);
      resolve();
    }),
  );
  return process[name].writableLength > 0 ? done : undefined;
}

/** Passes on what one executor prints to one stream. While the reader is behind, the executor is made to wait. */
export class OutputRelay {
  static readonly #open = new Set<OutputRelay>();
  readonly #source: Readable;
  readonly #name: StreamName;
  #unfinished: Buffer[] = [];
  #timer: NodeJS.Timeout | undefined;
  /** While above zero, the source is read however far behind the reader is. */
  #hurries = 0;

  constructor(source: Readable, name: StreamName) {
    this.#source = source;
    this.#name = sharesOnePipe() ? 'stdout' : name;
    OutputRelay.#open.add(this);
    source.on('data', (chunk: Buffer) => this.#take(chunk));
    source.on('close', () => {
      this.#release();
      OutputRelay.#open.delete(this);
    });
  }

  /**
   * Settles when all that executors have printed so far has left this process, which may then exit at once. `isIdle` says
   * that no task is running, so that none can be in the middle of a line.
   */
  static async flush(isIdle: boolean): Promise<void> {
    const relays = [...OutputRelay.#open];
    for (const relay of relays) relay.hurry();
    // An executor's writes are synchronous, so one whole turn of the event loop reads them. That takes two waits.
    for (let turn = 0; turn < 2 && relays.length > 0; turn++) await nextTurn();
    for (const relay of relays) {
      relay.#hurries--;
      if (isIdle) relay.#release();
    }
    for (const name of [...written]) {
      if (process[name].writableLength > 0) await write(name, '');
      if (process[name].writableLength === 0) written.delete(name);
    }
  }

  /** Stops holding the executor back, as when it has ended and its last words must be read. */
  hurry(): void {
    this.#hurries++;
    this.#source.resume();
  }

  #take(chunk: Buffer): void {
    const end = chunk.lastIndexOf(NEWLINE) + 1;
    if (end > 0) {
      this.#unfinished.push(chunk.subarray(0, end));
      this.#release();
    }
    if (end === chunk.length) return;
    this.#unfinished.push(chunk.subarray(end));
    this.#timer ??= this.#releaseLater();
  }

  #releaseLater(): NodeJS.Timeout {
    const timer = setTimeout(async () => {
      // The rest of the line may be waiting to be read, because the driver was busy or the source is paused.
      const wasPaused = this.#source.isPaused();
      await nextTurn();
      if (this.#timer !== timer) return;
      if (wasPaused) timer.refresh();
      else this.#release();
    }, UNFINISHED_LINE_MS);
    return timer.unref();
  }

  #release(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    if (this.#unfinished.length === 0) return;
    const caughtUp = write(this.#name, Buffer.concat(this.#unfinished.splice(0)));
    if (!caughtUp || this.#hurries > 0) return;
    this.#source.pause();
    void caughtUp.then(() => {
      this.#timer?.refresh();
      this.#source.resume();
    });
  }
}
