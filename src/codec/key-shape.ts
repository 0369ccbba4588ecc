import * as kinds from './key-kind.ts';
import { sortedNamesOf } from './order.ts';
import { type Fields, sameNames } from './plain.ts';

/** Keys with more parts than this are compared whole, since their first few mostly settle it. */
const MAX_PARTS = 8;

/** The positions of an array or the names of an object, in the order in which their values are compared. */
type Parts = readonly (number | string)[];

/** What compound keys have in common if their order is that of their parts alone. */
export class KeyShape {
  readonly parts: Parts;
  readonly #kind: number;
  readonly #className: string | undefined;

  private constructor(kind: number, parts: Parts, className: string | undefined) {
    this.parts = parts;
    this.#kind = kind;
    this.#className = className;
  }

  /** The shape that all the keys have, if they are small arrays, objects or instances that are alike. */
  static of(keys: readonly unknown[]): KeyShape | undefined {
    const first = keys[0] as object;
    const kind = kinds.kindOf(first, 0);
    if (kind !== kinds.ARRAY && kind !== kinds.OBJECT && kind !== kinds.INSTANCE) return undefined;
    if (Array.isArray(first) && first.length > MAX_PARTS) return undefined;
    const parts = Array.isArray(first) ? [...first.keys()] : sortedNamesOf(first);
    const shape = new KeyShape(kind, parts, kind === kinds.INSTANCE ? kinds.classNameOf(first) : undefined);
    return parts.length <= MAX_PARTS && keys.every((key) => shape.#fits(key)) ? shape : undefined;
  }

  /** The part that is compared first, or undefined if the key has another shape. */
  firstPartOf(key: unknown): unknown {
    try {
      return this.parts.length > 0 && this.#fits(key) ? (key as Fields)[this.parts[0]!] : undefined;
    } catch (error) {
      throw kinds.explain(error, key);
    }
  }

  #fits(key: unknown): boolean {
    if (this.#kind === kinds.ARRAY) return Array.isArray(key) && key.length === this.parts.length;
    if (kinds.kindOf(key, 0) !== this.#kind) return false;
    if (this.#kind === kinds.INSTANCE && kinds.classNameOf(key as object) !== this.#className) return false;
    const names = sortedNamesOf(key as object);
    return names === this.parts || sameNames(names, this.parts as string[]);
  }
}
