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
  ].map((item) => fc.array(item, { maxLength: 80, size: 'max' })),
);

/** Text that differs for any two values that a program could tell apart, other than by identity. */
export function portrait(value) {
  if (typeof value === 'string') return JSON.stringify(value);
  if (typeof value !== 'object' || value === null) return `${typeof value} ${Object.is(value, -0) ? '-0' : value}`;
  if (value instanceof Date) return `date ${value.getTime()}`;
  const fields = Object.entries(value).map(([name, field]) => `${JSON.stringify(name)}: ${portrait(field)}`);
  return `${Object.getPrototypeOf(value).constructor.name} ${Array.isArray(value) ? value.length : ''} {${fields}}`;
}

/** Text that is the same exactly for keys that are equal by value. */
export function identity(key) {
  if (typeof key !== 'object' || key === null || key instanceof Date) return portrait(key === 0 ? 0 : key);
  const fields = Object.keys(key).sort().map((name) => `${JSON.stringify(name)}: ${identity(key[name])}`);
  return `${Object.prototype.toString.call(key)} {${fields}}`;
}
