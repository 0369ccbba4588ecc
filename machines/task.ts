import { assertEvent, assign, emit, enqueueActions, setup } from 'xstate';
import { attemptHasTag, type DriverAttemptEvent } from './driver-attempt.ts';
import { outputOfFinalState } from './output.ts';
import { attemptOf, attemptsOf, type Effects, tellAttempts } from './task-actions.ts';
import type {
  TaskEvent,
  TaskFailure,
  TaskInput,
  TaskInstruction,
  TaskMachineContext,
  TaskOutput,
  TaskVerdict,
} from './task-types.ts';

/** What each event that names an attempt is called in that attempt's chart. */
const ATTEMPT_EVENTS = {
  attemptBegan: 'began',
  attemptReturned: 'returned',
  attemptStopping: 'stopping',
  attemptEnded: 'ended',
  kill: 'kill',
  timeout: 'timeout',
  overdue: 'overdue',
} satisfies Partial<Record<TaskEvent['type'], DriverAttemptEvent>>;

const isOwnAttempt = (context: TaskMachineContext, event: TaskEvent): boolean =>
  context.attempts.some(({ attemptId }) => 'attemptId' in event && attemptId === event.attemptId);

/** Another attempt has the right to commit, so a retry or a copy that started now would be denied as well. */
const mustBackOff = ({ last, timers }: TaskMachineContext): boolean =>
  last?.outcome === 'commitDenied' && timers?.backOff !== undefined;

function fail(effects: Effects, { last }: TaskMachineContext, why: TaskFailure): void {
  effects.assign({ verdict: 'failed', verdictReason: 'its task has failed' });
  effects.emit({ type: 'fail', attemptId: last!.attemptId, why });
}

const outputOf = ({ context: { verdict, launches, failures } }: { context: TaskMachineContext }): TaskOutput => ({
  verdict: verdict!,
  launches,
  failures,
});

/**
 * One partition of one stage attempt, on the driver. It decides on retries, speculative copies, kills and commits. Each
 * of its attempts goes through the chart of `driver-attempt.ts`, to which the action `tellAttempt` passes an event on.
 */
export const taskMachine = setup({
  types: {} as {
    context: TaskMachineContext;
    events: TaskEvent;
    emitted: TaskInstruction;
    input: TaskInput;
    output: TaskOutput;
  },
  guards: {
    isNewAttempt: ({ context, event }) => attemptOf(context, event) === undefined,
    holdsNone: ({ context }) => context.held === null,
    isHeldAttempt: ({ context, event }) => attemptOf(context, event) === context.held,
    isOwnAttempt: ({ context, event }) => isOwnAttempt(context, event),
    isWantedAttempt: ({ context, event }) => {
      const attempt = attemptOf(context, event);
      return attempt !== undefined && attemptHasTag(attempt, 'wanted');
    },
    isSoleSuccess: ({ context, event }) => {
      assertEvent(event, 'attemptEnded');
      return event.outcome === 'succeeded' && attemptsOf(context).length === 1 && isOwnAttempt(context, event);
    },
    hasOnlyKilled: ({ context }) => !context.attempts.some((attempt) => attemptHasTag(attempt, 'wanted')),
    maySpeculate: ({ context }) => !context.barrier && !mustBackOff(context),
    lastSucceeded: ({ context }) => context.last?.outcome === 'succeeded',
    lastWasFatal: ({ context }) => context.last?.fatal === true,
    needsNewStageAttempt: ({ context }) => context.barrier || context.last!.outcome === 'fetchFailed',
    hasTooManyFailures: ({ context }) => context.failures >= context.maxFailures,
    hasTooManyRetries: ({ context }) => context.retries >= context.maxRetries,
    hasAttempt: ({ context }) => context.attempts.length > 0,
    hasNoAttempt: ({ context }) => context.attempts.length === 0,
    mustBackOff: ({ context }) => mustBackOff(context),
    endedAs: ({ context }, verdict: TaskVerdict) => attemptsOf(context).length === 0 && context.verdict === verdict,
  },
  actions: {
    // It does nothing, but shows each transition of an attempt's chart to xstate's inspection.
    attemptStep: () => {},
    addAttempt: enqueueActions((args) => {
      const { event } = args;
      assertEvent(event, ['launch', 'sendAhead']);
      const { attemptId, executorId } = event;
      tellAttempts(args, [{ attemptId, executorId, state: 'created', killReason: null }], event.type);
    }),
    tellAttempt: enqueueActions((args) => {
      const { context, event } = args;
      const isInterrupt = event.type === 'kill' && event.interrupt;
      const type = isInterrupt ? 'interrupt' : ATTEMPT_EVENTS[event.type as keyof typeof ATTEMPT_EVENTS];
      tellAttempts(args, [attemptOf(context, event)], type, 'reason' in event ? event.reason : null);
    }),
    recall: enqueueActions((args) => tellAttempts(args, [args.context.held!], 'dismiss', 'its task was taken back')),
    dismissAll: enqueueActions((args) =>
      tellAttempts(args, attemptsOf(args.context), 'dismiss', args.context.verdictReason),
    ),
    claimCommit: emit(({ event }) => {
      assertEvent(event, 'askCommit');
      return { type: 'claimCommit' as const, attemptId: event.attemptId };
    }),
    denyCommit: emit(({ event }) => {
      assertEvent(event, 'askCommit');
      return { type: 'denyCommit' as const, attemptId: event.attemptId };
    }),
    enqueue: emit({ type: 'enqueue' }),
    startBackOffTimer: emit(({ context: { timers, retries } }) => {
      const { firstMs, maxMs } = timers!.backOff!;
      const delayMs = Math.min(firstMs * 2 ** retries, maxMs);
      return { type: 'startTimer' as const, timerId: 'backOff', delayMs, event: { type: 'backOffEnded' as const } };
    }),
    cancelBackOffTimer: emit({ type: 'cancelTimer', timerId: 'backOff' }),
    accept: enqueueActions(({ context, enqueue }) => {
      enqueue.assign({ verdict: 'succeeded', verdictReason: 'another attempt succeeded' });
      enqueue.emit({ type: 'accept', attemptId: context.last!.attemptId });
    }),
    failAtOnce: enqueueActions(({ context, enqueue }) => fail(enqueue, context, 'fatal')),
    failForFailures: enqueueActions(({ context, enqueue }) => fail(enqueue, context, 'tooManyFailures')),
    failForRetries: enqueueActions(({ context, enqueue }) => fail(enqueue, context, 'tooManyRetries')),
    abandon: assign({ verdict: 'abandoned', verdictReason: 'its stage attempt has ended' }),
    cancel: assign(({ event }) => {
      assertEvent(event, 'cancel');
      return { verdict: 'abandoned' as const, verdictReason: event.reason };
    }),
    failStageAttempt: emit(({ context }) => ({
      type: 'failStageAttempt' as const,
      attemptId: context.last!.attemptId,
    })),
    ignore: () => {},
  },
}).createMachine({
  id: 'task',
  description: 'One partition of one stage attempt, on the driver.',
  context: ({ input }) => ({
    attempts: [],
    held: null,
    launches: 0,
    failures: 0,
    retries: 0,
    alone: false,
    last: null,
    verdict: null,
    verdictReason: null,
    ...input,
  }),
  initial: 'pending',
  output: outputOfFinalState,
  // An event does nothing if it names an attempt that the task does not have, or makes no sense in that attempt's state.
  on: {
    attemptBegan: { actions: 'tellAttempt', description: 'An attempt has begun, perhaps one that was taken back.' },
    attemptReturned: { actions: 'tellAttempt', description: 'An attempt that was withdrawn is accounted for.' },
    attemptStopping: { actions: 'tellAttempt', description: 'A killed attempt shows that it is stopping.' },
    attemptEnded: { actions: 'tellAttempt', description: 'An attempt ends, and its outcome needs no judging here.' },
    kill: { actions: 'tellAttempt', description: 'Somebody wants an attempt stopped.' },
    timeout: { actions: 'tellAttempt', description: 'An attempt has run for too long.' },
    overdue: { actions: 'tellAttempt', description: 'An attempt has not answered in time.' },
    askCommit: [
      { guard: 'isWantedAttempt', actions: 'claimCommit', description: 'A wanted attempt may claim the commit right.' },
      { actions: 'denyCommit', description: 'An attempt that is killed or over may not commit.' },
    ],
  },
  states: {
    pending: {
      description: 'The task has no attempt in a slot, and waits for one.',
      tags: 'wantsSlot',
      on: {
        launch: {
          guard: 'isNewAttempt',
          target: 'running',
          actions: 'addAttempt',
          description: 'It gets a free slot.',
        },
        sendAhead: {
          guard: 'holdsNone',
          target: 'queued',
          actions: 'addAttempt',
          description: 'An attempt is sent ahead, to wait on a busy executor.',
        },
        attemptBegan: {
          guard: 'isHeldAttempt',
          target: 'running',
          actions: 'tellAttempt',
          description: 'The attempt that was taken back had begun after all.',
        },
        supersede: { target: 'draining', actions: 'abandon', description: 'A later stage attempt takes it over.' },
        cancel: { target: 'draining', actions: 'cancel', description: 'It is no longer needed.' },
      },
    },
    queued: {
      description: 'A busy executor holds its attempt, unstarted.',
      on: {
        attemptBegan: {
          guard: 'isHeldAttempt',
          target: 'running',
          actions: 'tellAttempt',
          description: 'The held attempt gets a slot.',
        },
        attemptReturned: {
          guard: 'isHeldAttempt',
          target: 'pending',
          actions: ['tellAttempt', 'enqueue'],
          description: 'The held attempt comes back, so the task needs another place.',
        },
        recall: {
          target: 'pending',
          actions: ['recall', 'enqueue'],
          description: 'The executor is silent, so the task is taken back without waiting for an answer.',
        },
        supersede: { target: 'draining', actions: 'abandon', description: 'A later stage attempt takes it over.' },
        cancel: { target: 'draining', actions: 'cancel', description: 'It is no longer needed.' },
      },
    },
    running: {
      description: 'At least one of its attempts has a slot.',
      initial: 'single',
      on: {
        attemptEnded: [
          {
            guard: 'isSoleSuccess',
            target: 'succeeded',
            actions: ['tellAttempt', 'accept'],
            description: 'Its only attempt succeeds, which leaves nothing to judge or to wait for.',
          },
          { guard: 'isOwnAttempt', target: 'judging', actions: 'tellAttempt', description: 'An attempt ends.' },
        ],
        supersede: { target: '.superseded', description: 'A later stage attempt takes over, and this one may finish.' },
        cancel: { target: 'draining', actions: 'cancel', description: 'It is no longer needed.' },
      },
      states: {
        single: {
          description: 'One attempt is at work.',
          always: { guard: 'hasOnlyKilled', target: 'stopping', description: 'That attempt has been killed.' },
          on: {
            speculate: {
              guard: 'maySpeculate',
              target: 'straggling',
              actions: 'enqueue',
              description: 'The attempt is slow, so the task asks for a slot for a copy.',
            },
          },
        },
        stopping: { description: 'Its attempt is being killed, and the next starts only when that has ended.' },
        straggling: {
          description: 'It waits for a slot for a speculative copy.',
          tags: 'wantsSlot',
          on: {
            launch: { guard: 'isNewAttempt', target: 'racing', actions: 'addAttempt', description: 'The copy starts.' },
          },
        },
        racing: { description: 'An attempt and its speculative copy are both at work.' },
        superseded: {
          description: 'Its attempts may finish, but it starts no other, and no limit can fail it.',
          on: { attemptEnded: { actions: 'tellAttempt', description: 'An attempt ends.' } },
          always: [
            {
              guard: 'lastSucceeded',
              target: '#task.draining',
              actions: 'accept',
              description: 'A late success still completes the partition.',
            },
            {
              guard: 'lastWasFatal',
              target: '#task.draining',
              actions: 'failAtOnce',
              description: 'No later stage attempt could do better.',
            },
            {
              guard: 'hasNoAttempt',
              target: '#task.draining',
              actions: 'abandon',
              description: 'The partition is left to a later stage attempt.',
            },
          ],
        },
      },
    },
    judging: {
      description: 'An attempt has just ended, and the first rule that applies says what follows.',
      always: [
        { guard: 'lastSucceeded', target: 'draining', actions: 'accept', description: 'The first success decides it.' },
        {
          guard: 'lastWasFatal',
          target: 'draining',
          actions: 'failAtOnce',
          description: 'No retry can help.',
        },
        {
          guard: 'needsNewStageAttempt',
          target: 'running.superseded',
          actions: 'failStageAttempt',
          description: 'Its input is gone or its barrier is broken, so its stage must start again.',
        },
        {
          guard: 'hasTooManyFailures',
          target: 'draining',
          actions: 'failForFailures',
          description: 'It has reached the limit of charged failures.',
        },
        {
          guard: 'hasTooManyRetries',
          target: 'draining',
          actions: 'failForRetries',
          description: 'It has reached the limit of uncharged endings.',
        },
        { guard: 'hasAttempt', target: 'running', description: 'Its other attempt goes on.' },
        { guard: 'mustBackOff', target: 'backingOff', description: 'A retry at once would be denied its commit too.' },
        { target: 'pending', actions: 'enqueue', description: 'It tries again.' },
      ],
    },
    backingOff: {
      description: 'It gives the attempt that has the commit right time to use it.',
      entry: 'startBackOffTimer',
      exit: 'cancelBackOffTimer',
      on: {
        backOffEnded: { target: 'pending', actions: 'enqueue', description: 'It tries again.' },
        attemptBegan: {
          guard: 'isHeldAttempt',
          target: 'running',
          actions: 'tellAttempt',
          description: 'The attempt that was taken back had begun after all.',
        },
        supersede: { target: 'draining', actions: 'abandon', description: 'A later stage attempt takes it over.' },
        cancel: { target: 'draining', actions: 'cancel', description: 'It is no longer needed.' },
      },
    },
    draining: {
      description: 'It is decided, kills its remaining attempts, and drops whatever those bring.',
      entry: 'dismissAll',
      on: {
        supersede: { actions: 'ignore', description: 'The verdict stands.' },
        cancel: { actions: 'ignore', description: 'The verdict stands.' },
      },
      always: [
        { guard: { type: 'endedAs', params: 'succeeded' }, target: 'succeeded', description: 'No attempt is left.' },
        { guard: { type: 'endedAs', params: 'failed' }, target: 'failed', description: 'No attempt is left.' },
        { guard: { type: 'endedAs', params: 'abandoned' }, target: 'abandoned', description: 'No attempt is left.' },
      ],
    },
    succeeded: { type: 'final', description: "One attempt's result was accepted.", output: outputOf },
    failed: { type: 'final', description: 'It cannot succeed, and fails its stage.', output: outputOf },
    abandoned: { type: 'final', description: 'It was cancelled, or left to a later stage attempt.', output: outputOf },
  },
});
