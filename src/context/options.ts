import { tmpdir } from 'node:os';
import { basename, join, resolve } from 'node:path';
import { getHeapStatistics } from 'node:v8';
import type { InspectionEvent, Observer } from 'xstate';
import { BACKEND_NAMES, type BackendName } from '../backends/index.ts';
import {
  checkOptions,
  checkValue,
  either,
  isBoolean,
  isFunction,
  isIntegerBetween,
  isLocalPath,
  isLocation,
  isNonEmptyString,
  isObject,
  isObserver,
  isPositiveInteger,
  listOf,
  oneOf,
  recordOf,
} from '../check/index.ts';
import type { Check } from '../check/index.ts';
import { type Access, accessOf, looksLikeUrl, type NatsOptions } from '../cluster/access.ts';
import { usableCores } from '../ports/machine.ts';
import { MAX_DELAY_MS } from '../ports/node.ts';
import { resolveLocation } from '../ports/paths.ts';
import { clusterTuning, defaultTuning, type Settings } from '../protocol/settings.ts';
import { bytesIn, defaultExecutors, defaultMemory, isMemory, isSize } from './memory.ts';

export interface ContextOptions {
  /** How many executors to run, up to 1,024. Default: one for each usable core if memory allows, or all that workers offer. */
  readonly executors?: number;
  /** Where they run, which may be the workers of a NATS server. Default: the variable `STAGELET_BACKEND`, else `'process'`. */
  readonly backend?: 'process' | 'thread' | 'inline' | `nats://${string}` | `tls://${string}`;
  /** Credentials and certificates for a NATS server. */
  readonly nats?: NatsOptions;
  /** Milliseconds for which a job waits when a cluster has no worker. Default 60,000. */
  readonly workerWait?: number;
  /** Milliseconds of silence after which the driver and a worker write each other off. Default 8,000. */
  readonly workerTimeout?: number;
  /** Attempts at once on one executor. More than one helps tasks that mostly wait. Default 1. */
  readonly slots?: number;
  /** Per executor: bytes, or a size such as `'512MB'`. Default: half the machine's or cgroup's memory, shared out. */
  readonly memory?: number | string;
  /** Runs once on each executor, before its first task. It is the place for a package's settings and plug-ins. */
  readonly setup?: () => unknown;
  /** Paths or globs of the program's own modules, from the working folder, that executors import instead of getting copies. */
  readonly importOnExecutors?: string | readonly string[];
  /** Failed attempts of one task before its job fails. Default 4. */
  readonly maxFailures?: number;
  /** Milliseconds before an attempt is killed and counted as failed. Default none. */
  readonly taskTimeout?: number;
  /** Runs a second attempt of stragglers. Default false. */
  readonly speculation?: boolean;
  /** Addresses to share out, such as `{ gpu: ['0', '1'] }`. Each attempt gets one of each, and waits until it can. */
  readonly resources?: Readonly<Record<string, readonly string[]>>;
  /** Default: the script's name. */
  readonly appName?: string;
  /** The folder in which the context makes its own, for shuffles, spills and cached blocks. Default `os.tmpdir()`. */
  readonly localDir?: string;
  /** Where `checkpoint()` writes: a folder, or `s3://bucket/folder`. What it writes stays. */
  readonly checkpointDir?: string;
  /** Progress bars on stderr. Default: when stderr is a terminal. */
  readonly progress?: boolean;
  /** An xstate inspection observer or function. It sees the actors of the driver and of every executor. */
  readonly inspect?: Observer<InspectionEvent> | ((event: InspectionEvent) => void);
  /** Serves a live page on 127.0.0.1, by default on any free port. Default: the variable `STAGELET_UI`, else false. */
  readonly ui?: boolean | { readonly port?: number };
  /** A JSON Lines file to write, which `stagelet ui FILE` replays. One that exists is replaced. */
  readonly eventLog?: string;
  /** Samples what executors run, so that the page shows where each stage's time went. Needs `ui` or `eventLog`. Default false. */
  readonly profile?: boolean;
  /** The most that one job may send to the driver, as for `memory`. Default `'1GB'`. */
  readonly maxResultSize?: number | string;
  /** Milliseconds for which a task waits for the executor that caches its partition. Default 3,000. */
  readonly localityWait?: number;
  /** Milliseconds that a killed attempt gets to stop, before its executor is replaced. Default 2,000. */
  readonly killGrace?: number;
  /** Milliseconds for which a barrier waits for its last task. Default one hour. */
  readonly barrierTimeout?: number;
  /** Added to every attempt's `callerContext`. */
  readonly callerTag?: string;
  /** Names map output by its partition rather than by its attempt, as old Spark did. Default false. */
  readonly mapIdIsPartitionId?: boolean;
}

export const MAX_EXECUTORS = 1024;

const isAddressList: Check = {
  expected: 'an array of one or more different strings',
  test: (value) =>
    Array.isArray(value) && value.length > 0 && new Set(value.filter(isNonEmptyString.test)).size === value.length,
};

const isBackend = either(oneOf(...BACKEND_NAMES), { expected: 'a nats:// URL', test: looksLikeUrl });

const CHECKS: Record<keyof ContextOptions, Check> = {
  executors: isIntegerBetween(1, MAX_EXECUTORS),
  backend: isBackend,
  nats: isObject,
  workerWait: isIntegerBetween(1, MAX_DELAY_MS),
  workerTimeout: isIntegerBetween(1000, 60_000),
  slots: isIntegerBetween(1, 10_000),
  memory: isMemory,
  setup: isFunction,
  importOnExecutors: either(isNonEmptyString, listOf(isNonEmptyString)),
  maxFailures: isPositiveInteger,
  taskTimeout: isIntegerBetween(1, MAX_DELAY_MS),
  speculation: isBoolean,
  resources: recordOf(isAddressList),
  appName: isNonEmptyString,
  localDir: isLocalPath,
  checkpointDir: isLocation,
  progress: isBoolean,
  inspect: either(isFunction, isObserver),
  ui: either(isBoolean, { ...isObject, expected: 'an object such as { port: 4040 }' }),
  eventLog: isLocalPath,
  profile: isBoolean,
  maxResultSize: isSize('1B'),
  localityWait: isIntegerBetween(0, MAX_DELAY_MS >> 1),
  killGrace: isIntegerBetween(1, MAX_DELAY_MS),
  barrierTimeout: isIntegerBetween(1, MAX_DELAY_MS),
  callerTag: isNonEmptyString,
  mapIdIsPartitionId: isBoolean,
};

export function checkContextOptions(options: ContextOptions): void {
  checkOptions('createContext()', options, CHECKS);
}

export function backendOf({ backend, nats }: ContextOptions): BackendName | Access {
  const files = { creds: isLocalPath, ca: isLocalPath, cert: isLocalPath, key: isLocalPath };
  checkOptions("createContext()'s 'nats'", nats, files);
  const name = backend ?? (process.env.STAGELET_BACKEND || 'process');
  checkValue('The variable STAGELET_BACKEND', name, isBackend);
  if (!looksLikeUrl(name)) return name as BackendName;
  return accessOf(backend ? "The option 'backend' of createContext()" : 'The variable STAGELET_BACKEND', name, nats);
}

/** The port of the live page, where 0 is any that is free, or nothing if there is to be no page. */
export function uiPortOf({ ui }: ContextOptions): number | undefined {
  if (typeof ui === 'object') {
    checkOptions("createContext()'s 'ui'", ui, { port: isIntegerBetween(0, 65_535) });
    return ui.port ?? 0;
  }
  const variable = process.env.STAGELET_UI || '0';
  if (ui === undefined) checkValue('The variable STAGELET_UI', variable, oneOf('1', 'true', '0', 'false'));
  return (ui ?? ['1', 'true'].includes(variable)) ? 0 : undefined;
}

/** A simulated cluster is a `'cluster'` as well, so that it runs by the same numbers as a real one. */
export function settingsOf(options: ContextOptions, backend: BackendName | 'cluster', appId: string): Settings {
  const givenBytes = options.memory === undefined ? undefined : bytesIn(options.memory);
  // Inline executors have no heaps of their own.
  const executors = options.executors ?? (backend === 'inline' ? usableCores() : defaultExecutors(givenBytes));
  const totalBytes = backend === 'inline' ? getHeapStatistics().heap_size_limit : undefined;
  const isLogged = options.eventLog !== undefined || uiPortOf(options) !== undefined;
  return {
    ...defaultTuning,
    ...(backend === 'cluster' && clusterTuning),
    appId,
    appName: options.appName ?? basename(process.argv[1] ?? 'stagelet'),
    executors: backend === 'cluster' ? (options.executors ?? MAX_EXECUTORS) : executors,
    slots: options.slots ?? 1,
    memoryBytes: givenBytes ?? defaultMemory(executors, totalBytes),
    maxFailures: options.maxFailures ?? 4,
    taskTimeoutMs: options.taskTimeout,
    speculation: options.speculation ?? false,
    resources: structuredClone(options.resources ?? {}),
    scratchDir: join(resolve(options.localDir ?? tmpdir()), `stagelet-${appId}`),
    checkpointDir: options.checkpointDir && resolveLocation(options.checkpointDir),
    callerTag: options.callerTag,
    observeInDetail: options.inspect !== undefined || isLogged,
    profile: isLogged && options.profile === true,
    maxResultBytes: bytesIn(options.maxResultSize ?? defaultTuning.maxResultBytes),
    localityWaitMs: options.localityWait ?? defaultTuning.localityWaitMs,
    killGraceMs: options.killGrace ?? defaultTuning.killGraceMs,
    barrierTimeoutMs: options.barrierTimeout ?? defaultTuning.barrierTimeoutMs,
    workerWaitMs: options.workerWait ?? defaultTuning.workerWaitMs,
    workerTimeoutMs: options.workerTimeout ?? defaultTuning.workerTimeoutMs,
    mapIdIsPartitionId: options.mapIdIsPartitionId ?? false,
  };
}
