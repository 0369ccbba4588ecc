import {
  AbortMultipartUploadCommand,
  CompleteMultipartUploadCommand,
  CreateMultipartUploadCommand,
  DeleteObjectCommand,
  GetObjectCommand,
  HeadObjectCommand,
  ListObjectsV2Command,
  PutObjectCommand,
  UploadPartCommand,
} from '@aws-sdk/client-s3';
import { StoreError } from '../store.ts';
import { bodyFor, type Gateway, type Gathered } from './client.ts';
import { hasCode } from './errors.ts';
import { addressOf, type Page, type S3Requests } from './requests.ts';

/** Some stores want every piece but the last to be of one size. */
const PIECE_BYTES = 8 << 20;

const unless = (code: string) => (error: unknown) => {
  if (!hasCode(error, code)) throw error;
};

/** The requests, as commands of the AWS SDK. */
export function requestsOn(gateway: Gateway): S3Requests {
  return {
    pieceBytes: PIECE_BYTES,
    async head(path, abortSignal) {
      const { ContentLength, ETag } = await gateway.request(
        'read',
        path,
        (client, address) => client.send(new HeadObjectCommand(address), { abortSignal }),
        abortSignal,
      );
      return { path, size: ContentLength ?? 0, version: ETag };
    },
    list: (prefix, subject, next) => listPage(gateway, prefix, subject, next),
    async read({ path, version: IfMatch }, start, end, abortSignal) {
      const Range = `bytes=${start}-${end - 1}`;
      const { bytes, ETag } = (await gateway.request(
        'read',
        path,
        (client, address) => client.send(new GetObjectCommand({ ...address, Range, IfMatch }), { abortSignal }),
        abortSignal,
      )) as Gathered;
      return { bytes, version: ETag };
    },
    async put(path, bytes) {
      const body = bodyFor(path, bytes);
      await gateway.request('write', path, (client, address) =>
        client.send(new PutObjectCommand({ ...address, ...body })),
      );
    },
    async remove(path) {
      await gateway
        .request('remove', path, (client, address) => client.send(new DeleteObjectCommand(address)))
        .catch(unless('NoSuchKey'));
    },
    async beginUpload(path) {
      const { UploadId } = await gateway.request('write', path, (client, address) =>
        client.send(new CreateMultipartUploadCommand(address)),
      );
      return { path, uploadId: UploadId! };
    },
    async putPiece({ path, uploadId: UploadId }, PartNumber, bytes, abortSignal) {
      const input = { UploadId, PartNumber, ...bodyFor(path, bytes) };
      const { ETag } = await gateway.request(
        'write',
        path,
        (client, address) => client.send(new UploadPartCommand({ ...address, ...input }), { abortSignal }),
        abortSignal,
      );
      return ETag!;
    },
    async complete({ path, uploadId: UploadId }, tags) {
      const MultipartUpload = { Parts: tags.map((ETag, index) => ({ ETag, PartNumber: index + 1 })) };
      await gateway.request('write', path, (client, address) =>
        client.send(new CompleteMultipartUploadCommand({ ...address, UploadId, MultipartUpload })),
      );
    },
    async abort({ path, uploadId: UploadId }) {
      await gateway
        .request('remove', path, (client, address) =>
          client.send(new AbortMultipartUploadCommand({ ...address, UploadId })),
        )
        .catch(unless('NoSuchUpload'));
    },
  };
}

async function listPage(gateway: Gateway, prefix: string, subject: string, ContinuationToken?: string): Promise<Page> {
  const { Bucket, Key: Prefix } = addressOf(prefix);
  // XML cannot carry every character that a key may hold.
  const command = new ListObjectsV2Command({ Bucket, Prefix, ContinuationToken, EncodingType: 'url' });
  const page = await gateway.request('list', subject, (client) => client.send(command));
  const next = page.IsTruncated ? page.NextContinuationToken : undefined;
  if (page.IsTruncated === undefined || (page.IsTruncated && (!next || next === ContinuationToken))) {
    const reason = 'the answer is not a whole S3 listing. Check AWS_ENDPOINT_URL.';
    throw new StoreError(`Cannot list ${subject}: ${reason}`, 'InvalidListing', true);
  }
  const objects = (page.Contents ?? []).flatMap(({ Key, Size, ETag }) => {
    const key = page.EncodingType === 'url' ? decodeURIComponent(Key!.replaceAll('+', ' ')) : Key!;
    // Some stores tidy a prefix, and so list a folder that was not named.
    return key.startsWith(Prefix) ? [{ path: `s3://${Bucket}/${key}`, size: Size!, version: ETag }] : [];
  });
  return { objects, next };
}
