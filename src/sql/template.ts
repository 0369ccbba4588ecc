// What is checked of a query's text on the driver, without DuckDB.

/** Stands for a value while the text is scanned. It cannot be part of a query. */
const HOLE = '\0';

/** The escapes that mean what they do in JavaScript. Any other backslash is kept, for a regular expression or a path. */
const ESCAPE =
  /\\(?:([\\`'"]|\$(?=\{))|([nrt])|x([\da-fA-F]{2})|u([\da-fA-F]{4})|u\{([\da-fA-F]{1,5}|10[\da-fA-F]{4})\})/g;
const CONTROLS: Readonly<Record<string, string>> = { n: '\n', r: '\r', t: '\t' };

const cook = (raw: string): string =>
  raw.replace(ESCAPE, (_, itself?: string, control?: string, ...codes: (string | undefined)[]) => {
    return itself ?? CONTROLS[control ?? ''] ?? String.fromCodePoint(parseInt(codes[0] ?? codes[1] ?? codes[2]!, 16));
  });

/** A string, a quoted name, a line's comment, a word, the start of a comment, or any other character. */
const TOKEN =
  /[eE]'(?:[^'\\]|\\.|'')*'|'[^']*'|"[^"]*"|\$([a-zA-Z_]\w*)?\$.*?\$\1\$|--[^\n\r]*|[\w\u0080-\uffff][\w$\u0080-\uffff]*|\/\*|./sy;

/** Comments nest. */
function endOfComment(text: string, start: number): number {
  let depth = 0;
  for (const { 0: mark, index } of text.slice(start).matchAll(/\/\*|\*\//g)) {
    depth += mark === '/*' ? 1 : -1;
    if (depth === 0) return start + index + 2;
  }
  return text.length;
}

function refuse(problem: string): never {
  throw new TypeError(`sc.sql ${problem}`);
}

/** The text of one statement between a template's values, without the semicolon at its end. */
export function fragmentsOf({ raw }: TemplateStringsArray): string[] {
  const fragments = raw.map(cook);
  if (fragments.some((fragment) => fragment.includes(HOLE) || !fragment.isWellFormed()))
    refuse('cannot take a NUL or half of a surrogate pair in the text of a query. Pass that string as a ${value}.');
  const text = fragments.join(HOLE);
  let end: number | undefined;
  let [isEmpty, depth] = [true, 0];
  for (let at = 0; at < text.length;) {
    TOKEN.lastIndex = at;
    const [found] = TOKEN.exec(text)!;
    const token = found === '/*' ? text.slice(at, endOfComment(text, at)) : found;
    if (token !== HOLE && token.includes(HOLE)) {
      refuse(
        'binds each ${value} as a parameter, so one cannot stand inside quotes or a comment. ' +
          "Leave the quotes out, and build the whole string in JavaScript: like ${'%' + word + '%'}.",
      );
    }
    if (token === ';') end ??= at;
    else if (!/^(?:\s|--|\/\*)/.test(token)) {
      if (end !== undefined) refuse('takes one query. To build on another, put its RDD in the template as a table.');
      if (token === '?' || token === '$') refuse(`has no value for '${token}'. Write each parameter as \${value}.`);
      depth += token === '(' ? 1 : token === ')' ? -1 : 0;
      // Inside the parentheses of a larger query, such a text could come to mean something else.
      if (depth < 0) refuse("found a ')' that closes nothing.");
      isEmpty = false;
    }
    at += token.length;
  }
  if (isEmpty) refuse('was given an empty query.');
  return text.slice(0, end).split(HOLE);
}
