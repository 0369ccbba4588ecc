// The part of the checks that uses nothing of Node, so that `stagelet/machines` can use it in a browser.

/** A test for an argument or option, with the words for what passes it. */
export interface Check {
  readonly expected: string;
  readonly test: (value: unknown) => boolean;
}

export const isBoolean: Check = { expected: 'true or false', test: (value) => typeof value === 'boolean' };
export const isString: Check = { expected: 'a string', test: (value) => typeof value === 'string' };
export const isFunction: Check = { expected: 'a function', test: (value) => typeof value === 'function' };
export const isFiniteNumber: Check = { expected: 'a finite number', test: Number.isFinite };

export const isNonEmptyString: Check = {
  expected: 'a string that is not empty',
  test: (value) => typeof value === 'string' && value !== '',
};

export const isAbortSignal: Check = { expected: 'an AbortSignal', test: (value) => value instanceof AbortSignal };

export const isObserver: Check = {
  expected: 'an object with a next() method',
  test: (value) => isFunction.test((value as { next?: unknown } | null)?.next),
};

export const isObject: Check = {
  expected: 'an object',
  test: (value) => typeof value === 'object' && value !== null && !Array.isArray(value),
};

export const isPositiveInteger: Check = {
  expected: 'a whole number above 0',
  test: (value) => Number.isSafeInteger(value) && (value as number) > 0,
};

export const isCount: Check = {
  expected: 'a whole number, 0 or more',
  test: (value) => Number.isSafeInteger(value) && (value as number) >= 0,
};

export function isIntegerBetween(least: number, most: number): Check {
  return {
    expected: `a whole number from ${least} to ${most}`,
    test: (value) => Number.isInteger(value) && (value as number) >= least && (value as number) <= most,
  };
}

export function either(...checks: readonly Check[]): Check {
  return {
    expected: checks.map((check) => check.expected).join(', or '),
    test: (value) => checks.some((check) => check.test(value)),
  };
}

export function listOf(check: Check): Check {
  return {
    expected: `an array in which each item is ${check.expected}`,
    test: (value) => Array.isArray(value) && value.every(check.test),
  };
}

export function recordOf(check: Check): Check {
  return {
    expected: `a plain object in which each value is ${check.expected}`,
    // A Map has no properties, so it would pass as an empty object.
    test: (value) =>
      isObject.test(value) &&
      !(Symbol.iterator in (value as object)) &&
      Object.values(value as object).every(check.test),
  };
}

/** A URL that is refused may hold a password, which must not reach a log. */
function withoutPasswords(value: unknown): unknown {
  const hide = (item: unknown): unknown =>
    typeof item === 'string' ? item.replace(/^([\w+.-]+:\/\/)[^/]*:.*@/s, '$1…@') : item;
  return Array.isArray(value) ? value.map(hide) : hide(value);
}

export interface Checkers {
  /** `what` starts the sentence, as in `The count passed to take()`. */
  checkValue(what: string, value: unknown, check: Check): void;
  /** Refuses unknown and ill-typed options. `where` is the call, such as `textFile()`. `undefined` stands for absent. */
  checkOptions(where: string, options: unknown, checks: Readonly<Record<string, Check>>): void;
}

/** `show` puts a refused value into words. */
export function createCheckers(show: (value: unknown) => string): Checkers {
  function checkValue(what: string, value: unknown, check: Check): void {
    if (check.test(value)) return;
    throw new TypeError(`${what} must be ${check.expected}, but it is ${show(withoutPasswords(value))}.`);
  }

  function checkOptions(where: string, options: unknown, checks: Readonly<Record<string, Check>>): void {
    if (options === undefined) return;
    checkValue(`The options of ${where}`, options, isObject);
    for (const [name, value] of Object.entries(options as object)) {
      const check = Object.hasOwn(checks, name) ? checks[name] : undefined;
      if (!check) {
        throw new TypeError(`${where} has no option '${name}'. Its options are ${Object.keys(checks).join(', ')}.`);
      }
      if (value !== undefined) checkValue(`The option '${name}' of ${where}`, value, check);
    }
  }

  return { checkValue, checkOptions };
}
