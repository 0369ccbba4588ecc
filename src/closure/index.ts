// Functions to bytes and back. The driver captures a function with all that it refers to: start at capture/capture.ts.
// An executor builds copies of it: start at rebuild.ts. serialized-closure.ts has what passes between the two.
export { capture, type CaptureOptions, captureSetup, warmUp } from './capture/capture.ts';
export { conditionOf } from './capture/condition.ts';
export { fieldsRead } from './capture/fields-read.ts';
export { isPure } from './capture/purity.ts';
export { SettingsWatch } from './capture/settings.ts';
export { ClosureFingerprints, type Ingredient, mentions } from './fingerprint.ts';
export { type Condition, leavesOf } from './outline.ts';
export * from './executor-side.ts';
