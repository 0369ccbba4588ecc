import { chainOf, constructorOf } from './natives.ts';

/** Only code inside a class reaches its private members, so a rebuilt class hands out a reader and writer for each. */
type Access = Record<string, readonly [(target: object) => unknown, (target: object, value: unknown) => void]>;

const exposed = new WeakMap<object, { readonly instance: Access; readonly statics: Access }>();

/** Capture adds lines to the text of a class with private members, and those lines call this object. */
export const privateHook = {
  /** While set, a constructor adds its class's members, uninitialised, and stops before any of the user's code. */
  on: false,
  stop(instance: object): void {
    if (this.on) throw instance;
  },
  expose(type: object, instance: Access, statics: Access): void {
    exposed.set(type, { instance, statics });
  },
};

/** An argument that any parameter list can take apart, so that no default value is evaluated. */
const ANYTHING: unknown = new Proxy(
  {},
  { get: (_, key) => (key === Symbol.iterator ? () => Array<unknown>(32).fill(ANYTHING).values() : ANYTHING) },
);

/** Base class first. */
function classesWithPrivates(prototype: object | null): object[] {
  return chainOf(prototype)
    .flatMap((link) => constructorOf(link) ?? [])
    .filter((type) => Object.keys(exposed.get(type)?.instance ?? {}).length > 0)
    .reverse();
}

export const hasExposedPrivates = (prototype: object): boolean => classesWithPrivates(prototype).length > 0;

/** Gives an object the private members of its classes. Only a base class cannot adopt one, and makes its own. */
export function withPrivateMembers(blank: object, prototype: object): object {
  let instance = blank;
  const before = new Set(Reflect.ownKeys(blank));
  for (const type of classesWithPrivates(prototype)) {
    const base = Object.getPrototypeOf(type) as object;
    Object.setPrototypeOf(type, function () {
      return instance;
    });
    privateHook.on = true;
    try {
      Reflect.construct(type as new () => object, Array<unknown>(32).fill(ANYTHING));
    } catch (thrown) {
      if (thrown !== instance && Object.getPrototypeOf(thrown) !== Reflect.get(type, 'prototype')) throw thrown;
      instance = thrown as object;
    } finally {
      privateHook.on = false;
      Object.setPrototypeOf(type, base);
    }
  }
  for (const key of Reflect.ownKeys(instance).reverse()) if (!before.has(key)) Reflect.deleteProperty(instance, key);
  return instance;
}

function accessesOf(target: object): Access[] {
  if (typeof target === 'function') return [exposed.get(target)?.statics ?? {}];
  return classesWithPrivates(Object.getPrototypeOf(target) as object).map((type) => exposed.get(type)!.instance);
}

/** A class and its base may use one name, so the key starts with the count of earlier uses, as in `0#size`. */
export function setPrivate(target: object, key: string, value: unknown): void {
  const name = key.slice(key.indexOf('#'));
  accessesOf(target)
    .filter((access) => name in access)
    [parseInt(key)]![name]![1](target, value);
}

/** Stands for `this` where an arrow function, now outside its class, names a private member. */
export function privateView(target: object): object {
  const view = {};
  for (const [name, [read, write]] of accessesOf(target).flatMap((access) => Object.entries(access))) {
    const member: PropertyDescriptor = {
      configurable: true,
      set: (value) => write(target, value),
      get() {
        const value = read(target);
        return typeof value === 'function' && value.prototype === undefined ? value.bind(target) : value;
      },
    };
    // Rebuilt code spells `#size` as `þsize`. In class descriptions that object files hold, it may be `size`.
    Object.defineProperties(view, { [name.replace('#', 'þ')]: member, [name.slice(1)]: member });
  }
  return view;
}
