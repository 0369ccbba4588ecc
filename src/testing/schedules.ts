import * as fc from 'fast-check';
import { checkOptions, isBoolean, oneOf } from '../check/index.ts';
import { lastStories } from './failure.ts';
import { DAMAGES, DEFECTS, isExecutorCount, isSlotCount, MISDELIVERIES, SLOWED } from './schedule.ts';
import type { Fault, FileKind, S3RequestKind, Schedule } from './schedule.ts';

export interface SchedulesOptions {
  /**
   * `true` adds as many faults as the default retry limits can survive. `'unlimited'` adds more, and damages
   * checkpoints too, so a job may then fail. Default false.
   */
  readonly faults?: boolean | 'unlimited';
  /** Default: from 1 to 4. */
  readonly executors?: number;
  /** How many workers the executors are spread over, of which one may have a lasting defect. Default: one machine. */
  readonly workers?: number;
  /** Runs on a simulated cluster, of `workers` or else two or three. `faults` then befall that too. Default false. */
  readonly cluster?: boolean;
  /** Adds failed and repeated requests to S3 to the `faults`. One of the driver's may fail an action. Default false. */
  readonly s3?: boolean;
  /** Default: from 1 to 3. */
  readonly slots?: number;
  /** Default: either when there are faults, and off when there are none. */
  readonly speculation?: boolean;
  /** Whether executors have only a few kilobytes. Default: either. */
  readonly tightMemory?: boolean;
}

/** Each fault can cost a task one failure and a stage one attempt, and the fourth of either fails the job. */
const FAULT_BUDGET = 3;
/** It takes two failures to tell a bad worker from bad luck. */
const DEFECT_COST = 2;
const UNLIMITED_FAULTS = 24;
/** Together these stay below the grace period of a kill, so they never cost an executor. */
const [MAX_DELAYS, MAX_DELAY_MS] = [3, 600];

/** Mostly small, so that it falls within a short job, yet able to reach into a long one. */
const upTo = (...limits: number[]): fc.Arbitrary<number> =>
  fc.oneof({ withCrossShrink: true }, ...limits.map((limit) => fc.noBias(fc.nat(limit))));

/** fast-check's records may lack a prototype, which would set them apart from their own JSON. */
const plain = <T>(model: { [Key in keyof T]: fc.Arbitrary<T[Key]> }): fc.Arbitrary<T> =>
  fc.record(model, { noNullPrototype: true }) as fc.Arbitrary<T>;

const fault = <const Kind extends Fault['kind'], Rest>(
  kind: Kind,
  rest: { [Key in keyof Rest]: fc.Arbitrary<Rest[Key]> },
): fc.Arbitrary<Fault> =>
  plain({ kind: fc.constant(kind), attempt: upTo(3, 8, 16, 48), after: upTo(2, 10, 30, 120), ...rest } as never);

const oneByWeight = <T>(weighted: [number, fc.Arbitrary<T>][]): fc.Arbitrary<T> =>
  fc.oneof(...weighted.map(([weight, arbitrary]) => ({ weight, arbitrary })));

const slow = (ms: fc.Arbitrary<number>): fc.Arbitrary<Fault> => fault('slow', { what: fc.constantFrom(...SLOWED), ms });

function harm(...files: FileKind[]): fc.Arbitrary<Fault> {
  const file = fc.constantFrom(...files);
  const weighted: [number, fc.Arbitrary<Fault>][] = [
    [3, fault('throw', {})],
    [3, fault('kill', { interrupt: fc.boolean() })],
    [3, fault('crash', { cut: fc.boolean() })],
    [1, fault('freeze', {})],
    // Longer than a kill's grace period, and longer than the wait for a peer.
    [1, slow(fc.constantFrom(3000, 40_000))],
    [3, fault('zombie', { after: upTo(2, 12), ms: upTo(3, 20) })],
    [1, fault('failFetch', {})],
    [2, fault('failRead', { file })],
    [2, fault('failWrite', { file })],
    [3, fault('damage', { file, index: fc.nat(15), how: fc.constantFrom(...DAMAGES) })],
  ];
  return oneByWeight(weighted);
}

/** Times on both sides of a request's timeout and of a session's, and rarely beyond the longest outage that one survives. */
function clusterHarm(): fc.Arbitrary<Fault> {
  const ms = oneByWeight([
    [16, upTo(30, 300)],
    [7, fc.constantFrom(2500, 5500, 9000)],
  ]);
  const skip = upTo(2, 12);
  // Programs for a cluster tend to have few attempts, each of many steps.
  const at = { attempt: upTo(1, 4, 12), after: upTo(4, 16, 60) };
  return oneByWeight([
    [2, fault('workerJoins', at)],
    [4, fault('workerDrains', { ...at, ms: upTo(30, 300) })],
    [3, fault('workerDies', { ...at, ms })],
    [4, fault('cutOff', { ...at, who: fc.constantFrom('worker', 'worker', 'driver'), ms })],
    [
      4,
      fault('serverRestart', {
        ...at,
        ms: oneByWeight([
          [19, ms],
          [1, fc.constant(61_000)],
        ]),
        losesStore: fc.constantFrom(false, false, true),
      }),
    ],
    [5, fault('badEnvelope', { ...at, skip, ms, how: fc.constantFrom(...MISDELIVERIES, 'stall') })],
    [3, fault('badRequest', { ...at, skip, ms, how: fc.constantFrom(...MISDELIVERIES) })],
  ]);
}

function s3Harm(): fc.Arbitrary<Fault> {
  const timing = { attempt: upTo(1, 4, 12), after: upTo(2, 10), skip: upTo(1, 3, 8), ms: upTo(10, 60, 300) };
  const request = fc.constantFrom<S3RequestKind>(
    'complete',
    'complete',
    'put',
    'remove',
    'list',
    'list',
    'begin',
    'piece',
    'abort',
    'read',
  );
  return oneByWeight([
    [
      8,
      fault('badS3Request', {
        ...timing,
        request,
        how: fc.constantFrom('slow', 'slow', 'repeat', 'fail', 'loseReply'),
      }),
    ],
    // No protocol on plain puts and removals is safe from one that takes effect long after it has failed.
    [1, fault('badS3Request', { ...timing, request: fc.constant('complete'), how: fc.constant('late') })],
  ]);
}

function faultsOf({ faults, workers, cluster, s3 }: SchedulesOptions): fc.Arbitrary<Fault[]> {
  if (!faults) return fc.constant(null).map(() => []);
  const delays = fc.array(slow(upTo(30, MAX_DELAY_MS)), { maxLength: MAX_DELAYS });
  const harmTo = (...files: FileKind[]): fc.Arbitrary<Fault> => {
    const special = [...(cluster ? [clusterHarm()] : []), ...(s3 ? [s3Harm()] : [])];
    return special.length === 0
      ? harm(...files)
      : oneByWeight([
          [1, harm(...files)],
          [3, fc.oneof(...special)],
        ]);
  };
  const harmsUpTo = (budget: number): fc.Arbitrary<Fault[]> =>
    faults === 'unlimited'
      ? fc.array(harmTo('any', 'cache', 'shuffle', 'checkpoint'), { maxLength: UNLIMITED_FAULTS, size: 'max' })
      : fc.array(harmTo('any', 'cache', 'shuffle'), { maxLength: budget });
  const defect = fault('badWorker', { how: fc.constantFrom(...DEFECTS) });
  const withDefect = fc.tuple(harmsUpTo(FAULT_BUDGET - DEFECT_COST), defect).map((parts) => parts.flat());
  const harms =
    workers && !cluster ? fc.oneof(harmsUpTo(FAULT_BUDGET), withDefect, withDefect) : harmsUpTo(FAULT_BUDGET);
  return fc.tuple(delays, harms).map((lists) => lists.flat());
}

/** Lets fast-check print the story of a counterexample's last run beside it. JSON and comparisons pass over this. */
function withStory(schedule: Schedule): Schedule {
  const print = (): string => JSON.stringify(schedule) + (lastStories.get(schedule) ?? '');
  return Object.defineProperty(schedule, fc.toStringMethod, { value: print });
}

/** Schedules for `simulate`. They shrink towards no faults, the natural order, and one executor with one slot. */
export function schedules(options: SchedulesOptions = {}): fc.Arbitrary<Schedule> {
  checkOptions('schedules()', options, {
    faults: oneOf(true, false, 'unlimited'),
    executors: isExecutorCount,
    workers: isExecutorCount,
    cluster: isBoolean,
    s3: isBoolean,
    slots: isSlotCount,
    speculation: isBoolean,
    tightMemory: isBoolean,
  });
  const { faults = false, executors, slots, speculation = faults ? undefined : false, tightMemory } = options;
  const given = <T>(value: T | undefined, ...choices: T[]): fc.Arbitrary<T> =>
    fc.noBias(value === undefined ? fc.constantFrom(...choices) : fc.constant(value));
  const [roomy, tight] = [
    [undefined, undefined],
    [32_768, 8192, 3072],
  ];
  const memories = tightMemory === undefined ? [...roomy, ...tight] : tightMemory ? tight : roomy;
  return plain({
    faults: fc.noBias(faultsOf(options)),
    order: fc.array(fc.nat(5), { maxLength: 24, size: 'max' }),
    executors: given(executors, 1, 2, 2, 3, 4),
    slots: given(slots, 1, 2, 3),
    speculation: given(speculation, false, true),
    memory: given<number | undefined>(undefined, ...memories),
    batch: given<number | undefined>(undefined, undefined, 16, 3),
    hold: given<number | undefined>(undefined, undefined, 200, faults ? 40 : 200),
    seed: fc.nat(9999),
    ...(options.cluster && {
      workers: given(options.workers, 2, 2, 3),
      bulk: given<boolean>(undefined, false, false, false, true),
    }),
  }).map(
    ({ executors, slots, speculation, workers = options.workers, bulk, memory, batch, hold, seed, order, faults }) =>
      withStory({
        executors,
        slots,
        speculation,
        ...(workers && { workers }),
        ...(options.cluster && { cluster: true }),
        ...(bulk && { bulk }),
        ...(memory && { memory }),
        ...(batch && { batch }),
        ...(hold && { hold }),
        seed,
        order,
        faults,
      }),
  );
}
