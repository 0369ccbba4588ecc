import type { LogLine } from '../../log.ts';
import { Model } from './model.ts';

const RETRY_MS = 1000;
/** How long lines are read before the browser gets a turn. */
const SLICE_MS = 20;

const pause = (ms: number): Promise<void> => new Promise((resolve) => setTimeout(resolve, ms));

/** Reads the log from the server into a model. A live log goes on until its context stops. */
export class Feed {
  model = new Model();
  status: 'connecting' | 'live' | 'stopped' | 'disconnected' | 'loading' | 'replay' = 'connecting';
  /** Why the server last refused. */
  refusal: string | undefined;
  /** The numbers of the lines that could not be read, apart from a last one that was cut short. */
  unreadable: number[] = [];
  readonly #token = new URLSearchParams(location.search).get('token');
  readonly #sent = new Set<string>();
  readonly #onChange: () => void;

  constructor(onChange: () => void) {
    this.#onChange = onChange;
  }

  async run(): Promise<void> {
    while (this.status !== 'stopped' && this.status !== 'replay') {
      if (this.status === 'disconnected') await pause(RETRY_MS);
      const isWhole = await this.#read().catch(() => false);
      if (this.status === 'loading' && isWhole) this.status = 'replay';
      else this.status = this.model.hasEnded ? 'stopped' : 'disconnected';
      this.#onChange();
    }
  }

  /** Sends a command such as `cancel/3`. Gives the reason if it was not done. */
  async send(command: string): Promise<string | undefined> {
    this.#sent.add(command);
    const request = { method: 'POST', headers: { authorization: `Bearer ${this.#token}` } };
    const response = await fetch(command, request).catch(() => undefined);
    if (response?.ok) return undefined;
    this.#sent.delete(command);
    return (await response?.text()) ?? 'The program cannot be reached.';
  }

  /** Whether a command is on its way, or has been accepted. */
  hasSent(command: string): boolean {
    return this.#sent.has(command);
  }

  async #read(): Promise<boolean> {
    const response = await fetch(`log${location.search}`);
    this.refusal = response.ok ? undefined : await response.text();
    if (!response.ok) return false;
    this.status = response.headers.get('stagelet-mode') === 'live' ? 'live' : 'loading';
    this.model = new Model();
    this.unreadable = [];
    const reader = response.body!.pipeThrough(new TextDecoderStream()).getReader();
    let rest = '';
    let lineNumber = 0;
    let restedAt = performance.now();
    for (let chunk; !(chunk = await reader.read()).done; this.#onChange()) {
      const lines = (rest + chunk.value).split('\n');
      rest = lines.pop()!;
      for (const text of lines) {
        lineNumber++;
        if (!this.#apply(text)) this.unreadable.push(lineNumber);
        if (lineNumber % 256 > 0 || document.hidden || performance.now() - restedAt < SLICE_MS) continue;
        await pause(0);
        restedAt = performance.now();
      }
    }
    this.#apply(rest);
    return true;
  }

  #apply(text: string): boolean {
    try {
      if (text.trim() !== '') this.model.apply(JSON.parse(text) as LogLine);
      return true;
    } catch {
      return false;
    }
  }
}
