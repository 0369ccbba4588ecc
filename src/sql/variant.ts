// DuckDB keeps a VARIANT as a struct of three lists and a blob: its keys, the members of its objects and arrays, the type
// and position of each value, and the values' bytes. The first value is the whole.

import { bytesOf, isStoredAsString, type SqlType, type Vector, widthOf } from './chunk.ts';

type Reader = (row: number) => unknown;

interface Parts {
  readonly keys: readonly string[];
  readonly children: readonly { readonly keys_index: number; readonly values_index: number }[];
  readonly values: readonly { readonly type_id: number; readonly byte_offset: number }[];
  readonly data: Buffer;
}

/** By `type_id`. */
const IDS =
  `SQLNULL TRUE FALSE TINYINT SMALLINT INTEGER BIGINT HUGEINT UTINYINT USMALLINT UINTEGER UBIGINT UHUGEINT FLOAT
  DOUBLE DECIMAL VARCHAR BLOB UUID DATE TIME TIME_NS TIMESTAMP_S TIMESTAMP_MS TIMESTAMP TIMESTAMP_NS TIME_TZ TIMESTAMP_TZ
  INTERVAL OBJECT ARRAY BIGNUM BIT GEOMETRY TIMESTAMP_TZ_NS`.split(/\s+/);

export function variantReader(
  type: SqlType,
  vector: Vector,
  readerOf: (type: SqlType, vector: Vector) => Reader,
): Reader {
  const partsOf = readerOf({ ...type, id: 'STRUCT' }, vector) as (row: number) => Parts;

  function valueAt(parts: Parts, index: number): unknown {
    const { type_id: typeId, byte_offset: start } = parts.values[index]!;
    const id = IDS[typeId] ?? `VARIANT number ${typeId}`;
    let position = start;
    function varint(): number {
      for (let value = 0, unit = 1; ; unit *= 128) {
        const byte = parts.data[position++]!;
        value += (byte & 0x7f) * unit;
        if (byte < 0x80) return value;
      }
    }
    if (id === 'TRUE' || id === 'FALSE') return id === 'TRUE';
    if (id === 'OBJECT' || id === 'ARRAY') {
      const count = varint();
      const first = count > 0 ? varint() : 0;
      const members = parts.children.slice(first, first + count);
      if (id === 'ARRAY') return members.map((member) => valueAt(parts, member.values_index));
      return Object.fromEntries(
        members.map((each) => [parts.keys[each.keys_index], valueAt(parts, each.values_index)]),
      );
    }
    const leaf: SqlType = id === 'DECIMAL' ? { id, size: varint(), scale: varint() } : { id };
    const length = isStoredAsString(leaf) ? varint() : widthOf(leaf);
    const bytes = parts.data.subarray(position, position + length);
    const stored = isStoredAsString(leaf) ? { data: bytesOf(Uint32Array.of(length)), heap: bytes } : { data: bytes };
    return readerOf(leaf, { length: 1, ...stored })(0);
  }

  return (row) => valueAt(partsOf(row), 0);
}
