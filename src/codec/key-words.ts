const MAX_WORDS = 24;
const STRING = 0;
const INT = 1;
const ARRAY = 2;

/** The words of the key that was encoded last. */
export const words = new Int32Array(MAX_WORDS);

/**
 * Encodes as 32-bit words a Latin-1 string, or an array of those and of 32-bit integers, so that keys are equal exactly when their words
 * are. Gives the number of words, or -1 for a key that is too long or of another kind.
 */
export function spell(key: string | readonly unknown[]): number {
  if (typeof key === 'string') return spellString(key, 0);
  words[0] = (key.length << 2) | ARRAY;
  let count = 1;
  for (let i = 0; i < key.length && count > 0; i++) {
    const element = key.at(i);
    if (typeof element === 'string') count = spellString(element, count);
    else if (typeof element !== 'number' || (element | 0) !== element || count + 2 > MAX_WORDS) return -1;
    else {
      words[count++] = INT;
      words[count++] = element;
    }
  }
  return count;
}

function spellString(text: string, from: number): number {
  const { length } = text;
  if (from + 2 + (length >> 2) > MAX_WORDS) return -1;
  let count = from;
  words[count++] = (length << 2) | STRING;
  let word = 0;
  let seen = 0;
  for (let i = 0; i < length; i++) {
    const unit = text.charCodeAt(i);
    seen |= unit;
    word = (word << 8) | unit;
    if ((i & 3) === 3) words[count++] = word;
  }
  if ((length & 3) !== 0) words[count++] = word;
  return seen > 255 ? -1 : count;
}
