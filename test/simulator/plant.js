import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));

function patternOf(text) {
  const tokens = text.match(/\w+|\S/g).map((token) => token.replace(/\W/, '\\$&'));
  return new RegExp(tokens.map((token, at) => (at > 0 && /[)\]}]$/.test(token) ? `(?:,\\s*)?${token}` : token)).join('\\s*'), 'g');
}

/** The files that some edits of a bug touch, as they are with those edits. */
export function planted(name, edits) {
  const files = new Map();
  for (const [file, find, replacement] of edits) {
    const source = files.get(file) ?? readFileSync(join(ROOT, file), 'utf8');
    const found = source.match(patternOf(find))?.length ?? 0;
    if (found !== 1) throw new Error(`Cannot plant "${name}": ${file} has ${found} matches for: ${find}\nUpdate it in bugs.js.`);
    files.set(file, source.replace(patternOf(find), () => replacement));
  }
  return files;
}
