// Says which attempt or load the running code belongs to. Browsers have no AsyncLocalStorage, so this reads the stack, in
// which V8 also lists the functions that await the running one. It may find nothing, and only `deadlocks.ts` asks.

/** The id of a TaskAttempt actor, and for one of its loads `#` and a number. */
const FRAME_NAME = /taskAttempt:\d+\.\d+(?:#\d+)?/;
const MAX_DEPTH = 100;

/** The frame whose code is running and has yet to reach its first `await`. That much is known without a stack. */
let entered: string | undefined;

/** Runs and awaits code inside a function that has this name. */
export function runInFrame<T>(name: string, code: () => T | PromiseLike<T>): Promise<T> {
  const outer = entered;
  entered = name;
  try {
    return Object.defineProperty(async (): Promise<T> => await code(), 'name', { value: name })();
  } finally {
    entered = outer;
  }
}

/** The name of the innermost function of `runInFrame` that has called the running code, or awaits it. */
export function currentFrame(): string | undefined {
  if (entered !== undefined) return entered;
  const limit = Error.stackTraceLimit;
  Reflect.set(Error, 'stackTraceLimit', MAX_DEPTH);
  const error = new Error();
  Reflect.set(Error, 'stackTraceLimit', limit);
  return FRAME_NAME.exec(String(error.stack))?.[0];
}
