import { hasNoNames, hasNoSymbols } from './plain.ts';

/** The most that a Set can hold. */
const MAX_OBJECTS = 2 ** 24;

/**
 * Columns copy an object once for each reference to it, and leave out keys that are symbols. Plain data may be treated
 * so, but an instance, a Set or a Map may depend on either. This checks that a batch would lose nothing in that way.
 */
export class TreeCheck {
  /** Checking is put off until it is asked for, so that plain data does not pay for it. */
  readonly #unchecked: (readonly object[])[] = [];
  #seen: Set<object> | undefined;

  /** Takes in a column of objects of one kind. */
  add(objects: readonly object[]): void {
    this.#unchecked.push(objects);
  }

  /** Whether the objects so far are all different, and have nothing that their columns would leave out. */
  holds(): boolean {
    return this.#unchecked.splice(0).every((objects) => this.#areNew(objects) && this.#areWhole(objects));
  }

  #areNew(objects: readonly object[]): boolean {
    this.#seen ??= new Set();
    const seen = this.#seen;
    if (seen.size + objects.length > MAX_OBJECTS) return false;
    const expected = seen.size + objects.length;
    for (let i = 0; i < objects.length; i++) seen.add(objects[i]!);
    return seen.size === expected;
  }

  #areWhole(objects: readonly object[]): boolean {
    const first = objects[0];
    if (Array.isArray(first)) return true;
    if (ArrayBuffer.isView(first)) return this.#ownTheirBytes(objects as ArrayBufferView[]);
    if (first instanceof Date && !objects.every(hasNoNames)) return false;
    return objects.every(hasNoSymbols);
  }

  /** A Buffer that is a part of a pool always travels without the rest of it. */
  #ownTheirBytes(views: readonly ArrayBufferView[]): boolean {
    const isWhole = (view: ArrayBufferView): boolean => view.byteLength === view.buffer.byteLength;
    if (!views.every((view) => isWhole(view) || Buffer.isBuffer(view))) return false;
    return this.#areNew(views.filter(isWhole).map(({ buffer }) => buffer));
  }
}
