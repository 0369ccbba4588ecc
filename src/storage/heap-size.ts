import type { Settings } from '../protocol/settings.ts';

const MiB = 1024 * 1024;
/** Room for Node, stagelet and the user's modules, however little `memory` is. */
const HEAP_MARGIN_MB = 96;
const MIN_HEAP_MB = 192;

/** The heap that an executor is started with, in whole megabytes and without V8's young generation. */
export function heapBytesOf(settings: Pick<Settings, 'memoryBytes' | 'driverHeapBytes'>): number {
  const megabytes = Math.max(MIN_HEAP_MB, Math.ceil(settings.memoryBytes / MiB) + HEAP_MARGIN_MB);
  return settings.driverHeapBytes ?? MiB * megabytes;
}
