import {
  AbortMultipartUploadCommand,
  CompleteMultipartUploadCommand,
  CreateMultipartUploadCommand,
  UploadPartCommand,
} from '@aws-sdk/client-s3';
import type { Upload, UploadWriter } from '../index.ts';
import { StoreError } from '../store.ts';
import { bodyFor, type Gateway } from './client.ts';
import { hasCode } from './errors.ts';

/** Some stores want every piece but the last to be of one size. */
const PIECE_BYTES = 8 << 20;
const MAX_PIECES = 10_000;

export async function beginUpload(gateway: Gateway, path: string): Promise<Upload> {
  const { UploadId } = await gateway.request('write', path, (client, address) =>
    client.send(new CreateMultipartUploadCommand(address)),
  );
  return { path, uploadId: UploadId! };
}

/** Holds two pieces at most: one that is filling, and one on its way. */
export function writeTo(gateway: Gateway, { path, uploadId }: Upload, abortSignal: AbortSignal): UploadWriter {
  const tags: string[] = [];
  let [piece, spare]: (Buffer | undefined)[] = [];
  let filled = 0;
  let sending = Promise.resolve();

  async function send(bytes: Buffer): Promise<void> {
    if (tags.length === MAX_PIECES) {
      const reason = 'a part file on S3 is at most 80,000 MB. Use more partitions.';
      throw new StoreError(`Cannot write ${path}: ${reason}`, 'EntityTooLarge', true);
    }
    const input = { UploadId: uploadId, PartNumber: tags.length + 1, ...bodyFor(path, bytes) };
    const { ETag } = await gateway.request(
      'write',
      path,
      (client, address) => client.send(new UploadPartCommand({ ...address, ...input }), { abortSignal }),
      abortSignal,
    );
    tags.push(ETag!);
  }

  async function flush(): Promise<void> {
    await sending;
    sending = send(piece?.subarray(0, filled) ?? Buffer.alloc(0));
    // The next flush sees any rejection. An attempt that fails before then must not leave it unhandled.
    sending.catch(() => {});
    [piece, spare, filled] = [spare, piece, 0];
  }

  return {
    async write(bytes) {
      for (let at = 0; at < bytes.length;) {
        if (filled === PIECE_BYTES) await flush();
        const some = bytes.subarray(at, at + PIECE_BYTES - filled);
        piece ??= Buffer.allocUnsafeSlow(PIECE_BYTES);
        piece.set(some, filled);
        filled += some.length;
        at += some.length;
      }
    },
    async finish() {
      await flush();
      await sending;
      return tags;
    },
  };
}

export async function complete(gateway: Gateway, { path, uploadId }: Upload, tags: readonly string[]): Promise<void> {
  const MultipartUpload = { Parts: tags.map((ETag, index) => ({ ETag, PartNumber: index + 1 })) };
  await gateway.request('write', path, (client, address) =>
    client.send(new CompleteMultipartUploadCommand({ ...address, UploadId: uploadId, MultipartUpload })),
  );
}

export async function abort(gateway: Gateway, { path, uploadId }: Upload): Promise<void> {
  try {
    await gateway.request('remove', path, (client, address) =>
      client.send(new AbortMultipartUploadCommand({ ...address, UploadId: uploadId })),
    );
  } catch (error) {
    if (!hasCode(error, 'NoSuchUpload')) throw error;
  }
}
