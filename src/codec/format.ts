/*
 * The bytes of a batch. Checkpoints and object files hold them, so every later release must read this layout.
 * Numbers are little-endian and nothing is aligned.
 *
 *   batch      u8 version, u32 count, in version 2 classes, then a column of `count` values
 *   classes    u32 length, then that many bytes of packClasses(); none if the length is 0
 *   column     u8 tag, then the body below; its number of values, n, is known from the enclosing part
 *
 *   UNDEFINED, NULL   nothing
 *   BOOLEAN    ints(n), each 0 or 1
 *   INT        ints(n)
 *   FLOAT      n f64
 *   STRING     strings(n)
 *   DATE       n f64, milliseconds since 1970
 *   INT64      n i64, read as bigints
 *   BIGINT     strings(n), in decimal
 *   TUPLE      u32 width, then a column of n values for each position
 *   LIST       ints(n) of lengths, then one column of all the elements
 *   STRUCT     u32 width, strings(width) of names, then a column of n values for each name
 *   DICTIONARY ints(n) of sizes, strings() of all the names, then one column of all the values
 *   BINARY     ints(n) of indexes into BINARY_TYPES, ints(n) of byte lengths, then all the bytes
 *   MIXED      u32 variants, ints(n) giving each value's variant, then a column for each variant
 *   PACKED     the rest of the bytes are packData() of the whole batch; only as version 1's outermost column
 *
 * Version 2 adds these columns. A batch that has none of them is written as version 1.
 *
 *   INSTANCE   u32 index into the batch's classes, then as STRUCT
 *   SET        ints(n) of sizes, then one column of all the elements
 *   MAP        ints(n) of sizes, then one column of all the keys, and one of all the values
 *
 *   ints(n)    u8 width, then for width 0 one i32 that all n share, for 1 n u8, for 2 n u16, for 4 n i32
 *   strings(n) ints(n) of lengths in UTF-16 code units, then chunks until n strings are covered. A chunk is
 *              u32 strings, u8 width, then their text: Latin-1 for width 1, UTF-16 code units for width 2
 */

// A batch begins with its version, which is one of these or between them.
export const FIRST_VERSION = 1;
export const CODEC_VERSION = 2;

export const UNDEFINED = 0;
export const NULL = 1;
export const BOOLEAN = 2;
export const INT = 3;
export const FLOAT = 4;
export const STRING = 5;
export const DATE = 6;
export const INT64 = 7;
export const BIGINT = 8;
export const TUPLE = 9;
export const LIST = 10;
export const STRUCT = 11;
export const DICTIONARY = 12;
export const BINARY = 13;
export const MIXED = 14;
export const PACKED = 15;
export const INSTANCE = 16;
export const SET = 17;
export const MAP = 18;

/** Positions are stored: only append. */
export const BINARY_TYPES = [
  Buffer,
  Uint8Array,
  Int8Array,
  Uint8ClampedArray,
  Uint16Array,
  Int16Array,
  Uint32Array,
  Int32Array,
  Float32Array,
  Float64Array,
  BigUint64Array,
  BigInt64Array,
] as const;
