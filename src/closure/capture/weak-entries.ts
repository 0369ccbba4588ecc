import { types } from 'node:util';

/**
 * A WeakMap or WeakSet cannot be listed, but it can be asked about each object that travels, and no task could ask it about
 * any other.
 */
export class WeakEntries {
  /** For each collection, how many of the objects it has been asked about. */
  readonly #asked = new Map<object, number>();

  add(collection: object): void {
    if (!this.#asked.has(collection)) this.#asked.set(collection, 0);
  }

  get isEmpty(): boolean {
    return this.#asked.size === 0;
  }

  /** The entries not given before. `objects` only grows from one call to the next. */
  take(objects: readonly unknown[]): [collection: object, key: object, value: unknown][] {
    const entries: [object, object, unknown][] = [];
    for (const [collection, start] of this.#asked) {
      const map = types.isWeakMap(collection) ? collection : undefined;
      for (const key of objects.slice(start) as object[]) {
        if ((collection as WeakSet<object>).has(key)) entries.push([collection, key, map?.get(key)]);
      }
      this.#asked.set(collection, objects.length);
    }
    return entries;
  }
}
