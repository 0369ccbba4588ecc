export { capture, type CaptureOptions, warmUp } from './capture/capture.ts';
export * from './executor-side.ts';
