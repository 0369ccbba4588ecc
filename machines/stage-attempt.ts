import { assertEvent, emit, enqueueActions, setup } from 'xstate';
import { outputOfFinalState } from './output.ts';

export type StageOutcome = 'succeeded' | 'failed' | 'cancelled';

export interface StageAttemptInput {
  /** False for an indeterminate map stage, where what one stage attempt writes need not fit with the next one's output. */
  readonly takesLateResults: boolean;
}

export interface StageAttemptContext extends StageAttemptInput {
  /** Null while it is active. */
  readonly outcome: StageOutcome | null;
}

export type StageAttemptEvent =
  /** It is to launch nothing more. Running attempts may finish. */
  | { type: 'end'; outcome: StageOutcome }
  /** Its attempts are to be killed. `outcome` counts only if it has not ended yet. */
  | { type: 'cancel'; reason: string; outcome: StageOutcome }
  /** It has ended, and none of its tasks is left. */
  | { type: 'drained' };

export type StageAttemptInstruction =
  /** Comes exactly once. */
  { type: 'announceEnd'; outcome: StageOutcome } | { type: 'supersedeTasks' } | { type: 'cancelTasks'; reason: string };

/** What its tasks may do: be launched and end it by a fetch failure, complete a partition, and fail the stage. */
export type StageAttemptTag = 'active' | 'takesResults' | 'takesFailures';

/**
 * One attempt at a stage, on the driver. The tags of its state say what the outcomes of its tasks still count for, so it
 * needs no event for each task.
 */
export const stageAttemptMachine = setup({
  types: {} as {
    context: StageAttemptContext;
    events: StageAttemptEvent;
    emitted: StageAttemptInstruction;
    input: StageAttemptInput;
    output: { outcome: StageOutcome };
    tags: StageAttemptTag;
  },
  guards: { takesLateResults: ({ context }) => context.takesLateResults },
  actions: {
    announceEnd: enqueueActions(({ event, enqueue }) => {
      assertEvent(event, ['end', 'cancel']);
      enqueue.assign({ outcome: event.outcome });
      enqueue.emit({ type: 'announceEnd', outcome: event.outcome });
    }),
    supersedeTasks: emit({ type: 'supersedeTasks' }),
    cancelTasks: emit(({ event }) => {
      assertEvent(event, 'cancel');
      return { type: 'cancelTasks' as const, reason: event.reason };
    }),
    ignore: () => {},
  },
}).createMachine({
  id: 'stageAttempt',
  description: 'One attempt at a stage, on the driver.',
  context: ({ input }) => ({ outcome: null, ...input }),
  initial: 'active',
  output: outputOfFinalState,
  states: {
    active: {
      description: 'It is the one attempt of its stage that launches tasks.',
      tags: ['active', 'takesResults', 'takesFailures'],
      on: {
        end: [
          {
            guard: 'takesLateResults',
            target: 'finishing.superseded',
            actions: 'announceEnd',
            description: 'Its stage is complete, or must start again.',
          },
          {
            target: 'finishing.outdated',
            actions: 'announceEnd',
            description: 'Its stage is indeterminate, and is complete or must start again.',
          },
        ],
        cancel: {
          target: 'cancelled',
          actions: ['cancelTasks', 'announceEnd'],
          description: 'No job needs it, its input was rolled back, or its barrier is broken.',
        },
      },
    },
    finishing: {
      description: 'It launches nothing more, and its running attempts may finish and commit.',
      tags: 'takesFailures',
      initial: 'superseded',
      entry: 'supersedeTasks',
      on: {
        cancel: { target: 'cancelled', actions: 'cancelTasks', description: 'Its late results are no longer of use.' },
        drained: { target: 'done', description: 'Its last task has ended.' },
      },
      states: {
        superseded: {
          description: 'A late success completes its partition for every stage attempt.',
          tags: 'takesResults',
        },
        outdated: {
          description: 'A late success is dropped, since it need not fit with the output of a later attempt.',
        },
      },
    },
    cancelled: {
      description: 'Its attempts are being killed, so none may commit, and nothing that they bring is used.',
      on: {
        cancel: { actions: 'ignore', description: 'Its tasks have been told already.' },
        drained: { target: 'done', description: 'Its last task has ended.' },
      },
    },
    done: {
      type: 'final',
      description: 'Nothing of it runs, so executors can drop its code.',
      output: ({ context }) => ({ outcome: context.outcome! }),
    },
  },
});
