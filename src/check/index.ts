// Checks the arguments and options of public functions. Start at `Checkers` in `checks.ts`. This file adds what needs Node.
import { inspect } from 'node:util';
import { createCheckers, isNonEmptyString, type Check, type Checkers } from './checks.ts';

export * from './checks.ts';

/** Node would take `s3://bucket` for a folder named `s3:`. A drive, as in `C:/`, has only one letter. */
export const isLocalPath: Check = {
  expected: 'a path on the local file system, not a URL or an empty string',
  test: (value) => isNonEmptyString.test(value) && !/^[a-z][a-z\d+.-]+:\//i.test(value as string),
};

/** Where files are read or written. `resolveLocation` gives its lasting form. */
export const isLocation: Check = {
  expected: 'a path on the file system or s3://bucket/key, not another URL or an empty string',
  test: (value) => isLocalPath.test(value) || (typeof value === 'string' && /^s3:\/\/[\w.-]+(\/|$)/.test(value)),
};

export function oneOf(...choices: readonly unknown[]): Check {
  return { expected: `one of ${choices.map(show).join(', ')}`, test: (value) => choices.includes(value) };
}

/** A value in a few words, for an error message. */
export function show(value: unknown): string {
  const text = inspect(value, { depth: 2, maxArrayLength: 5, maxStringLength: 60, breakLength: Infinity });
  return text.length > 200 ? `${text.slice(0, 200)}…` : text;
}

const checkers: Checkers = createCheckers(show);
export const checkValue = checkers.checkValue;
export const checkOptions = checkers.checkOptions;
