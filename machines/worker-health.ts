import { assertEvent, assign, emit, setup } from 'xstate';
import { outputOfFinalState } from './output.ts';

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
    output: { timesAside: number };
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
  description: 'What the driver thinks of one worker.',
  context: ({ input }) => ({ failures: [], timesAside: 0, ...input }),
  initial: 'present',
  output: outputOfFinalState,
  states: {
    present: {
      description: 'The worker is part of the cluster.',
      initial: 'trusted',
      on: {
        failed: { actions: 'recordFailure', description: 'An attempt has failed there.' },
        succeeded: {
          actions: 'recordSuccess',
          description: 'A success clears all but the failures that point at the machine.',
        },
        succeededElsewhere: {
          actions: 'ignore',
          description: 'A success elsewhere counts only against a worker in doubt.',
        },
        forget: { actions: 'forgetTask', description: 'Nothing more will be learnt from a task.' },
        leave: { target: 'gone', description: 'The worker has left.' },
      },
      states: {
        trusted: {
          description: 'It gets work like any other.',
          always: {
            guard: 'isDoubtful',
            target: 'suspected',
            description: 'Its failures are many, or point at the machine.',
          },
        },
        suspected: {
          description: 'It is avoided until other workers show whether the tasks are at fault.',
          tags: 'avoided',
          entry: 'startTimer',
          exit: 'cancelTimer',
          always: { guard: 'isCleared', target: 'trusted', description: 'Too few failures are left to doubt it.' },
          on: {
            succeededElsewhere: {
              guard: 'isOwnFailure',
              target: 'setAside',
              description: 'Another worker did what it could not.',
            },
            timeUp: {
              target: 'onProbation',
              description: 'The wait for proof ends, since the others may be busy for hours.',
            },
          },
        },
        setAside: {
          description: 'It is at fault, and is avoided for a time that doubles with each relapse.',
          tags: 'avoided',
          entry: ['startTimer', 'countTimeAside', 'warn'],
          exit: 'cancelTimer',
          on: {
            failed: { actions: 'ignore', description: 'The attempt was already running, or had nowhere else to go.' },
            succeeded: {
              actions: 'ignore',
              description: 'The attempt was already running, or had nowhere else to go.',
            },
            timeUp: { target: 'onProbation', description: 'It gets another chance.' },
          },
        },
        onProbation: {
          description: 'It gets work again, and its next outcome decides.',
          on: {
            failed: { target: 'suspected', actions: 'recordFailure', description: 'It fails again.' },
            succeeded: { target: 'trusted', actions: 'recordSuccess', description: 'It has recovered.' },
            succeededElsewhere: {
              guard: 'isOwnFailure',
              target: 'setAside',
              description: 'Another worker did what it could not.',
            },
          },
        },
      },
    },
    gone: {
      type: 'final',
      description: 'A worker that joins again starts afresh.',
      output: ({ context: { timesAside } }) => ({ timesAside }),
    },
  },
});
