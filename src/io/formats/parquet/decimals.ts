import type { SchemaElement } from 'hyparquet-writer';

/** The most digits that Spark and DuckDB read. */
const MAX_PRECISION = 38;

export interface Decimal {
  /** How many digits there are in all, and how many of them follow the point. */
  readonly precision: number;
  readonly scale: number;
}

/** The sizes in a type such as `decimal(10,2)`, or undefined if it is not a valid one. */
export function decimalOfType(type: string): Decimal | undefined {
  const [, precision = 0, scale = 0] = /^decimal\((\d+), ?(\d+)\)$/.exec(type)?.map(Number) ?? [];
  return precision >= 1 && precision <= MAX_PRECISION && scale <= precision ? { precision, scale } : undefined;
}

export function decimalElement({ precision, scale }: Decimal): Omit<SchemaElement, 'name'> {
  const annotation = { converted_type: 'DECIMAL', precision, scale } as const;
  if (precision <= 18) return { type: precision <= 9 ? 'INT32' : 'INT64', ...annotation };
  return { type: 'FIXED_LEN_BYTE_ARRAY', type_length: 16, ...annotation };
}

/**
 * A value as a count of the type's smallest unit, or undefined if the type cannot hold it exactly. A number counts as
 * the digits that it prints as, so 0.1 is a tenth.
 */
export function unscaled(value: unknown, { precision, scale }: Decimal): bigint | undefined {
  if (typeof value !== 'string' && typeof value !== 'number' && typeof value !== 'bigint') return undefined;
  const parts = /^([+-]?)(?=\.?\d)(\d*)(?:\.(\d*))?(?:e([+-]?\d+))?$/i.exec(String(value));
  if (!parts) return undefined;
  const [, sign, whole, fraction = '', exponent = '0'] = parts;
  const digits = (whole + fraction).replace(/^0+/, '');
  if (digits === '') return 0n;
  const length = digits.length - fraction.length + Number(exponent) + scale;
  if (length < 1 || length > precision || /[1-9]/.test(digits.slice(length))) return undefined;
  return BigInt(sign + digits.slice(0, length).padEnd(length, '0'));
}
