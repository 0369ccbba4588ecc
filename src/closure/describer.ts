import type { TypeDescription } from '../serializer/format.ts';

/** Looks into the classes of records. That takes a parser and the inspector, so an executor loads it only on demand. */
export interface Describer {
  /** Describes a prototype, or a value for which `isPackagesOwn` holds. */
  describe(value: WeakKey): TypeDescription;
  /** Why a copy of the instance would lack some of its state, as a noun phrase, if it would. */
  hiddenState(instance: object, prototype: object): string | undefined;
  /** The entries that the instance's package has for it in weak collections, which can be described. */
  weakEntriesOf(instance: object, prototype: object): [collection: object, key: object, value: unknown][];
  /** Whether it is, or inherits from, a prototype of a package. */
  isForeign(prototype: object): boolean;
  isInternal(prototype: object): boolean;
  /** Whether a function, a symbol or a marker, which a record holds in `holder`, belongs to a package and can be described. */
  isPackagesOwn(value: WeakKey, holder: object | undefined): boolean;
  /** The value of a module-level variable that a function sees. */
  variableSeenBy(fn: object, name: string, mayChange: boolean): unknown;
}

export let describer: Describer | undefined;

export function installDescriber(installed: Describer): void {
  describer = installed;
}

export async function loadDescriber(): Promise<void> {
  describer = (await import('./capture/describe.ts')).classDescriber;
}

/** Classes that were built from a description keep it. `hidden` says whether instances have private members. */
export const knownTypes = new WeakMap<WeakKey, { readonly description: TypeDescription; readonly hidden: boolean }>();
