// Records to bytes and back, and what else depends on their shape: the hash, equality and order of keys, and sizes.
// Start at format.ts and encode.ts. A batch goes by column if it can, and otherwise through records.ts.
export { cloneRecord } from './clone.ts';
export { ContentSample, positions } from './content-sample.ts';
export { decodeBatch, lengthOfBatch } from './decode.ts';
export { detached, detachStrings } from './detach.ts';
export { encodeBatch, encodeBriefly } from './encode.ts';
export { BINARY_TYPES, CODEC_VERSION } from './format.ts';
export { hashKey } from './hash.ts';
export { KeyTable } from './key-table.ts';
export { compareKeys, keysEqual } from './order.ts';
export { RangeBounds } from './range-bounds.ts';
export { type HeapBudget, OverBudgetError } from './reader.ts';
export { packData, RecordError, unpackData, unpackDataWithin } from './records.ts';
export { estimateBatchSize, estimateSize, roughSize } from './size.ts';
export { sortedOrder } from './sort.ts';
export { ValueMap } from './value-map.ts';
