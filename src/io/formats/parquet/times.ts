import { ColumnError } from './column-error.ts';
import type { LeafType, Reading } from './leaf-type.ts';

const DAY_MS = 86_400_000;
/** A Date reaches this far on either side of 1970. */
const MAX_DATE_MS = 100_000_000 * DAY_MS;
/** The calendar repeats every 400 years. */
const CYCLE_DAYS = 146_097;
const JULIAN_DAY_OF_1970 = 2_440_588n;
/** DuckDB stores `infinity` and `-infinity` as the greatest integer and its negative. */
const INFINITE_DAYS = 2 ** 31 - 1;
const INFINITE_TICKS = 2n ** 63n - 1n;

const FRACTION_DIGITS = { MILLIS: 3, MICROS: 6, NANOS: 9 };
const TICKS_PER_MS = { MILLIS: 1n, MICROS: 1000n, NANOS: 1_000_000n };

type TimeUnit = keyof typeof TICKS_PER_MS;

const floorDivide = (value: bigint, by: bigint): bigint => (value < 0n ? value - by + 1n : value) / by;
const infinityText = (sign: number | bigint): string => (sign < 0 ? '-infinity' : 'infinity');

/** The date as toISOString writes it, even for a year that a Date cannot hold. */
function dateText(days: number): string {
  const cycles = Math.floor(days / CYCLE_DAYS);
  const date = new Date((days - cycles * CYCLE_DAYS) * DAY_MS);
  const year = date.getUTCFullYear() + 400 * cycles;
  const digits = String(Math.abs(year));
  const yearText =
    year >= 0 && year < 10_000 ? digits.padStart(4, '0') : (year < 0 ? '-' : '+') + digits.padStart(6, '0');
  return yearText + date.toISOString().slice(4, 10);
}

function timeText(ticks: bigint, unit: TimeUnit): string {
  const perSecond = TICKS_PER_MS[unit] * 1000n;
  const seconds = ticks / perSecond;
  const clock = [seconds / 3600n, (seconds / 60n) % 60n, seconds % 60n].map((part) => String(part).padStart(2, '0'));
  return `${clock.join(':')}.${String(ticks % perSecond).padStart(FRACTION_DIGITS[unit], '0')}`;
}

const beyondDates = (column: string, text: string): ColumnError =>
  new ColumnError(column, `a Date cannot hold ${text}. Set timestamps: 'string'.`);

export function dateType(column: string, { options }: Reading): LeafType {
  const toText = (days: number): string => (Math.abs(days) === INFINITE_DAYS ? infinityText(days) : dateText(days));
  if (options.timestamps === 'string') return { toPrimitive: toText };
  return {
    toObject(days: number) {
      if (Math.abs(days * DAY_MS) > MAX_DATE_MS) throw beyondDates(column, toText(days));
      return new Date(days * DAY_MS);
    },
  };
}

export function timeType(unit: TimeUnit, { options }: Reading): LeafType {
  return options.timestamps === 'string' ? { toPrimitive: (ticks) => timeText(BigInt(ticks), unit) } : {};
}

export function timestampType(unit: TimeUnit, isUtc: boolean, column: string, reading: Reading): LeafType {
  const { options, writer } = reading;
  const perMs = TICKS_PER_MS[unit];
  const perDay = perMs * BigInt(DAY_MS);
  // In nanoseconds the greatest integer is a real moment in 2262, which pandas writes. Only DuckDB means infinity by it.
  const mayBeInfinite = unit !== 'NANOS' || writer.startsWith('DuckDB');
  const isInfinite = (ticks: bigint): boolean =>
    mayBeInfinite && (ticks === INFINITE_TICKS || ticks === -INFINITE_TICKS);
  function toText(ticks: bigint): string {
    if (isInfinite(ticks)) return infinityText(ticks);
    const days = floorDivide(ticks, perDay);
    return `${dateText(Number(days))}T${timeText(ticks - days * perDay, unit)}${isUtc ? 'Z' : ''}`;
  }
  if (options.timestamps === 'string') return { toPrimitive: toText };

  let warnsOfCut = options.timestamps === undefined && unit !== 'MILLIS';
  return {
    toObject(ticks: bigint) {
      const ms = Number(floorDivide(ticks, perMs));
      if (Math.abs(ms) > MAX_DATE_MS || isInfinite(ticks)) throw beyondDates(column, toText(ticks));
      if (warnsOfCut && ticks % perMs !== 0n) {
        warnsOfCut = false;
        reading.warn?.(
          `The Parquet column '${column}' has times finer than a millisecond, which a Date cuts off. ` +
            "Set timestamps: 'string' to keep every digit, or timestamps: 'date' to accept the cut.",
        );
      }
      return new Date(ms);
    },
  };
}

/** The timestamp of Impala, Hive and Spark: a Julian day above 64 bits of nanoseconds. */
export function int96Type(column: string, reading: Reading): LeafType {
  const perDay = TICKS_PER_MS.NANOS * BigInt(DAY_MS);
  const ticksOf = (stored: bigint): bigint =>
    ((stored >> 64n) - JULIAN_DAY_OF_1970) * perDay + BigInt.asIntN(64, stored);
  const { toPrimitive, toObject } = timestampType('NANOS', true, column, reading);
  return {
    toPrimitive: toPrimitive && ((stored) => toPrimitive(ticksOf(stored) as never)),
    toObject: toObject && ((stored) => toObject(ticksOf(stored) as never)),
  };
}
