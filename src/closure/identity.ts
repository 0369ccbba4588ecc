import { constructorOf } from '../serializer/natives.ts';

/** Every copy of a class has the id of the class that it was copied from. */
const ids = new WeakMap<object, string>();
const originals = new Map<string, WeakRef<object>>();
const collected = new FinalizationRegistry<string>((id) => originalOf(id) ?? originals.delete(id));

export const typeIdOf = (prototype: object): string | undefined => ids.get(prototype);

/** The prototype that the program itself made, if this is the process where it did. */
export function originalOf(id: string | undefined): object | undefined {
  return id === undefined ? undefined : originals.get(id)?.deref();
}

const countsByFingerprint = new Map<string, number>();

/** Classes with the same fingerprint are told apart by the order in which they were first sent. */
export function registerOriginal(prototype: object, fingerprint: string): string {
  const ordinal = countsByFingerprint.get(fingerprint) ?? 0;
  countsByFingerprint.set(fingerprint, ordinal + 1);
  const id = `${fingerprint}.${ordinal.toString(36).padStart(4, '0')}`;
  ids.set(prototype, id);
  originals.set(id, new WeakRef(prototype));
  collected.register(prototype, id);
  return id;
}

function hasInstance(this: { prototype: object }, value: unknown): boolean {
  if (Function.prototype[Symbol.hasInstance].call(this, value)) return true;
  const id = ids.get(this.prototype);
  if (id === undefined || Object(value) !== value) return false;
  for (let link = Object.getPrototypeOf(value); link !== null; link = Object.getPrototypeOf(link)) {
    if (ids.get(link) === id) return true;
  }
  return false;
}

export const isBrandCheck = (value: unknown): boolean => value === hasInstance;

/** Makes `instanceof` accept instances of every other copy of the class. */
export function brand(prototype: object, id: string, type: object | undefined = constructorOf(prototype)): void {
  ids.set(prototype, id);
  if (type && Reflect.get(type, Symbol.hasInstance) === Function.prototype[Symbol.hasInstance]) {
    Reflect.defineProperty(type, Symbol.hasInstance, { value: hasInstance, configurable: true });
  }
}
