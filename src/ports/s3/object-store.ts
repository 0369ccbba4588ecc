import type { InputFile, ObjectStore } from '../index.ts';
import { filesOf } from './listing.ts';
import { lookUp, objectsUnder } from './objects.ts';
import { openObject } from './reader.ts';
import type { S3Requests } from './requests.ts';
import { writeTo } from './uploads.ts';

/** Folders, globs, ranged reads and uploads, out of single requests. */
export function storeOn(s3: S3Requests): ObjectStore {
  async function hasData(path: string): Promise<boolean> {
    const object = await lookUp(s3, path);
    return object !== undefined && 'size' in object && object.size > 0;
  }
  const { put, remove, beginUpload, complete, abort } = s3;
  return {
    hasData,
    async list(patterns) {
      const lists: InputFile[][] = [];
      for (const pattern of patterns) lists.push(await filesOf(s3, pattern));
      return lists.flat();
    },
    open: (path, plan) => openObject(s3, path, plan),
    async contentsOf(path) {
      const paths = [];
      for await (const object of objectsUnder(s3, `${path}/`, path)) paths.push(object.path);
      return (await hasData(path)) ? [path, ...paths] : paths;
    },
    writeTo: (upload, signal) => writeTo(s3, upload, signal),
    put,
    putEmpty: (path) => put(path, Buffer.alloc(0)),
    remove,
    beginUpload,
    complete,
    abort,
  };
}
