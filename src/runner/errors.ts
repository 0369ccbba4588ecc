import { createCheckers, type Checkers } from '../check/checks.ts';

/** A task of a runner has used up its attempts. `cause` is what ended the last one. */
export class TaskFailedError extends Error {
  override readonly name: string = 'TaskFailedError';
  /** What the last attempt's callbacks threw after `cause`. */
  readonly suppressed: readonly unknown[];

  constructor(message: string, details: { cause?: unknown; suppressed?: readonly unknown[] } = {}) {
    super(message, details);
    this.suppressed = details.suppressed ?? [];
  }
}

/** A value in a few words, for an error message. */
export function show(value: unknown): string {
  if (typeof value === 'string') return `'${value}'`;
  return Object(value) === value ? Object.prototype.toString.call(value) : String(value);
}

/** It never throws, since it is called inside a transition. */
export function messageOf(thrown: unknown): string {
  try {
    const message = (thrown as Partial<Error> | null | undefined)?.message ?? thrown;
    return typeof message === 'string' ? message : show(thrown);
  } catch {
    return 'a value whose message cannot be read';
  }
}

const checkers: Checkers = createCheckers(show);
export const checkValue = checkers.checkValue;
export const checkOptions = checkers.checkOptions;
