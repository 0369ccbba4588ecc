import type { SchemaTree } from 'hyparquet';
import { isListLike, isMapLike } from 'hyparquet/src/schema.js';
import type { ParquetFileOptions } from '../options.ts';
import { recordMaker, type Row } from '../rows.ts';

type Convert = (value: unknown) => unknown;

function unscaled(value: unknown): bigint {
  if (!(value instanceof Uint8Array)) return BigInt(value as number | bigint);
  return BigInt.asIntN(value.length * 8, BigInt(`0x0${Buffer.from(value).toString('hex')}`));
}

function decimal(name: string, scale: number, { decimals = 'number' }: ParquetFileOptions): Convert {
  const significant = (text: string): string => text.replace(/e.*|\D/g, '').replace(/^0+|0+$/g, '');
  return (value) => {
    const whole = unscaled(value);
    const digits = String(whole < 0n ? -whole : whole).padStart(scale + 1, '0');
    const text = `${whole < 0n ? '-' : ''}${scale > 0 ? `${digits.slice(0, -scale)}.${digits.slice(-scale)}` : digits}`;
    if (decimals === 'string') return text;
    const number = Number(text);
    if (digits.length <= 15 || significant(String(number)) === significant(digits)) return number;
    throw new Error(`a number would round ${text} in the column ${name}. Set decimals: 'string'`);
  };
}

function present(node: SchemaTree, options: ParquetFileOptions, unwrap: boolean): Convert | undefined {
  const { element, children } = node;
  if (element.converted_type === 'DECIMAL') {
    // hyparquet would round it, so it is told of an integer.
    element.converted_type = element.logical_type = undefined;
    return decimal(node.path.join('.'), element.scale ?? 0, options);
  }
  if (children.length === 0) {
    const isBytes = element.type?.endsWith('BYTE_ARRAY') && !element.logical_type && !element.converted_type;
    if (element.converted_type === 'ENUM') return (value) => Buffer.from(value as Uint8Array).toString();
    return isBytes ? (value) => Buffer.from(value as Uint8Array) : undefined;
  }
  if (element.logical_type?.type === 'VARIANT') return undefined;
  if (unwrap && children.length === 1) return converter(children[0]!, options);
  if (isListLike(node)) return converter(children[0]!, options, true);
  if (isMapLike(node)) {
    // hyparquet would turn every key into a string, so it is told of a list of entries.
    element.converted_type = element.logical_type = undefined;
    const { element: group, children: pair } = children[0]!;
    const entries = converter(children[0]!, options)!;
    const hasStringKeys = pair[0]!.element.converted_type === 'UTF8';
    return (value) => {
      const pairs = (entries((value as Row)[group.name]) as Row[]).map(
        (entry) => Object.values(entry) as [string, unknown],
      );
      return hasStringKeys ? Object.fromEntries(pairs) : new Map(pairs);
    };
  }
  const names = children.map((child) => child.element.name);
  // hyparquet would assign it, and so lose it.
  if (names.includes('__proto__')) throw new Error(`a field of ${node.path.join('.')} is named __proto__`);
  const fields = children.map((child) => converter(child, options) ?? ((value: unknown) => value));
  const toRecord = recordMaker(names);
  return (value) => toRecord(names.map((name, index) => fields[index]!((value as Row)[name])));
}

/**
 * What must be done to the values that hyparquet reads for a node of the schema, if anything. Changes the schema, so
 * that hyparquet leaves alone what it would convert with loss. `unwrap` marks the repeated group of a list.
 */
export function converter(node: SchemaTree, options: ParquetFileOptions, unwrap = false): Convert | undefined {
  const convert = present(node, options, unwrap);
  if (!convert) return undefined;
  if (node.element.repetition_type === 'REPEATED') return (values) => (values as unknown[]).map(convert);
  return (value) => (value === null || value === undefined ? null : convert(value));
}
