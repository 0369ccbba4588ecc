import { HeadObjectCommand, ListObjectsV2Command } from '@aws-sdk/client-s3';
import type { InputFile } from '../index.ts';
import { StoreError } from '../store.ts';
import { addressOf } from './client.ts';
import type { Gateway } from './client.ts';
import { hasCode } from './errors.ts';

export async function describe(gateway: Gateway, path: string, abortSignal?: AbortSignal): Promise<InputFile> {
  const { ContentLength, ETag } = await gateway.request(
    'read',
    path,
    (client, address) => client.send(new HeadObjectCommand(address), { abortSignal }),
    abortSignal,
  );
  return { path, size: ContentLength ?? 0, version: ETag };
}

/**
 * The object at a path, or the reason why there seems to be none. That may be a missing bucket or a wrong key, which
 * only a listing can tell.
 */
export async function lookUp(gateway: Gateway, path: string): Promise<InputFile | StoreError | undefined> {
  if (addressOf(path).Key === '' || path.endsWith('/')) return undefined;
  return describe(gateway, path).catch((error: unknown) => {
    if (hasCode(error, 'NotFound', 'AccessDenied', 'Unknown')) return error as StoreError;
    throw error;
  });
}

/** The objects whose paths start with a prefix, a page at a time. Errors name `subject`. */
export async function* objectsUnder(gateway: Gateway, prefix: string, subject: string): AsyncGenerator<InputFile> {
  const { Bucket, Key: Prefix } = addressOf(prefix);
  let ContinuationToken: string | undefined;
  do {
    // XML cannot carry every character that a key may hold.
    const command = new ListObjectsV2Command({ Bucket, Prefix, ContinuationToken, EncodingType: 'url' });
    const page = await gateway.request('list', subject, (client) => client.send(command));
    const next = page.IsTruncated ? page.NextContinuationToken : undefined;
    if (page.IsTruncated === undefined || (page.IsTruncated && (!next || next === ContinuationToken))) {
      const reason = 'the answer is not a whole S3 listing. Check AWS_ENDPOINT_URL.';
      throw new StoreError(`Cannot list ${subject}: ${reason}`, 'InvalidListing', true);
    }
    for (const { Key, Size, ETag } of page.Contents ?? []) {
      const key = page.EncodingType === 'url' ? decodeURIComponent(Key!.replaceAll('+', ' ')) : Key!;
      // Some stores tidy a prefix, and so list a folder that was not named.
      if (key.startsWith(Prefix)) yield { path: `s3://${Bucket}/${key}`, size: Size!, version: ETag };
    }
    ContinuationToken = next;
  } while (ContinuationToken);
}
