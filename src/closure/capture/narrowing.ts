import { types } from 'node:util';
import { chainOf, isNativeCode, kindOfPrototype, sourceOf } from '../../serializer/natives.ts';
import type { Property } from '../../serializer/graph-writer.ts';
import { Lookup } from '../lookup.ts';
import { analyse, type Analysis } from './analyse.ts';
import { internalsOf } from './inspector.ts';
import { isUsers } from './origin.ts';
import { isPublicName, noUse, publicName, type Use } from './uses.ts';
import { LATE_EXPORT } from './variables.ts';

// A function that only names some members of an object gets a plain object with just those. The methods among them are
// followed, for what they name of `this`. If anything at all takes the object itself, it travels whole for everyone.

/** The most values of one function's captures that are remembered. Functions do not share a larger object. */
export const MAX_REMEMBERED_VALUES = 100_000;

/** Stands where a captured object would, until its turn comes to be written. */
export class Narrowed {
  readonly value: object;
  readonly use: Use;
  /** `module` narrows nothing but a module's exports. `privates` is for `this` in an arrow that names `#private` members. */
  readonly mode: 'any' | 'module' | 'privates';

  constructor(value: object, use: Use, mode: Narrowed['mode']) {
    this.value = value;
    this.use = use;
    this.mode = mode;
  }
}

export function narrowed(given: unknown, use: Use, mode: Narrowed['mode'] = 'any'): unknown {
  const value = !types.isProxy(given) && given instanceof Lookup ? Lookup.wholeOf(given) : given;
  return Object(value) !== value || (use.whole && mode !== 'privates')
    ? value
    : new Narrowed(value as object, use, mode);
}

/** The object that travels in place of `original`. */
export class StandIn {
  readonly original: object;
  /** What has been written of it. */
  readonly members = new Map<string, { readonly descriptor: PropertyDescriptor; readonly uses: Set<Use> }>();
  readonly uses = new Set<Use>();
  readonly isWhole: boolean;

  constructor(original: object, isWhole: boolean) {
    this.original = original;
    this.isWhole = isWhole;
  }
}

/** A method that is rebuilt outside its class, and finds the `#private` members of a stand-in under their public names. */
export class Detached {
  readonly method: object;

  constructor(method: object) {
    this.method = method;
  }
}

export interface Member {
  readonly key: string;
  /** An ordinary value, or a getter and a setter. */
  readonly descriptor: PropertyDescriptor;
  readonly use: Use;
}

const ORDINARY = { writable: true, enumerable: true, configurable: true };
const NOTHING = noUse();
const detachedMethods = new WeakMap<object, Detached>();

/** What one capture has learnt about narrowing, which outlasts each of its tries. */
export class Narrowing {
  /** Objects that turned out to be needed whole after a stand-in had been written. */
  readonly whole = new Set<object>();
  /** Objects whose members are read on the driver, even through a getter or a Proxy, since they cannot travel otherwise. */
  readonly readEarly = new Set<object>();
  /** The objects for which reading members on the driver would make a difference. */
  readonly hasGetters = new Set<object>();
  /** The members that tasks assign, as the tries so far have shown. */
  readonly #assigned = new Map<object, Set<string>>();
  readonly #reads = new Map<object, Map<string, unknown>>();

  /** The members that this use needs, or nothing if that cannot be told. */
  membersOf(object: object, use: Use, isModule: boolean): Member[] | undefined {
    if (this.whole.has(object)) return undefined;
    const isEarly = isModule || this.readEarly.has(object);
    if (!isEarly && !isOrdinary(object)) {
      if (!use.whole) this.hasGetters.add(object);
      return undefined;
    }
    const members: Member[] = [];
    const uses = new Set([use]);
    for (const { whole, members: named } of uses) {
      if (whole) return undefined;
      for (const [key, memberUse] of named) {
        const isRead = isEarly && !memberUse.assigned && (isModule || !this.#mustRunInTask(object, key));
        if (memberUse.assigned) this.#noteAssigned(object, key);
        const descriptor = isRead ? this.#read(object, key) : describe(object, key, isModule);
        if (!descriptor) return undefined;
        const isAccessor = !('value' in descriptor);
        if (isAccessor) this.hasGetters.add(object);
        // What a getter gives, or what is assigned later, may be any function.
        if (memberUse.called && (isAccessor || memberUse.assigned)) return undefined;
        if (memberUse.assigned && !isAccessor && !(descriptor.writable && descriptor.configurable)) return undefined;
        if (!isAccessor && !memberUse.called) {
          members.push({ key, use: memberUse, descriptor: { ...ORDINARY, value: descriptor.value } });
          continue;
        }
        const parts: PropertyDescriptor = isAccessor ? { get: descriptor.get, set: descriptor.set } : { ...ORDINARY };
        for (const part of isAccessor ? (['get', 'set'] as const) : (['value'] as const)) {
          const method: unknown = descriptor[part];
          const receiver = receiverIn(method, key, object, isModule);
          if (!receiver) return undefined;
          uses.add(receiver);
          parts[part] = outsideItsClass(method) as never;
        }
        members.push({ key, use: memberUse, descriptor: { ...parts, configurable: true } });
      }
    }
    return members;
  }

  exportsOf(namespace: object): Member[] {
    const use = { ...noUse(), whole: true };
    return Object.keys(namespace).flatMap((key) => ({ key, use, descriptor: this.#read(namespace, key) ?? ORDINARY }));
  }

  #noteAssigned(object: object, key: string): void {
    this.#assigned.set(object, (this.#assigned.get(object) ?? new Set<string>()).add(key));
  }

  /** Whether one reading of a getter on the driver cannot stand for all the readings in tasks. */
  #mustRunInTask(object: object, key: string): boolean {
    const getter = describe(object, key, false)?.get;
    if (!getter || !isUsers(getter)) return false;
    const named = [...(analysisOf(getter)?.receiver.members.keys() ?? [])];
    return VARYING.test(sourceOf(getter)) || named.some((name) => this.#assigned.get(object)?.has(name));
  }

  /** Each getter runs once, however often the capture is tried. */
  #read(object: object, key: string): PropertyDescriptor | undefined {
    if (isPublicName(key) && !(key in object)) return privateMember(object, key);
    const reads = this.#reads.get(object) ?? new Map<string, unknown>();
    if (!reads.has(key)) {
      try {
        reads.set(key, Reflect.get(object, key));
      } catch (error) {
        if (!(error instanceof ReferenceError || (error as Error | undefined)?.name === 'ReferenceError'))
          return undefined;
        reads.set(key, LATE_EXPORT);
      }
    }
    this.#reads.set(object, reads);
    return { ...ORDINARY, value: reads.get(key) };
  }
}

/** Whether all that a function can read of it is in its properties. */
function isOrdinary(object: object): boolean {
  if (typeof object === 'function' || types.isProxy(object)) return false;
  return (
    (chainOf(Object.getPrototypeOf(object) as object | null)
      .map(kindOfPrototype)
      .find(Boolean) ?? 'Object') === 'Object'
  );
}

/** Text that counts, or that asks for the time or for a random number. */
const VARYING = /\+\+|--|[-+]=|\b(?:Date|now|hrtime|random\w*)\b/;

function describe(object: object, key: string, isModule: boolean): PropertyDescriptor | undefined {
  if (isModule) return { ...ORDINARY, value: Reflect.get(object, key) };
  for (const link of chainOf(object)) {
    if (types.isProxy(link)) return undefined;
    const descriptor = Object.getOwnPropertyDescriptor(link, key);
    if (descriptor)
      return link === object || !('value' in descriptor) ? descriptor : inherited(descriptor.value, object);
  }
  return isPublicName(key) ? privateMember(object, key) : inherited(undefined, object);
}

/** Assigning to a member that the object does not own adds one. */
const inherited = (value: unknown, object: object): PropertyDescriptor => ({
  ...ORDINARY,
  value,
  writable: Object.isExtensible(object),
});

/** Gives nothing where a class and its base both have a member of this name. */
function privateMember(object: object, key: string): PropertyDescriptor | undefined {
  const { privateFields, privateMethods } = internalsOf(object);
  const found = [...privateFields, ...privateMethods].filter(([name]) => publicName(name.slice(1)) === key);
  return found.length === 1 ? { ...ORDINARY, value: found[0]![1] } : undefined;
}

export function analysisOf(fn: unknown): Analysis | undefined {
  try {
    return typeof fn === 'function' && !isNativeCode(fn) ? analyse(sourceOf(fn)) : undefined;
  } catch {
    // Packing the function gives the proper error.
    return undefined;
  }
}

/** What calling a member does with the object, or nothing if that cannot be told. */
function receiverIn(method: unknown, key: string, object: object, isModule: boolean): Use | undefined {
  if (typeof method !== 'function') return NOTHING;
  // This spares looking each export up, unless it could matter who wrote it.
  if (isModule && !isNativeCode(method) && !/\bthis\b/.test(sourceOf(method))) return NOTHING;
  if (isUsers(method)) return receiverOf(method);
  if (isModule) return key in Object.prototype ? undefined : NOTHING;
  // Members that are inherited from Node or a package are not analysed.
  if (!Object.hasOwn(object, key)) return undefined;
  if (isNativeCode(method)) return internalsOf(method).bound && NOTHING;
  return analysisOf(method)?.usesThis === false ? NOTHING : undefined;
}

/** What one of the program's functions does with the object on which it is called, or nothing if that cannot be told. */
export function receiverOf(method: object): Use | undefined {
  const analysis = analysisOf(method);
  if (analysis?.form === 'arrow' || analysis?.form === 'class') return NOTHING;
  return analysis?.toPublic && !analysis.usesSuper && !analysis.problem ? analysis.receiver : undefined;
}

export function outsideItsClass(method: unknown): unknown {
  const analysis = analysisOf(method);
  if (!analysis?.usesPrivate || !analysis.toPublic) return method;
  if (!detachedMethods.has(method as object)) detachedMethods.set(method as object, new Detached(method as object));
  return detachedMethods.get(method as object);
}

/** The properties to write for these members, with each value narrowed in its turn. */
export const propertiesOf = (members: readonly Member[]): Property[] =>
  members.map(({ key, descriptor, use }) => [
    key,
    'value' in descriptor ? { ...descriptor, value: narrowed(descriptor.value, use) } : descriptor,
  ]);
