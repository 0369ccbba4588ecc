import { types } from 'node:util';

/** Built-in objects with internal state that can be read out and put back. */
interface Native {
  /** Plain data from which `create` makes an equal object, or undefined if there is none. */
  readonly state?: (value: never) => unknown;
  readonly create: (state: never) => object;
  /** Its own properties are internal to Node, and are not copied. */
  readonly opaque?: true;
}

type Formatter = { resolvedOptions(): { locale: string } };
type Constructor = new (...args: unknown[]) => object;

const globals = globalThis as unknown as Record<string, Constructor>;

const boxed: Native = { state: (value: object) => value.valueOf(), create: Object, opaque: true };

const text = (kind: string): Native => ({
  state: String,
  create: (state: string) => new globals[kind]!(state),
  opaque: true,
});

const error = (kind: string): Native => ({
  create() {
    const made = new globals[kind]!(...(kind === 'AggregateError' ? [[]] : []));
    for (const key of Reflect.ownKeys(made)) Reflect.deleteProperty(made, key);
    return made;
  },
});

const formatter = (kind: string): Native => ({
  state: (value: Formatter) => ({ ...value.resolvedOptions() }),
  create: (state: { locale: string }) => new (Reflect.get(Intl, kind) as Constructor)(state.locale, state),
  opaque: true,
});

const SAMPLE_TIMES = [Date.UTC(2001, 1, 3, 0, 4, 5, 6), Date.UTC(2012, 10, 23, 12, 34, 56), Date.UTC(2003, 6, 8, 19)];

/**
 * `resolvedOptions()` describes the pattern that was chosen rather than what was asked for: its `hour12` overrides its
 * `hourCycle`, a Japanese long month reads as numeric, and the Spanish word `de` as a day. So options are tried until
 * some format alike.
 */
function dateFormatState(format: Intl.DateTimeFormat): object | undefined {
  const { locale, ...resolved } = { ...format.resolvedOptions(), hour12: undefined };
  const unpadded = Object.entries(resolved).map(([key, value]) => [key, value === '2-digit' ? 'numeric' : value]);
  const months = resolved.month ? [{}, { month: 'long' }, { month: 'short' }, { day: undefined }] : [{}];
  return [resolved, Object.fromEntries(unpadded) as object]
    .flatMap((options) => months.map((month) => ({ locale, ...options, ...month })))
    .find((options) => {
      const copy = new Intl.DateTimeFormat(locale, options as Intl.DateTimeFormatOptions);
      return SAMPLE_TIMES.every((time) => copy.format(time) === format.format(time));
    });
}

const ERRORS = ['Error', 'TypeError', 'RangeError', 'SyntaxError', 'ReferenceError', 'EvalError', 'URIError'];
const FORMATTERS = [
  ...['Collator', 'DisplayNames', 'DurationFormat', 'ListFormat'],
  ...['NumberFormat', 'PluralRules', 'RelativeTimeFormat', 'Segmenter'],
];

export const NATIVES: Readonly<Record<string, Native>> = {
  Object: { create: () => ({}) },
  Array: { state: (value: unknown[]) => value.length, create: (length: number) => new Array<unknown>(length) },
  Map: { create: () => new Map() },
  Set: { create: () => new Set() },
  Date: { state: (value: Date) => Date.prototype.getTime.call(value), create: (time: number) => new Date(time) },
  RegExp: {
    state: ({ source, flags }: RegExp) => [source, flags],
    create: ([source, flags]: [string, string]) => new RegExp(source, flags),
  },
  Number: boxed,
  String: boxed,
  Boolean: boxed,
  BigInt: boxed,
  URL: text('URL'),
  URLSearchParams: text('URLSearchParams'),
  TextEncoder: { create: () => new TextEncoder(), opaque: true },
  TextDecoder: {
    state: ({ encoding, fatal, ignoreBOM }: InstanceType<typeof TextDecoder>) => [encoding, { fatal, ignoreBOM }],
    create: ([encoding, options]: [string, object]) => new TextDecoder(encoding, options),
    opaque: true,
  },
  DOMException: {
    state: ({ message, name, stack }: Error) => [message, name, stack],
    create: ([message, name, stack]: string[]) =>
      Object.defineProperty(new DOMException(message, name), 'stack', { value: stack, writable: true }),
    opaque: true,
  },
  ...Object.fromEntries([...ERRORS, 'AggregateError', 'SuppressedError'].map((kind) => [kind, error(kind)])),
  ...Object.fromEntries(FORMATTERS.map((kind) => [kind, formatter(kind)])),
  Locale: { state: String, create: (tag: string) => new Intl.Locale(tag), opaque: true },
  DateTimeFormat: { ...formatter('DateTimeFormat'), state: dateFormatState },
};

/** Objects of these kinds have internal slots, which an object that merely inherits from the prototype lacks. */
const SLOTS: Readonly<Record<string, (value: object) => boolean>> = {
  Array: Array.isArray,
  Map: types.isMap,
  Set: types.isSet,
  Date: types.isDate,
  RegExp: types.isRegExp,
};

const VIEW = /^(?:(?:Big)?(?:Int|Uint|Float)\d+(?:Clamped)?Array|DataView|Buffer|ArrayBuffer)$/;

export const isViewKind = (kind: string): boolean => VIEW.test(kind);

export const hasSlots = (kind: string, value: object): boolean => SLOTS[kind]?.(value) ?? true;

export const isWeakCollection = (value: unknown): value is object => types.isWeakMap(value) || types.isWeakSet(value);

export const sourceOf = (fn: object): string => Function.prototype.toString.call(fn);

export const isNativeCode = (fn: object): boolean => /^function [^{]*\{\s*\[native code\]\s*\}$/.test(sourceOf(fn));

/** The function whose `prototype` this is. */
export function constructorOf(prototype: object): Constructor | undefined {
  const candidate: unknown = Object.getOwnPropertyDescriptor(prototype, 'constructor')?.value;
  return typeof candidate === 'function' && candidate.prototype === prototype ? (candidate as Constructor) : undefined;
}

/** The object itself, then its prototypes. */
export function chainOf(start: object | null): object[] {
  const chain = [];
  for (let link = start; link !== null; link = Object.getPrototypeOf(link) as object | null) chain.push(link);
  return chain;
}

const kinds = new WeakMap<object, string | undefined>();

/** The name of the built-in type, if it is one that can be copied. It may belong to another realm, as under Jest. */
export function kindOfPrototype(prototype: object): string | undefined {
  if (!kinds.has(prototype)) {
    const type = constructorOf(prototype);
    const name = typeof type?.name === 'string' ? type.name : '';
    const known = Object.hasOwn(NATIVES, name) || isViewKind(name);
    kinds.set(prototype, known && (type === globals[name] || isNativeCode(type!)) ? name : undefined);
  }
  return kinds.get(prototype);
}

/** A noun phrase for messages, such as `a Socket`. */
export function nounFor(value: object): string {
  if (types.isGeneratorObject(value)) return 'a running generator';
  const tag: unknown = Reflect.get(value, Symbol.toStringTag);
  const type = chainOf(Object.getPrototypeOf(value) as object | null)
    .map(constructorOf)
    .find(Boolean);
  const name = typeof tag === 'string' ? tag : type?.name || 'object';
  return `${/^[aeio]/i.test(name) ? 'an' : 'a'} ${name}`;
}
