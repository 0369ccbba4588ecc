/** Lets transfers through in turn, while those under way stay within a number of bytes. One alone may be of any size. */
export class Window {
  readonly #limitBytes: number;
  readonly #waiting: { bytes: number; begin(): void }[] = [];
  #usedBytes = 0;

  constructor(limitBytes: number) {
    this.#limitBytes = limitBytes;
  }

  async pass<T>(bytes: number, transfer: () => Promise<T>): Promise<T> {
    await new Promise<void>((begin) => {
      this.#waiting.push({ bytes, begin });
      this.#admit();
    });
    try {
      return await transfer();
    } finally {
      this.#usedBytes -= bytes;
      this.#admit();
    }
  }

  #admit(): void {
    for (; this.#waiting.length > 0; this.#waiting.shift()) {
      const next = this.#waiting[0]!;
      if (this.#usedBytes > 0 && this.#usedBytes + next.bytes > this.#limitBytes) return;
      this.#usedBytes += next.bytes;
      next.begin();
    }
  }
}
