import { isAscii } from 'node:buffer';

/** V8 copies a shorter piece of a string. A longer one would keep all the rest alive. */
const MAX_COPIED_LENGTH = 12;
const WINDOW_BYTES = 64 << 10;

/** Decodes the strings of a page in the encoding PLAIN. `decodeStrictly` gets any that may not be UTF-8. */
export function readTexts(page: Uint8Array, count: number, decodeStrictly: (bytes: never) => unknown): unknown[] {
  const bytes = Buffer.from(page.buffer, page.byteOffset, page.length);
  const view = new DataView(page.buffer, page.byteOffset, page.length);
  const texts: unknown[] = [];
  // Cutting a string is much quicker than a call to decode, so short ones are cut from the text of the bytes around them.
  let window = { start: 0, end: 0, text: '', isAscii: true };
  for (let end = 0; texts.length < count;) {
    const start = end + 4;
    end = start + view.getUint32(end, true);
    if (end > bytes.length) throw new Error('a value is cut short');
    const isShort = end - start <= MAX_COPIED_LENGTH;
    if (isShort && end > window.end) {
      const part = bytes.subarray(start, start + WINDOW_BYTES);
      window = { start, end: start + part.length, text: part.toString('latin1'), isAscii: isAscii(part) };
    }
    if (isShort && window.isAscii) texts.push(window.text.slice(start - window.start, end - window.start));
    else {
      const text = bytes.toString('utf8', start, end);
      texts.push(text.includes('\ufffd') ? decodeStrictly(bytes.subarray(start, end) as never) : text);
    }
  }
  return texts;
}
