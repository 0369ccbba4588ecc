import { Session } from 'node:inspector';
import { performance } from 'node:perf_hooks';
// These are imported because a test's fake timers replace the globals.
import { clearInterval, clearTimeout, setImmediate, setInterval, setTimeout } from 'node:timers';
import { customAlphabet } from 'nanoid';
import type { Clock, ObjectStore, Ports } from './index.ts';
import { nodeDisk } from './node-disk.ts';
import { freeHeapBytes } from './node-heap.ts';
import { nodeInput } from './node-input.ts';
import { StoreError } from './store.ts';

/** The longest delay of a timer. Node fires a timer with a longer one at once. */
export const MAX_DELAY_MS = 2 ** 31 - 1;

/** Reading the CPU time costs as much as a short task, so for this long after a reading the wall clock is added to it. */
const CPU_READING_LASTS_MS = 2;
const reading = { at: -Infinity, cpu: 0 };

const { timeOrigin } = performance;

const clock: Clock = {
  // Measured from the epoch, so that times from different processes can be put side by side.
  now: () => timeOrigin + performance.now(),
  cpuNow() {
    const now = performance.now();
    if (now - reading.at > CPU_READING_LASTS_MS) {
      const { user, system } = process.cpuUsage();
      reading.at = now;
      reading.cpu = (user + system) / 1000;
    }
    return reading.cpu + (now - reading.at);
  },
  after(delayMs, callback) {
    const timer = setTimeout(callback, delayMs).unref();
    return () => clearTimeout(timer);
  },
  soon: (callback) => void setImmediate(callback),
  keepAlive() {
    const timer = setInterval(() => {}, MAX_DELAY_MS);
    return () => clearInterval(timer);
  },
};

const finalizers = new FinalizationRegistry<() => void>((callback) => callback());

/** The inspector can ask for a collection without a V8 flag. Disconnecting from inside its callback would deadlock. */
async function collectGarbage(): Promise<void> {
  const release = clock.keepAlive();
  const session = new Session();
  session.connect();
  await new Promise((resolve) => session.post('HeapProfiler.collectGarbage', () => setImmediate(resolve)));
  session.disconnect();
  release();
}

const S3_CLIENT = '@aws-sdk/client-s3';

async function loadS3(path: string): Promise<ObjectStore> {
  try {
    return (await import('./s3/index.ts')).s3Store;
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    if (code !== 'ERR_MODULE_NOT_FOUND' || !message.includes(S3_CLIENT)) throw error;
    const remedy = `Run "npm install ${S3_CLIENT}" where stagelet is installed, on the driver and on every worker.`;
    throw new StoreError(`Cannot reach ${path}: the S3 client is not installed. ${remedy}`, code, true);
  }
}

export const nodePorts: Ports = {
  clock,
  // One case only, since ids name files and some file systems ignore case.
  chance: { id: customAlphabet('0123456789abcdefghijklmnopqrstuvwxyz', 12), random: Math.random },
  disk: nodeDisk,
  input: nodeInput,
  storeFor: loadS3,
  allowsNativeCode: true,
  collector: {
    whenUnreachable: (target, callback) => finalizers.register(target, callback),
    hurry: collectGarbage,
    freeHeapBytes,
  },
  warn: (message) => process.emitWarning(message, 'StageletWarning'),
};

/** For executors that share a process, whose CPU time cannot be told apart. */
export const sharedProcessPorts: Ports = { ...nodePorts, clock: { ...clock, cpuNow: () => 0 } };
