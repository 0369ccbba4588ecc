import type { Upload, UploadWriter } from '../index.ts';
import { StoreError } from '../store.ts';
import type { S3Requests } from './requests.ts';

const MAX_PIECES = 10_000;

/** Holds two pieces at most: one that is filling, and one on its way. */
export function writeTo(s3: S3Requests, upload: Upload, signal: AbortSignal): UploadWriter {
  const tags: string[] = [];
  let [piece, spare]: (Buffer | undefined)[] = [];
  let filled = 0;
  let sending = Promise.resolve();

  async function send(bytes: Buffer): Promise<void> {
    if (tags.length === MAX_PIECES) {
      const reason = 'a part file on S3 is at most 80,000 MB. Use more partitions.';
      throw new StoreError(`Cannot write ${upload.path}: ${reason}`, 'EntityTooLarge', true);
    }
    tags.push(await s3.putPiece(upload, tags.length + 1, bytes, signal));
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
        if (filled === s3.pieceBytes) await flush();
        const some = bytes.subarray(at, at + s3.pieceBytes - filled);
        piece ??= Buffer.allocUnsafeSlow(s3.pieceBytes);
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
