import { resolve } from 'node:path';
import { types } from 'node:util';
import type { InspectionEvent } from 'xstate';
import { type Check, checkValue, isCount, isFunction, isObject, isPositiveInteger, oneOf } from '../check/index.ts';
import type { Context } from '../context/context.ts';
import { checkContextOptions, type ContextOptions, settingsOf } from '../context/options.ts';
import { loadEveryFormat } from '../io/index.ts';
import { isError, messageOf } from '../protocol/errors.ts';
import { lastStories, SimulationError, storyAndReplay } from './failure.ts';
import type { World } from './process.ts';
import { checkSchedule, type Schedule, tuningOf } from './schedule.ts';
import { Simulator } from './simulator.ts';
import { type Trace, withTrace } from './trace.ts';

const CONTEXT_OPTIONS = [
  'maxFailures',
  'taskTimeout',
  'resources',
  'appName',
  'checkpointDir',
  'maxResultSize',
  'localityWait',
  'killGrace',
  'barrierTimeout',
  'callerTag',
  'mapIdIsPartitionId',
] as const;

/** Those options of `createContext` that the schedule does not decide, and four of its own. */
export interface SimulateOptions extends Pick<ContextOptions, (typeof CONTEXT_OPTIONS)[number]> {
  /** What is stored when the run starts, by absolute path, such as the `files` of an earlier run. Default: nothing. */
  readonly files?: ReadonlyMap<string, Uint8Array>;
  /** Real milliseconds to wait for real timers or I/O, before that counts as a deadlock. Default 5,000. */
  readonly patience?: number;
  /** Steps after which the run counts as endless. Default 5,000,000. */
  readonly maxSteps?: number;
  /** Gets xstate's inspection events from every actor as they happen, microsteps included. */
  readonly inspect?: (event: InspectionEvent) => void;
}

export interface Simulation<Result> {
  /** What the program returned. */
  readonly result: Result;
  readonly trace: Trace;
  /** What the program saved or checkpointed, by absolute or `s3://` path. Nothing is written to a real disk or store. */
  readonly files: ReadonlyMap<string, Buffer>;
  /** What a real context would have printed as warnings. */
  readonly warnings: readonly string[];
}

const isFiles: Check = {
  expected: 'a Map from absolute paths to bytes',
  test: (value) =>
    types.isMap(value) && [...value].every(([path, bytes]) => typeof path === 'string' && types.isUint8Array(bytes)),
};

const PLENTIFUL_MEMORY = '1GB';

/**
 * Runs a program on the real engine, with time, order and faults taken from the schedule. It rejects with the program's
 * own error, or with a `SimulationError` when an invariant breaks. Either has the `trace`.
 */
export async function simulate<Result>(
  schedule: Schedule,
  program: (sc: Context) => Result,
  options: SimulateOptions = {},
): Promise<Simulation<Awaited<Result>>> {
  checkSchedule(schedule);
  checkValue('The program passed to simulate()', program, isFunction);
  checkValue('The options of simulate()', options, isObject);
  const isOption = oneOf(...CONTEXT_OPTIONS, 'files', 'patience', 'maxSteps', 'inspect');
  for (const name of Object.keys(options)) checkValue('Each option of simulate()', name, isOption);
  const { files: given = new Map(), patience = 5000, maxSteps = 5_000_000, inspect, ...chosen } = options;
  checkValue("The option 'files' of simulate()", given, isFiles);
  checkValue("The option 'patience' of simulate()", patience, isCount);
  checkValue("The option 'maxSteps' of simulate()", maxSteps, isPositiveInteger);
  if (inspect !== undefined) checkValue("The option 'inspect' of simulate()", inspect, isFunction);
  checkContextOptions(chosen);

  const { executors, slots, speculation, memory = PLENTIFUL_MEMORY } = schedule;
  const { appName = 'simulation', checkpointDir = resolve('/simulated/checkpoints') } = chosen;
  const shape = { executors, slots, speculation, memory, appName, checkpointDir, localDir: '/simulated' };
  const settings = {
    ...settingsOf({ ...chosen, ...shape }, schedule.cluster ? 'cluster' : 'inline', 'app'),
    ...tuningOf(schedule),
    observeInDetail: true,
  };
  // The first use of a format imports it, which takes real time and would change the order of events.
  await loadEveryFormat();
  const limits = { patience, maxSteps };
  let simulator = new Simulator(schedule, settings, limits, given, inspect);
  let ending = await simulator.run(program);
  while (simulator.faultsAfterKill && !simulator.violation) {
    const { faultsAfterKill: faults, world } = simulator;
    simulator = new Simulator({ ...schedule, faults }, settings, limits, filesIn(world), inspect);
    simulator.note(`The driver was killed after ${world.loop.now} ms, and the program runs again.`);
    ending = await simulator.run(program);
  }

  const { violation, history, lines, world, warnings } = simulator;
  const hasOptions = Object.keys(options).length > 0;
  lastStories.delete(schedule);
  if (violation) {
    const failed = ending && 'error' in ending ? ending : undefined;
    const { problem, subjects, cause = failed?.error } = violation;
    const earlier = failed ? `\nBefore that, the program failed: ${messageOf(failed.error)}` : '';
    const message = problem + earlier + storyAndReplay(schedule, history.tell(subjects), hasOptions);
    lines.push({ type: 'note', time: world.loop.now, text: problem, subjects, failedCheck: true });
    throw withTrace(new SimulationError(message, cause === undefined ? {} : { cause }), lines, false);
  }
  const story = history.tell(history.troubled, (machineId) => machineId === 'task');
  lastStories.set(schedule, storyAndReplay(schedule, story, hasOptions));
  if ('error' in ending!) {
    const { error } = ending;
    throw isError(error) && Object.isExtensible(error) && !('trace' in error) ? withTrace(error, lines, false) : error;
  }
  return withTrace({ result: ending!.result as Awaited<Result>, files: filesIn(world), warnings }, lines, true);
}

const filesIn = ({ disk, s3 }: World): Map<string, Buffer> =>
  new Map([...disk.files, ...s3.objects].map(([path, { bytes }]) => [path, bytes] as const).sort());
