import type { RowGroup, SchemaElement } from 'hyparquet';
import type { ComparisonOperator, Condition, FieldTest } from '../../../closure/outline.ts';
import type { Reading } from './leaf-type.ts';
import { annotationOf, leafType } from './values.ts';

// Tells from the statistics of a row group that a filter would drop every row of it, and do nothing else. The filter is
// JavaScript, in which `null < 1` holds and `NaN != NaN`, so JavaScript's own operators are applied to the bounds.

type Statistics = NonNullable<RowGroup['columns'][number]['meta_data']>['statistics'];

/** Has hyparquet leave the bounds as they are stored. Its text would lose a byte order mark, and garble a cut character. */
const asStored = <T>(stored: T): T => stored;
export const STORED_BOUNDS = {
  stringFromBytes: asStored,
  dateFromDays: asStored,
  timestampFromMilliseconds: asStored,
  timestampFromMicroseconds: asStored,
  timestampFromNanoseconds: asStored,
};

/** All the values that a field may have in one row group. None of them throws when it is compared. */
export interface PossibleValues {
  readonly listed: readonly unknown[];
  /** The bounds of any others: numbers, bigints, dates, or the UTF-8 of strings. */
  readonly range?: readonly [min: unknown, max: unknown] | 'unknown';
}

/** The answers that a condition may give. */
type Answers = readonly boolean[];
const EITHER: Answers = [true, false];

const OPERATORS: Readonly<Record<ComparisonOperator, (a: never, b: never) => boolean>> = {
  '<': (a, b) => a < b,
  '<=': (a, b) => a <= b,
  '>': (a, b) => a > b,
  '>=': (a, b) => a >= b,
  '==': (a, b) => a == b,
  '!=': (a, b) => a != b,
  '===': (a, b) => a === b,
  '!==': (a, b) => a !== b,
};

const holds = (a: unknown, operator: ComparisonOperator, b: unknown): boolean =>
  OPERATORS[operator](a as never, b as never);

/** What a column at the top of the schema may hold. Undefined if comparing its values may throw, as objects' can. */
export function possibleValues(
  element: SchemaElement,
  statistics: Statistics,
  rows: bigint,
  reading: Reading,
): PossibleValues | undefined {
  const { type, name, repetition_type: repetition } = element;
  if (!type || repetition === 'REPEATED') return undefined;
  const kind = annotationOf(element, name)?.type;
  const { toObject } = leafType(element, name, { ...reading, warn: undefined });
  const isDate = toObject !== undefined && (kind === 'DATE' || kind === 'TIMESTAMP');
  if (toObject && !isDate) return undefined;
  // The older `min` and `max` were sorted wrongly for some types, and are not trusted.
  const { min_value: min, max_value: max, null_count: nulls, is_max_value_exact: isMaxExact } = statistics ?? {};
  const listed: unknown[] = repetition === 'REQUIRED' || nulls === 0n ? [] : [null];
  if (listed.length > 0 && nulls === rows) return { listed };
  const unknown = { listed: [null], range: 'unknown' } as const;
  if (min === undefined || max === undefined) return unknown;

  if (type === 'BOOLEAN' && !kind) return { listed: [...listed, min, max] };
  if (type === 'BYTE_ARRAY' && kind === 'STRING' && min instanceof Uint8Array && max instanceof Uint8Array) {
    // No byte of UTF-8 is as great as 255, so this is a bound even if the writer only cut the greatest value short.
    const greatest = isMaxExact === false ? Buffer.concat([max, Uint8Array.of(255)]) : max;
    return Buffer.compare(min, max) <= 0 ? { listed, range: [min, greatest] } : unknown;
  }
  const isNumeric = [min, max].every((bound) => typeof bound === 'number' || typeof bound === 'bigint');
  // A bound that is NaN fails the comparison too.
  if (!isNumeric || !(min <= max)) return unknown;
  // Bounds leave NaN out.
  if (type === 'FLOAT' || type === 'DOUBLE') return { listed: [...listed, NaN], range: [min, max] };
  if (type !== 'INT32' && type !== 'INT64') return unknown;
  if (!isDate) return !kind || kind === 'INTEGER' ? { listed, range: [min, max] } : unknown;
  try {
    return { listed, range: [toObject(min as never), toObject(max as never)] };
  } catch {
    // Reading the row group will report the date that is out of range.
    return undefined;
  }
}

/** What a comparison with a constant gives for the values from `min` to `max`, which must be in JavaScript's order. */
function answersBetween(min: unknown, max: unknown, operator: ComparisonOperator, constant: unknown): Answers {
  const atEnds = [min, max].map((bound) => holds(bound, operator, constant));
  if (operator[0] === '<' || operator[0] === '>') return atEnds;
  const isInside = holds(min, '<', constant) && holds(max, '>', constant);
  // Between two ends that are equal to the constant there is nothing else. In any other case some value is unequal.
  return isInside ? EITHER : atEnds;
}

function answersInRange(range: NonNullable<PossibleValues['range']>, { asNumber, against }: FieldTest): Answers {
  const { operator, constant } = against ?? { operator: '!=', constant: 0 };
  const isEquality = operator[0] === '=' || operator[0] === '!';
  if (isEquality && (constant === null || constant === undefined)) return [operator[0] === '!'];
  if (range === 'unknown') return EITHER;
  const [min, max] = range;
  if (min instanceof Uint8Array) {
    // UTF-8 and JavaScript sort strings differently only where both have a character from U+D800 on.
    if (asNumber || typeof constant !== 'string' || /[\ud800-\uffff]/.test(constant)) return EITHER;
    const orderOf = (bound: unknown): number => Buffer.compare(bound as Uint8Array, Buffer.from(constant));
    return answersBetween(orderOf(min), orderOf(max), operator, 0);
  }
  if (asNumber) return answersBetween(Number(min), Number(max), operator, constant);
  // `==` takes a date for its text, and any date is truthy.
  return min instanceof Date && isEquality ? EITHER : answersBetween(min, max, operator, constant);
}

type Lookup = (field: string) => PossibleValues | undefined;

/** Undefined if, for some row, the condition may reach code that throws or has an effect. */
function answersOf(condition: Condition, lookUp: Lookup): Answers | undefined {
  switch (condition.kind) {
    case 'opaque':
      return undefined;
    case '!':
      return answersOf(condition.operand, lookUp)?.map((answer) => !answer);
    case 'field': {
      const { field, asNumber, against } = condition;
      const values = lookUp(field);
      if (!values) return undefined;
      const listed = asNumber ? values.listed.map(Number) : values.listed;
      return [
        ...listed.map((value) => (against ? holds(value, against.operator, against.constant) : Boolean(value))),
        ...(values.range ? answersInRange(values.range, condition) : []),
      ];
    }
    default: {
      const goesOn = condition.kind === '&&';
      const left = answersOf(condition.left, lookUp);
      if (!left?.includes(goesOn)) return left;
      const right = answersOf(condition.right, lookUp);
      return right && [...left.filter((answer) => answer !== goesOn), ...right];
    }
  }
}

export const rulesOut = (condition: Condition, lookUp: Lookup): boolean =>
  answersOf(condition, lookUp)?.includes(true) === false;
