/** A function, or a value that it captured, cannot be sent to an executor. */
export class ClosureError extends Error {
  override readonly name = 'ClosureError';
  /** The way from the function to the value, such as `config.db.socket`. Empty for the function itself. */
  readonly path: string;

  constructor(message: string, path = '', options?: ErrorOptions) {
    super(message, options);
    this.path = path;
  }
}

/** A record holds something that cannot be stored or sent to another process. */
export class RecordError extends Error {
  override readonly name = 'RecordError';
  /** The way from the packed value to the offending one, such as `[3].owner.callback`. */
  readonly path: string;

  constructor(message: string, path = '') {
    super(message);
    this.path = path;
  }
}
