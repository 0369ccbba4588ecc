export { capture, type CaptureOptions, warmUp } from './capture/capture.ts';
export { mapStack } from './capture/stack.ts';
export { ClosureError, RecordError } from './errors.ts';
export { registerIntrinsics } from './intrinsics.ts';
export * from './parcel.ts';
export { prepare, unpackData } from './rebuild.ts';
export { cloneData, packData } from './records.ts';
