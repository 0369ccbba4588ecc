import type { InputFile } from '../index.ts';
import type { StoreError } from '../store.ts';
import { hasCode } from './errors.ts';
import { addressOf, type S3Requests } from './requests.ts';

/**
 * The object at a path, or the reason why there seems to be none. That may be a missing bucket or a wrong key, which
 * only a listing can tell.
 */
export async function lookUp(s3: S3Requests, path: string): Promise<InputFile | StoreError | undefined> {
  if (addressOf(path).Key === '' || path.endsWith('/')) return undefined;
  return s3.head(path).catch((error: unknown) => {
    if (hasCode(error, 'NotFound', 'AccessDenied', 'Unknown')) return error as StoreError;
    throw error;
  });
}

/** The objects whose paths start with a prefix, a page at a time. Errors name `subject`. */
export async function* objectsUnder(s3: S3Requests, prefix: string, subject: string): AsyncGenerator<InputFile> {
  let next: string | undefined;
  do {
    const page = await s3.list(prefix, subject, next);
    yield* page.objects;
    next = page.next;
  } while (next);
}
