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
