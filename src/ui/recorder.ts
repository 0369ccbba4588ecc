// This folder shows a run in a browser. Start here: the recorder turns events into the lines that log.ts defines.
// log-file.ts saves them, live.ts and replay.ts serve them, and page/ draws them.
import { MACHINES } from '../actors/machines.ts';
import { type Observation, stateName } from '../actors/observation.ts';
import type { Clock } from '../ports/index.ts';
import { isError, JobFailedError, messageOf } from '../protocol/errors.ts';
import type { Settings } from '../protocol/settings.ts';
import type { EventPayloads } from '../scheduler/events.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';
import { chartOf } from './chart.ts';
import { graphOf } from './job-graph.ts';
import { type LineOf, LOG_TYPE, LOG_VERSION, type LoggedError, type LoggedWorker, type LogLine } from './log.ts';
import { ProfileWriter } from './profile.ts';

type Writers = { [Name in keyof EventPayloads]: (event: EventPayloads[Name], time: number) => LogLine | undefined };

const MAX_MESSAGE_LENGTH = 2000;
const MAX_STACK_LENGTH = 20_000;
const MAX_CAUSES = 8;
const PROGRESS_INTERVAL_MS = 1000;

/** To the microsecond, since further digits would only fill the file. */
const round = (ms: number): number => Math.round(ms * 1000) / 1000;
const cut = (text: string, length: number): string => (text.length > length ? `${text.slice(0, length)}…` : text);

function loggedError(error: Error): LoggedError {
  const found = new Map<Error, string>([[error, '']]);
  for (const [{ cause, suppressed }] of found as Map<Error & { suppressed?: unknown }, string>) {
    const add = (other: unknown, label: string): unknown =>
      isError(other) && !found.has(other) && found.size < MAX_CAUSES && found.set(other, label);
    add(cause, 'Caused by: ');
    if (Array.isArray(suppressed)) for (const other of suppressed) add(other, 'Suppressed: ');
  }
  // A JobFailedError's own frames are the scheduler's, and would push the user's out of sight.
  const stackOf = (each: Error): string => String(each instanceof JobFailedError ? each : (each.stack ?? each));
  const stacks = [...found].map(([each, label]) => label + cut(stackOf(each), MAX_STACK_LENGTH));
  return { message: cut(`${String(error.name)}: ${messageOf(error)}`, MAX_MESSAGE_LENGTH), stack: stacks.join('\n') };
}

/** Turns what the scheduler and the actors do into the lines of the event log. */
export class Recorder {
  readonly profiles: ProfileWriter;
  readonly #clock: Clock;
  readonly #write: (line: LogLine) => void;
  readonly #writers: Writers;

  constructor(settings: Settings, clock: Clock, scheduler: () => Scheduler, write: (line: LogLine) => void) {
    this.#clock = clock;
    this.#write = write;
    this.profiles = new ProfileWriter(clock, write);
    this.#writers = writersFor(settings, scheduler);
    const { appId, appName, slots, memoryBytes } = settings;
    write({
      type: LOG_TYPE,
      version: LOG_VERSION,
      time: round(clock.now()),
      appId,
      appName,
      slots,
      ...budgetsOf(settings, memoryBytes),
      countsSuppliedRecords: true,
      machines: Object.fromEntries(Object.entries(MACHINES).map(([id, { root }]) => [id, chartOf(root)])),
    });
  }

  event<Name extends keyof EventPayloads>(name: Name, payload: EventPayloads[Name]): void {
    const line = this.#writers[name](payload, round(this.#clock.now()));
    if (name === 'jobEnd') this.profiles.flush();
    if (line) this.#write(line);
  }

  observe(observation: Observation, executorId: string | undefined): void {
    const { actorId } = observation;
    const time = round(observation.time);
    if (observation.kind === 'created') {
      this.#write({ type: 'actor', time, actorId, parentId: observation.parentId, executorId });
    } else if (observation.kind === 'received') {
      const { sourceId, event } = observation;
      if (event.type !== 'xstate.init') this.#write({ type: 'message', time, actorId, sourceId, event });
    } else {
      const { eventType, detail } = observation;
      const { context, done, taken } = detail;
      const state = stateName(observation.state);
      this.#write({ type: 'transition', time, actorId, eventType, state, taken, context, done: done || undefined });
    }
  }

  end(): void {
    this.profiles.flush();
    this.#write({ type: 'end', time: round(this.#clock.now()) });
  }
}

const budgetsOf = ({ heapFraction, offHeapFraction }: Settings, memoryBytes: number): Omit<LoggedWorker, 'name'> => ({
  heapBytes: Math.floor(memoryBytes * heapFraction),
  offHeapBytes: Math.floor(memoryBytes * offHeapFraction),
});

function writersFor(settings: Settings, scheduler: () => Scheduler): Writers {
  /** By stage id. */
  const lastProgress = new Map<number, LineOf<'progress'>>();
  return {
    executorAdded({ executorId, pid }, time) {
      const host = scheduler().pool.get(executorId)?.link.worker;
      const worker = host && { name: host.name, ...budgetsOf(settings, host.memoryBytes) };
      return { type: 'executorAdded', time, executorId, pid, worker };
    },
    executorLost: ({ executorId, reason }, time) => ({ type: 'executorLost', time, executorId, reason }),
    jobStart({ jobId, name, group }, time) {
      const { jobs, stages } = scheduler();
      const job = [...jobs.active].findLast(({ event }) => event.jobId === jobId)!;
      return { type: 'jobStart', time, jobId, name, group, stages: graphOf(job, stages) };
    },
    jobEnd({ jobId, outcome, error }, time) {
      return { type: 'jobEnd', time, jobId, outcome, error: error && loggedError(error) };
    },
    stageStart({ jobId, stageId, stageAttemptId, name, taskCount }, time) {
      return { type: 'stageStart', time, jobId, stageId, stageAttemptId, name, taskCount };
    },
    progress({ stageId, stageAttemptId, recordsRead, tasksDone, taskCount, ...estimates }, time) {
      const last = lastProgress.get(stageId);
      const isDue = !last || time - last.time >= PROGRESS_INTERVAL_MS;
      const { recordsPerSecond, fraction, remainingMs } = estimates;
      // A stage that stalls goes on being logged until its rate is 0, or its last estimate would stand for ever.
      const isSame = recordsRead === (last?.recordsRead ?? 0) && !last?.recordsPerSecond;
      if (!isDue || isSame || tasksDone === taskCount) return undefined;
      const running: Record<string, number> = {};
      for (const { attemptId, event, progress } of scheduler().attempts.running.values()) {
        if (progress && event!.stageId === stageId) running[attemptId] = progress.records;
      }
      const line = {
        type: 'progress',
        time,
        stageId,
        stageAttemptId,
        recordsRead,
        recordsPerSecond: round(recordsPerSecond),
        fraction: fraction && round(fraction),
        remainingMs: remainingMs && Math.round(remainingMs),
        running,
      } as const;
      lastProgress.set(stageId, line);
      return line;
    },
    stageEnd({ jobId, stageId, stageAttemptId, outcome }, time) {
      lastProgress.delete(stageId);
      return { type: 'stageEnd', time, jobId, stageId, stageAttemptId, outcome };
    },
    attemptStart({ attemptId, stageId, stageAttemptId, partitionId, attemptNumber, executorId, speculative }, time) {
      const task = { stageId, stageAttemptId, partitionId };
      return { type: 'attemptStart', time, attemptId, ...task, attemptNumber, executorId, speculative };
    },
    attemptEnd({ attemptId, outcome, charged, error, metrics: { updatedBlocks, ...numbers } }, time) {
      const metrics: Record<string, number> = {};
      for (const [name, value] of Object.entries(numbers)) if (value !== 0) metrics[name] = round(value);
      const outside = updatedBlocks.filter(({ memoryBytes, offHeapBytes }) => memoryBytes + offHeapBytes === 0);
      const displaced = outside.length > 0 ? outside.map(({ blockId }) => blockId) : undefined;
      const trouble = error && { charged, error: loggedError(error) };
      return { type: 'attemptEnd', time, attemptId, outcome, ...trouble, metrics, displaced };
    },
    durable: (event, time) => ({ type: 'durable', time, ...event }),
    blockUpdated(event, time) {
      const { blockId, executorId, rddId, partitionId, level, stored, memoryBytes, offHeapBytes, diskBytes } = event;
      const sizes = { memoryBytes, offHeapBytes, diskBytes };
      return { type: 'blockUpdated', time, blockId, executorId, rddId, partitionId, level, stored, ...sizes };
    },
  };
}
