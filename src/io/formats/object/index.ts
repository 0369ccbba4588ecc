/*
 * An object file or checkpoint. Every later release must read this layout. Numbers are little-endian.
 *
 *   file    "STAGELET", u8 version, u8 compression (0 none, 1 gzip), frames, end
 *   frame   u32 length above 0, u32 CRC-32 of the payload, then the payload: one batch of the codec
 *   end     u32 0, u32 number of frames
 */
import { crc32, gunzipSync, gzipSync } from 'node:zlib';
import { isBoolean } from '../../../check/index.ts';
import { mayShareObjects } from '../../../codec/decode.ts';
import { decodeBatch, encodeBatch } from '../../../codec/index.ts';
import type { FileReader, InputFile } from '../../../ports/index.ts';
import { isS3 } from '../../../ports/paths.ts';
import type { Format, SinkFormat, SourceFormat, SourceOptions } from '../../contract.ts';
import { unreadable } from '../../errors.ts';
import { withoutMarkers } from '../../markers.ts';
import { openSplit, planSplits, type SizedSplit } from '../../splits.ts';
import { unshare } from './unshare.ts';

export type ObjectFileOptions = SourceOptions;

export interface SaveObjectOptions {
  /** Compresses the records in each part file. Default false. */
  readonly gzip?: boolean;
}

const MAGIC = Buffer.from('STAGELET');
const VERSION = 1;
const HEADER_BYTES = MAGIC.length + 2;
const PREFIX_BYTES = 8;
const GZIP_FIRST_BYTE = 0x1f;
const TOO_MUCH_SHARED =
  'Records in an object file have objects in common that are too large to copy for each, so a change to one record ' +
  'may show in others. Copy what you change, or save the common part by itself.';

/** Says whether the frames are compressed. */
async function readHeader(file: FileReader, path: string): Promise<boolean> {
  const header = await file.read(0, HEADER_BYTES);
  const magic = header.subarray(0, MAGIC.length);
  if (!magic.equals(MAGIC.subarray(0, magic.length))) throw unreadable(path, 'it was not written by saveAsObjectFile.');
  if (header.length < HEADER_BYTES) throw unreadable(path, 'it is cut short. Copy or save it again.');
  const [version, compression] = header.subarray(MAGIC.length);
  if (version !== VERSION) {
    throw unreadable(path, `it is in format ${version}, and this release reads format ${VERSION}. Upgrade stagelet.`);
  }
  if (compression !== 0 && compression !== 1) throw unreadable(path, 'its header is damaged. Copy or save it again.');
  return compression === 1;
}

async function* readFrames(file: FileReader, { path, offset, length }: SizedSplit): AsyncGenerator<Buffer> {
  const isCompressed = await readHeader(file, path);
  // The last split goes on until it has seen the end marker.
  const end = offset + length < file.size ? offset + length : Infinity;
  let position = HEADER_BYTES;
  const broken = (how: string): Error => unreadable(path, `it is ${how} at byte ${position}. Copy or save it again.`);
  for (let frames = 0; position < end; frames++) {
    const prefix = await file.read(position, PREFIX_BYTES);
    if (prefix.length < PREFIX_BYTES) throw broken('cut short');
    const payloadBytes = prefix.readUInt32LE(0);
    const check = prefix.readUInt32LE(4);
    const next = position + PREFIX_BYTES + payloadBytes;
    if (next > file.size) throw broken('cut short');
    if (payloadBytes === 0) {
      if (check !== frames || next !== file.size) throw broken('damaged');
      return;
    }
    if (position >= offset) {
      const payload = await file.read(position + PREFIX_BYTES, payloadBytes);
      if (crc32(payload) !== check || isCompressed !== (payload[0] === GZIP_FIRST_BYTE)) throw broken('damaged');
      yield isCompressed ? gunzipSync(payload) : payload;
    }
    position = next;
  }
}

/** A split finds its first frame by hopping over all those before it, and on S3 each hop would be a request. */
const isSplittable = ({ path }: InputFile): boolean => !isS3(path);

const source: SourceFormat<ObjectFileOptions, SizedSplit> = {
  async plan(patterns, { partitions }, { input, defaultPartitions }) {
    const files = withoutMarkers(await input.list(patterns), patterns);
    return planSplits(files, isSplittable, { partitions, defaultPartitions });
  },
  async *read(split, _options, environment) {
    const file = await openSplit(split, environment);
    try {
      let isUnsharing = true;
      for await (const frame of readFrames(file, split)) {
        const records = await decodeBatch(frame);
        if (isUnsharing && mayShareObjects(frame) && !unshare(records)) {
          isUnsharing = false;
          environment.warn?.(TOO_MUCH_SHARED);
        }
        yield records;
      }
    } finally {
      file.close();
    }
  },
};

function prefix(payloadBytes: number, check: number): Buffer {
  const bytes = Buffer.alloc(PREFIX_BYTES);
  bytes.writeUInt32LE(payloadBytes, 0);
  bytes.writeUInt32LE(check, 4);
  return bytes;
}

const sink: SinkFormat<SaveObjectOptions> = {
  extension: () => '.objects',
  async write(batches, { gzip }, file) {
    await file.write(Buffer.from([...MAGIC, VERSION, gzip ? 1 : 0]));
    let frames = 0;
    for await (const batch of batches) {
      if (batch.length === 0) continue;
      const payload = gzip ? gzipSync(encodeBatch(batch)) : encodeBatch(batch);
      await file.write(prefix(payload.length, crc32(payload)));
      await file.write(payload);
      frames++;
    }
    await file.write(prefix(0, frames));
  },
};

export const object = {
  source: { method: 'objectFile', checks: {}, load: () => source },
  sink: { method: 'saveAsObjectFile', checks: { gzip: isBoolean }, load: () => sink },
} satisfies Format;
