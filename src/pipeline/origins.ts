import type { Place } from '../io/contract.ts';

/** Where a record was read. */
export interface Origin {
  readonly file: string;
  /** Works out the record's place in the file, which may take reading. Absent once that has been lost track of. */
  readonly findPlace?: () => Promise<Place>;
}

/** Gives the origin of the record at an index of one batch. It is called only after a failure. */
export type Locator = (index: number) => Origin | undefined;

/** Knows which file each batch of an attempt came from, so that nothing has to be kept for each record. */
export class Origins {
  /** The last error that was thrown over one record. */
  blamed: { readonly error: unknown; readonly origin: Origin | undefined } | undefined;
  readonly #locators = new WeakMap<object, Locator>();

  note(batch: object, locator: Locator): void {
    this.#locators.set(batch, locator);
  }

  locatorOf(batch: object): Locator | undefined {
    return this.#locators.get(batch);
  }

  blame(error: unknown, batch: object, index: number): void {
    this.blamed = { error, origin: this.locatorOf(batch)?.(index) };
  }
}

/** For records made one for one from those of a batch, starting at an offset. */
export const shifted =
  (locator: Locator, offset: number): Locator =>
  (index) =>
    locator(offset + index);

/** For records made in any other way from the first `count` of a batch. They keep the file, if those all have the same. */
export const fileOnly =
  (locator: Locator, count: number): Locator =>
  () => {
    const [file, ...others] = new Set(Array.from({ length: count }, (_, index) => locator(index)?.file));
    return file === undefined || others.length > 0 ? undefined : { file };
  };
