// `ObjectStore` on the AWS SDK, loaded at the first `s3://` path. Every request goes through the `Gateway` of
// `client.ts`. `listing.ts` and `reader.ts` serve the readers, and `uploads.ts` the writers.

import { DeleteObjectCommand, PutObjectCommand } from '@aws-sdk/client-s3';
import type { InputFile, ObjectStore } from '../index.ts';
import { bodyFor, Gateway } from './client.ts';
import { hasCode } from './errors.ts';
import { filesOf } from './listing.ts';
import { lookUp, objectsUnder } from './objects.ts';
import { openObject } from './reader.ts';
import { abort, beginUpload, complete, writeTo } from './uploads.ts';

export function storeOn(gateway: Gateway): ObjectStore {
  async function hasData(path: string): Promise<boolean> {
    const object = await lookUp(gateway, path);
    return object !== undefined && 'size' in object && object.size > 0;
  }
  return {
    hasData,
    async list(patterns) {
      const lists: InputFile[][] = [];
      for (const pattern of patterns) lists.push(await filesOf(gateway, pattern));
      return lists.flat();
    },
    open: (path, plan) => openObject(gateway, path, plan),
    async contentsOf(path) {
      const paths = [];
      for await (const object of objectsUnder(gateway, `${path}/`, path)) paths.push(object.path);
      return (await hasData(path)) ? [path, ...paths] : paths;
    },
    async putEmpty(path) {
      const body = bodyFor(path, Buffer.alloc(0));
      await gateway.request('write', path, (client, address) =>
        client.send(new PutObjectCommand({ ...address, ...body })),
      );
    },
    async remove(path) {
      try {
        await gateway.request('remove', path, (client, address) => client.send(new DeleteObjectCommand(address)));
      } catch (error) {
        if (!hasCode(error, 'NoSuchKey')) throw error;
      }
    },
    beginUpload: (path) => beginUpload(gateway, path),
    writeTo: (upload, signal) => writeTo(gateway, upload, signal),
    complete: (upload, tags) => complete(gateway, upload, tags),
    abort: (upload) => abort(gateway, upload),
  };
}

export const s3Store = storeOn(new Gateway());
