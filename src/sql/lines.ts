// SQL that spells a row as `saveAsCsv` or `saveAsJsonLines` spells its record. DuckDB's own writers spell dates and numbers
// in other ways, and leave formulas as they are.

import type { SaveCsvOptions } from '../io/index.ts';
import { quoteName, quoteText, type SqlType } from './chunk.ts';

export interface Column {
  readonly name: string;
  readonly type: SqlType;
}

/** A type that only the format's own writer can spell. */
export class Unspellable extends Error {}

const SPACE = String.raw`[\s\v\x{a0}\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}\x{feff}]`;

/** JavaScript prints the same digits as DuckDB, but no `.0`, and has exponents only below 1e-6 and from 1e21. */
export const MACROS = String.raw`
  create macro stagelet_exponent(sign, mantissa, e) as case
    when e between 16 and 20 then sign || rpad(replace(mantissa, '.', ''), e + 1, '0')
    when e between -6 and -5 then sign || '0.' || repeat('0', -e - 1) || replace(mantissa, '.', '')
    else sign || mantissa || printf('e%+d', e) end;
  create macro stagelet_infinite(x) as case when isnan(x) then 'NaN' when x > 0 then 'Infinity' else '-Infinity' end;
  create macro stagelet_number(x) as case
    when not isfinite(x) then stagelet_infinite(x)
    when abs(x) < 1e16 and x = trunc(x) then x::bigint::varchar
    when abs(x) < 1e16 and abs(x) >= 1e-4 then x::varchar
    else stagelet_exponent(
      if(x < 0, '-', ''), split_part(abs(x)::varchar, 'e', 1), split_part(x::varchar, 'e', 2)::integer) end;
  create macro stagelet_moment(x) as case
    when not isfinite(x) then x::varchar
    when year(x) between 0 and 9999 and microsecond(x) % 1000 = 0 then strftime(x, '%Y-%m-%dT%H:%M:%S.%gZ')
    else printf(if(year(x) between 0 and 9999, '%04d', '%+07d'), year(x)) ||
      if(microsecond(x) % 1000 = 0, strftime(x, '-%m-%dT%H:%M:%S.%gZ'), strftime(x, '-%m-%dT%H:%M:%S.%fZ')) end;
  create macro stagelet_formula(x) as
    if(x[1] in ('=', '+', '-', '@', chr(9), chr(13)) and not regexp_full_match(x, '[+-]?(\d+([.,]\d*)?|\.\d+)([eE][+-]?\d+)?'),
      '''' || x, x)`;

const isPlain = ({ id }: SqlType): boolean => /^(?:BOOLEAN|U?(?:TINY|SMALL|BIG|HUGE)INT|U?INTEGER|SQLNULL)$/.test(id);
const isFloat = ({ id }: SqlType): boolean => id === 'DOUBLE' || id === 'FLOAT';
const isNumber = (type: SqlType): boolean => isPlain(type) || isFloat(type) || type.id === 'DECIMAL';

/** As `toText` spells a value. Null stays null. */
function textOf(value: string, type: SqlType): string {
  const { id, scale } = type;
  if (isPlain(type) || ['VARCHAR', 'ENUM', 'UUID'].includes(id) || scale === 0) return `${value}::varchar`;
  if (isFloat(type)) return `stagelet_number(${value}::double)`;
  if (id === 'DECIMAL') return `regexp_replace(rtrim(rtrim(${value}::varchar, '0'), '.'), '^(-?)(\\.|$)', '\\10\\2')`;
  if (/^(?:DATE|TIMESTAMP(?:_S|_MS|_TZ)?)$/.test(id)) return `stagelet_moment(${value}::timestamp)`;
  if (id === 'BLOB') return `to_base64(${value})`;
  if (['LIST', 'ARRAY', 'STRUCT'].includes(id)) return `nullif(${jsonOf(value, type)}, 'null')`;
  throw new Unspellable();
}

const membersOf = (columns: readonly Column[], valueOf: (name: string) => string, depth: number): string => {
  const members = columns.map(({ name, type }, at) => {
    const key = quoteText(`${at === 0 ? '{' : ','}${JSON.stringify(name)}:`);
    return `${key}, ${jsonOf(valueOf(name), type, depth)}`;
  });
  return `concat(${members.join(', ')}, '}')`;
};

/** As `toJson` spells a value. */
function jsonOf(value: string, type: SqlType, depth = 0): string {
  const { id, names, children } = type;
  let json: string;
  if (id === 'STRUCT') {
    const fields = names!.map((name, at) => ({ name, type: children![at]! }));
    const members = membersOf(fields, (name) => `struct_extract(${value}, ${quoteText(name)})`, depth);
    json = `if(${value} is null, null, ${members})`;
  } else if (id === 'LIST' || id === 'ARRAY') {
    const item = `stagelet_item_${depth}`;
    const items = `list_transform(${value}, lambda ${item}: ${jsonOf(item, children![0]!, depth + 1)})`;
    json = `'[' || if(len(${value}) = 0, '', list_aggregate(${items}, 'string_agg', ',')) || ']'`;
  } else if (isFloat(type)) {
    // A long run of digits would be read back as a bigint.
    json = `case when not isfinite(${value}) then '"' || stagelet_infinite(${value}) || '"'
      when abs(${value}) > ${Number.MAX_SAFE_INTEGER} then ${value}::double::varchar else ${textOf(value, type)} end`;
  } else if (id === 'JSON') json = `json(${value})::varchar`;
  else json = isNumber(type) ? textOf(value, type) : `to_json(${textOf(value, type)})::varchar`;
  return `coalesce(${json}, 'null')`;
}

/** Makes a query for the lines of some rows, given a function that selects expressions from those. */
export type Lines = (select: (expressions: string) => string) => string;

export function jsonLinesOf(columns: readonly Column[]): Lines {
  const line = `${membersOf(columns, quoteName, 0)} || chr(10)`;
  return (select) => select(line);
}

/** `valueOf` gives the SQL for a column's value. */
export function csvLinesOf(columns: readonly Column[], options: SaveCsvOptions, valueOf = quoteName): Lines {
  const { delimiter = ',', escape = '"', escapeFormulas = true } = options;
  const special = String.raw`[",;|\t\r\n\x{${delimiter.charCodeAt(0).toString(16)}}]`;
  const needsQuotes = quoteText(`${special}|^${SPACE}|${SPACE}$|^$`);
  // Each step has a query of its own, since DuckDB takes long to plan an expression that is repeated.
  const texts = columns.map(({ name, type }, at) => `${textOf(valueOf(name), type)} as c${at}`);
  const guarded = columns.map(({ type }, at) =>
    escapeFormulas && !isNumber(type) ? `stagelet_formula(c${at}) as c${at}` : `c${at}`,
  );
  const fields = columns.map(({ type }, at) => {
    if (isNumber(type) && ',;|\t'.includes(delimiter)) return `c${at}`;
    const escaped =
      escape === '"' ? `replace(c${at}, '"', '""')` : `replace(replace(c${at}, '\\', '\\\\'), '"', '\\"')`;
    return `if(regexp_matches(c${at}, ${needsQuotes}), '"' || ${escaped} || '"', c${at})`;
  });
  // Readers drop a row that has nothing in it.
  const start = `if(coalesce(${columns.map((_, at) => `c${at}`).join()}) is null, '""', '')`;
  const line = `concat(${start}, ${fields.join(`, ${quoteText(delimiter)}, `)}, chr(10))`;
  return (select) => `select ${line} from (select ${guarded.join()} from (${select(texts.join())}))`;
}
