// The rules of docs/spec.md, and how the title of a test cites them.
import { readFileSync } from 'node:fs';

const SPEC = readFileSync(new URL('../../docs/spec.md', import.meta.url), 'utf8');

/** The id of every rule, in the order of the page. */
export const RULES = [...SPEC.matchAll(/^- \*\*([A-Z]\d+)\*\*/gm)].map(([, id]) => id);

/** The ids with which a title begins, as in `SPARK-8029, A31, S5: …`. A range such as `L2-L12` cites its two ends. */
export function citedIn(title) {
  const [opening] = title.match(/^(?:(?:SPARK-\d+|[A-Z]\d+)(?:[ ,-]+|(?=:|$)))*/);
  return opening.match(/\b[A-Z]\d+\b/g) ?? [];
}

export const unknownIn = (title) => citedIn(title).filter((id) => !RULES.includes(id));
