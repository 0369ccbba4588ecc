// Spells a key out as bytes, four to a word, so that two keys are equal exactly when their words are. A string is its length
// and its text. Any other value begins with a byte that no length can be, and that says how much follows.
import * as kinds from './key-kind.ts';
import { sortedNamesOf } from './order.ts';
import type { Fields } from './plain.ts';

const MAX_WORDS = 26;
const MAX_BYTES = 4 * MAX_WORDS;
const INT = 0x7f;
const ARRAY = 0x80;
const OBJECT = 0xc0;
const MAX_PARTS = 0x3f;

/** The words of the key that was spelled last. */
export const words = new Int32Array(MAX_WORDS + 1);

/** Gives the number of words, or -1 unless the key is a short Latin-1 string. */
export function spellString(key: string): number {
  words[0] = 0;
  return wordsIn(addString(key, 0));
}

/** Gives the number of words, or -1 unless the key is a small array or plain object of such strings and 32-bit integers. */
export function spellCompound(key: object): number {
  let bytes = 1;
  if (Array.isArray(key)) {
    if (key.length > MAX_PARTS) return -1;
    words[0] = ARRAY | key.length;
    for (let i = 0; i < key.length && bytes > 0; i++) bytes = addPart(key.at(i), bytes);
    return wordsIn(bytes);
  }
  if (kinds.kindOf(key, 0) !== kinds.OBJECT) return -1;
  const names = sortedNamesOf(key);
  if (names.length > MAX_PARTS) return -1;
  words[0] = OBJECT | names.length;
  for (let i = 0; i < names.length && bytes > 0; i++) {
    bytes = addString(names[i]!, bytes);
    if (bytes > 0) bytes = addPart((key as Fields)[names[i]!], bytes);
  }
  return wordsIn(bytes);
}

const wordsIn = (bytes: number): number => (bytes < 0 ? -1 : (bytes + 3) >> 2);

// Each of these appends to a spelling of `from` bytes, and gives its new length or -1. The word that the next byte goes
// into is always written, with zeros in the places that are still free.

function addPart(part: unknown, from: number): number {
  if (typeof part === 'string') return addString(part, from);
  if (typeof part !== 'number' || (part | 0) !== part) return -1;
  // The integer takes the next whole word.
  const at = (from >> 2) + 1;
  if (at >= MAX_WORDS) return -1;
  words[at - 1]! |= INT << (from << 3);
  words[at] = part;
  words[at + 1] = 0;
  return 4 * (at + 1);
}

function addString(text: string, from: number): number {
  const { length } = text;
  if (from + 1 + length > MAX_BYTES) return -1;
  let at = from;
  // A shift counts modulo 32, so `at << 3` is the byte's place in its word.
  let word = words[at >> 2]! | (length << (at << 3));
  let seen = 0;
  for (let i = 0; ; i++) {
    if ((++at & 3) === 0) {
      words[(at >> 2) - 1] = word;
      word = 0;
    }
    if (i === length) break;
    const unit = text.charCodeAt(i);
    seen |= unit;
    word |= unit << (at << 3);
  }
  words[at >> 2] = word;
  return seen > 255 ? -1 : at;
}
