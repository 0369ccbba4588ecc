import * as fc from 'fast-check';

export const settings = { seed: 7, numRuns: 300 };

const textOf = (units, maxLength) => fc.string({ unit: fc.constantFrom(...units), maxLength, size: 'max' });

/** Few distinct code units, so that strings often share prefixes; among them the edges of each width. */
export const texts = fc.oneof(
  textOf(['\0', 'a', 'b', '\xff'], 10),
  textOf(['\0', 'a', '\u0100', '\ud83d', '\ude00', '\uffff'], 6),
  textOf(['a', 'b'], 6).map((tail) => `https://example.org/${tail}`),
);

export const numbers = fc.oneof(
  fc.integer({ min: -2, max: 2 }),
  fc.integer(),
  fc.double(),
  fc.nat(20).map((n) => 1.7e12 + n),
  fc.nat(20).map((n) => -1.7e12 - n),
  fc.constantFrom(-0, NaN, Infinity, -Infinity, 255, 256, 65_535, 65_536, 2 ** 31),
);

export const dates = fc.oneof(fc.date(), fc.nat(2).map((time) => new Date(time)));

export const leaves = [
  texts,
  numbers,
  dates,
  fc.boolean(),
  fc.constantFrom(null, undefined),
  fc.oneof(fc.bigInt(-2n, 2n), fc.bigInt()),
  fc.uint8Array({ maxLength: 2, max: 1 }),
];

const names = fc.constantFrom('a', 'b', 'c', '1', '', '__proto__', 'constructor', '"}\n');

export const values = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    fc.oneof(...leaves),
    fc.array(tie('value'), { maxLength: 3 }),
    fc.array(fc.tuple(names, tie('value')), { maxLength: 3 }).map(Object.fromEntries),
  ),
})).value;

/** Lists whose items mostly have one type, as a batch's do. */
export const lists = fc.oneof(
  ...[
    ...leaves,
    values,
    fc.integer(),
    fc.tuple(texts, numbers),
    fc.tuple(values, dates),
    fc.array(numbers, { maxLength: 4 }),
    fc.record({ id: fc.nat(3), name: fc.option(texts) }, { noNullPrototype: true }),
    fc.tuple(numbers, texts, fc.boolean()).map(([a, b, isTurned]) => (isTurned ? { b, a } : { a, b })),
  ].map((item) => fc.array(item, { maxLength: 80, size: 'max' })),
);

export class Item {
  describe() {
    return Object.keys(this).join();
  }
}

/** Its prototype has what an assignment to a field of the same name would trip over. */
export class Guarded extends Item {
  set a(_value) {
    throw new Error('A setter ran.');
  }
}
Guarded.prototype.assigned = 1;

const instanceOf = (type, fields) =>
  Object.create(type.prototype, Object.getOwnPropertyDescriptors(Object.fromEntries(fields)));

const { rich } = fc.letrec((tie) => ({
  rich: fc.oneof(
    { maxDepth: 3 },
    fc.oneof(...leaves),
    fc.array(tie('rich'), { maxLength: 2 }),
    fc.record({ a: tie('rich') }, { noNullPrototype: true }),
    fc.array(tie('rich'), { maxLength: 3 }).map((elements) => new Set(elements)),
    fc.array(fc.tuple(tie('rich'), tie('rich')), { maxLength: 2 }).map((entries) => new Map(entries)),
    fc.tuple(fc.constantFrom(Item, Guarded), fc.array(fc.tuple(names, tie('rich')), { maxLength: 3 })).map((made) => instanceOf(...made)),
  ),
}));

/** Lists with instances, Sets and Maps in them, in which no object occurs twice. */
export const richLists = fc.oneof(
  fc.array(rich, { maxLength: 12, size: 'max' }),
  fc.tuple(fc.constantFrom(Item, Guarded), fc.uniqueArray(names, { maxLength: 3 }), fc.array(fc.oneof(...leaves), { maxLength: 40, size: 'max' }))
    .map(([type, fields, items]) => items.map((item) => instanceOf(type, fields.map((name) => [name, structuredClone(item)])))),
);

/** Text that differs for any two values that a program could tell apart, other than by identity. */
export function portrait(value) {
  if (typeof value === 'string') return JSON.stringify(value);
  if (typeof value !== 'object' || value === null) return `${typeof value} ${Object.is(value, -0) ? '-0' : value}`;
  if (value instanceof Date) return `date ${value.getTime()}`;
  if (value instanceof Set || value instanceof Map) return `${value.constructor.name} ${portrait([...value])}`;
  const fields = Object.entries(value).map(([name, field]) => `${JSON.stringify(name)}: ${portrait(field)}`);
  return `${Object.getPrototypeOf(value).constructor.name} ${Array.isArray(value) ? value.length : ''} {${fields}}`;
}

/** Text that is the same exactly for keys that are equal by value. */
export function identity(key) {
  if (typeof key !== 'object' || key === null || key instanceof Date) return portrait(key === 0 ? 0 : key);
  const fields = Object.keys(key).sort().map((name) => `${JSON.stringify(name)}: ${identity(key[name])}`);
  return `${Object.prototype.toString.call(key)} {${fields}}`;
}
