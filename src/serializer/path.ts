// Names the value that is being written, for error messages.

/** How to name each value in a frame: by a function, by its key, or by its index. */
export type Steps = ((index: number) => string) | readonly string[] | undefined;

/** An object whose contents are being written. */
export interface Frame {
  readonly parent: Frame | undefined;
  readonly parentIndex: number;
  readonly holder: object | undefined;
  readonly values: readonly unknown[];
  readonly steps: Steps;
  /** One past the value that is being written. */
  index: number;
  /** The length and the weight of the token stream when the frame opened. */
  start: number;
  readonly weight: number;
}

export function stepTo(key: string | symbol): string {
  if (typeof key === 'symbol') return `[${key.toString()}]`;
  if (/^#?[\p{ID_Start}$_][\p{ID_Continue}$]*$/u.test(key)) return `.${key}`;
  return /^\d+$/.test(key) ? `[${key}]` : `[${JSON.stringify(key)}]`;
}

/** The step from a function to a variable that it captured. */
export const INTO = ' -> ';

/** The way to the value that is being written, such as `helper -> config.db.socket`. */
export function pathTo(innermost: Frame | undefined): string {
  const path: string[] = [];
  let index = (innermost?.index ?? 0) - 1;
  for (let frame = innermost; frame; index = frame.parentIndex - 1, frame = frame.parent) {
    const { steps } = frame;
    path.push(typeof steps === 'function' ? steps(index) : steps ? stepTo(steps[index]!) : `[${index}]`);
  }
  path.reverse();
  if (path.length > 40) path.splice(20, path.length - 40, '…');
  return path.join('').replace(/^(?:\.| -> )/, '');
}
