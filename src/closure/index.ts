export { capture, type CaptureOptions, captureSetup, warmUp } from './capture/capture.ts';
export { SettingsWatch } from './capture/settings.ts';
export * from './executor-side.ts';
