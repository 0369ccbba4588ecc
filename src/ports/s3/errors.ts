import { CHANGED, StoreError } from '../store.ts';

export interface Circumstances {
  readonly verb: 'read' | 'list' | 'write' | 'remove';
  readonly path: string;
  readonly silenceMs: number;
  endpoint?: string;
  /** Absent until credentials have been found. */
  secrets?: readonly (string | undefined)[];
}

type ClientError = NodeJS.ErrnoException & { $metadata?: { httpStatusCode?: number } };

const KEYS = 'AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, on the driver and on every worker';
const GONE = 'it is not there. If it was removed after it was listed, create the RDD again.';
const DENIED = "access is denied. Check that the credentials are right, and that the bucket's policy allows this.";

/** Answers that the same request would get again. One to a HEAD has no body, so it is known by its status alone. */
const REFUSALS: Readonly<Record<string, string>> = {
  NoSuchBucket: 'the bucket does not exist. Check its name and the endpoint, or create it.',
  NoSuchKey: GONE,
  NotFound: GONE,
  PreconditionFailed: CHANGED,
  InvalidRange: CHANGED,
  AccessDenied: DENIED,
  InvalidAccessKeyId: `the store does not know the access key. Check ${KEYS}.`,
  SignatureDoesNotMatch: `the secret key is wrong. Check ${KEYS}.`,
  ExpiredToken: 'the credentials have expired. Renew them.',
  InvalidToken: 'the session token is wrong. Check AWS_SESSION_TOKEN.',
};
const CODES: Readonly<Record<number, string>> = { 403: 'AccessDenied', 412: 'PreconditionFailed' };

export const changed = (path: string): StoreError =>
  new StoreError(`Cannot read ${path}: ${CHANGED}`, 'PreconditionFailed', true);

export const hasCode = (error: unknown, ...codes: string[]): boolean =>
  error instanceof StoreError && codes.includes(error.code);

export function explain(error: ClientError, { verb, path, silenceMs, endpoint, secrets }: Circumstances): StoreError {
  const failure = (code: string, reason: string, isLasting: boolean): StoreError =>
    new StoreError(`Cannot ${verb} ${path}: ${reason}`, code, isLasting);
  const { name, code = name } = error;
  if (name === 'CredentialsTimeout')
    return failure(name, `the source of AWS credentials does not answer. Mend it, or set ${KEYS}.`, true);
  // The words of a source of credentials are left out, since they can quote a command and its output.
  if (!secrets) return failure('NoCredentials', `no usable AWS credentials were found. Set ${KEYS}.`, false);
  if (endpoint !== undefined && !(URL.canParse(endpoint) && /^https?:/i.test(endpoint)))
    return failure('InvalidEndpoint', 'the endpoint is not an http:// or https:// URL. Check AWS_ENDPOINT_URL.', true);

  const store = endpoint === undefined ? 'AWS' : new URL(endpoint).origin;
  const advice = 'Check that the store is up, and that AWS_ENDPOINT_URL and AWS_REGION are right.';
  const words = secrets
    .reduce<string>((text, secret) => (secret ? text.replaceAll(secret, '…') : text), error.message)
    .split('\n', 1)[0]!
    .slice(0, 200);
  const status = error.$metadata?.httpStatusCode ?? 0;
  if (status < 300) {
    if (code === 'TimeoutError')
      return failure(code, `${store} was silent for ${silenceMs / 1000} s. ${advice}`, false);
    return failure(code, `the request to ${store} failed (${words || code}). ${advice}`, false);
  }
  const answer = /^(Unknown|Error$|\d+$)/.test(name) ? (CODES[status] ?? 'Unknown') : name;
  if (Object.hasOwn(REFUSALS, answer)) return failure(answer, REFUSALS[answer]!, true);
  return failure(answer, `${store} answered with status ${status} (${name}: ${words}). ${advice}`, false);
}
