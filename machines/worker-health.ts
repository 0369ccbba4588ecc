import { assertEvent, assign, emit, setup } from 'xstate';

export interface WorkerHealthInput {
  /** Failures in a row that make a worker suspect. */
  readonly maxFailures: number;
  /** How long it is avoided at first. That doubles each time that it is set aside without a success between. */
  readonly asideMs: number;
  readonly maxAsideMs: number;
}

export interface WorkerFailure {
  /** Names a partition of a stage, whichever attempt runs it. */
  readonly task: string;
  /** The error points at the machine, as a full disk or a missing package does. */
  readonly isLocal: boolean;
}

export interface WorkerHealthContext extends WorkerHealthInput {
  /** Its failures at tasks that are still to be done, which may yet prove to be its own fault. */
  readonly failures: readonly WorkerFailure[];
  /** How often it has been set aside since its last success. */
  readonly timesAside: number;
}

export type WorkerHealthEvent =
  | ({ type: 'failed' } & WorkerFailure)
  | { type: 'succeeded' }
  /** Another worker has done a task that failed on this one. */
  | { type: 'succeededElsewhere'; task: string }
  /** Nothing more will be learnt from a task, as when its job has ended. */
  | { type: 'forget'; task: string }
  | { type: 'timeUp' }
  | { type: 'leave' };

export type WorkerHealthInstruction =
  /** Asks for one `timeUp`. */
  | { type: 'startTimer'; delayMs: number }
  | { type: 'cancelTimer' }
  /** The worker has been set aside, because of this task. */
  | { type: 'warn'; task: string };

const isDoubtful = ({ failures, maxFailures, timesAside }: WorkerHealthContext): boolean =>
  failures.some(({ isLocal }) => isLocal) || failures.length >= (timesAside > 0 ? 1 : maxFailures);

/**
 * What the driver thinks of one worker, from its first failure on. Failures alone prove nothing, since the task may be at
 * fault. So they only hold the worker back, and it is set aside once another has done what it could not.
 */
export const workerHealthMachine = setup({
  types: {} as {
    context: WorkerHealthContext;
    events: WorkerHealthEvent;
    emitted: WorkerHealthInstruction;
    input: WorkerHealthInput;
  },
  guards: {
    isDoubtful: ({ context }) => isDoubtful(context),
    isCleared: ({ context }) => !isDoubtful(context),
    isOwnFailure: ({ context, event }) => context.failures.some(({ task }) => 'task' in event && task === event.task),
  },
  actions: {
    recordFailure: assign(({ context, event }) => {
      assertEvent(event, 'failed');
      return { failures: [...context.failures, { task: event.task, isLocal: event.isLocal }] };
    }),
    // A task that needs no disk says nothing of a full one.
    recordSuccess: assign(({ context }) => ({
      failures: context.failures.filter(({ isLocal }) => isLocal),
      timesAside: 0,
    })),
    forgetTask: assign(({ context, event }) => {
      assertEvent(event, 'forget');
      return { failures: context.failures.filter(({ task }) => task !== event.task) };
    }),
    countTimeAside: assign(({ context }) => ({ failures: [], timesAside: context.timesAside + 1 })),
    startTimer: emit(({ context: { asideMs, maxAsideMs, timesAside } }) => ({
      type: 'startTimer' as const,
      delayMs: Math.min(asideMs * 2 ** timesAside, maxAsideMs),
    })),
    cancelTimer: emit({ type: 'cancelTimer' }),
    warn: emit(({ event }) => {
      assertEvent(event, 'succeededElsewhere');
      return { type: 'warn' as const, task: event.task };
    }),
    ignore: () => {},
  },
}).createMachine({
  id: 'workerHealth',
  context: ({ input }) => ({ failures: [], timesAside: 0, ...input }),
  initial: 'present',
  states: {
    present: {
      initial: 'trusted',
      on: {
        failed: { actions: 'recordFailure' },
        succeeded: { actions: 'recordSuccess' },
        succeededElsewhere: { actions: 'ignore' },
        forget: { actions: 'forgetTask' },
        leave: 'gone',
      },
      states: {
        trusted: { always: { guard: 'isDoubtful', target: 'suspected' } },
        suspected: {
          tags: 'avoided',
          entry: 'startTimer',
          exit: 'cancelTimer',
          always: { guard: 'isCleared', target: 'trusted' },
          on: {
            succeededElsewhere: { guard: 'isOwnFailure', target: 'setAside' },
            // The other workers may be busy for hours.
            timeUp: 'onProbation',
          },
        },
        setAside: {
          tags: 'avoided',
          entry: ['startTimer', 'countTimeAside', 'warn'],
          exit: 'cancelTimer',
          on: {
            // These come from attempts that were already running, or that had nowhere else to go.
            failed: { actions: 'ignore' },
            succeeded: { actions: 'ignore' },
            timeUp: 'onProbation',
          },
        },
        onProbation: {
          on: {
            failed: { target: 'suspected', actions: 'recordFailure' },
            succeeded: { target: 'trusted', actions: 'recordSuccess' },
            succeededElsewhere: { guard: 'isOwnFailure', target: 'setAside' },
          },
        },
      },
    },
    gone: { type: 'final' },
  },
});
