export { capture, type CaptureOptions, warmUp } from './capture/capture.ts';
export { mapStack } from './capture/stack.ts';
export * from './executor-side.ts';
