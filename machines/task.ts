import { assertEvent, assign, emit, enqueueActions, setup } from 'xstate';
import type { Outcome } from './messages.ts';

export interface TaskInput {
  readonly kind: 'ShuffleMapTask' | 'ResultTask';
  readonly stageId: number;
  readonly partitionId: number;
  /** One of a group that succeeds together or not at all. It is never retried alone. */
  readonly barrier: boolean;
  /** Charged failures at which the task fails. */
  readonly maxFailures: number;
  /** Uncharged endings at which the task fails. */
  readonly maxRetries: number;
}

export interface RunningAttempt {
  readonly attemptId: string;
  readonly executorId: string;
  readonly killReason: string | null;
  readonly timedOut: boolean;
}

export interface AttemptEnding {
  readonly attemptId: string;
  readonly outcome: Outcome;
  /** No retry can help, as when the result cannot be serialised. */
  readonly fatal?: boolean;
  /** The failure may be its machine's, and there is another to try. It is then neither charged nor fatal. */
  readonly excused?: boolean;
  /** For an attempt that had started on an executor which then crashed: whether any other had too. */
  readonly crashed?: 'alone' | 'shared';
}

export interface TaskMachineContext extends TaskInput {
  readonly attempts: readonly RunningAttempt[];
  /** An attempt that was sent ahead to wait for a slot, and is not known to have begun. Only a first attempt is. */
  readonly held: RunningAttempt | null;
  readonly launches: number;
  readonly failures: number;
  readonly retries: number;
  /** It may have crashed an executor, so it gets one to itself until that is known. */
  readonly alone: boolean;
  /** Its stage attempt launches no more tasks. What is running may finish. */
  readonly superseded: boolean;
  readonly last: AttemptEnding | null;
  readonly verdict: 'succeeded' | 'failed' | 'abandoned';
}

export type TaskEvent =
  | { type: 'launch'; attemptId: string; executorId: string }
  | { type: 'sendAhead'; attemptId: string; executorId: string }
  /** The held attempt has got a slot. */
  | { type: 'attemptBegan' }
  /** The held attempt is over without a sign of having begun: its executor gave it back, or was lost. */
  | { type: 'attemptReturned'; attemptId: string; mayHaveRun: boolean }
  /** The executor that holds the attempt has fallen silent. */
  | { type: 'recall' }
  | ({ type: 'attemptEnded' } & AttemptEnding)
  | { type: 'speculate' }
  | { type: 'kill'; attemptId: string; reason: string; interrupt: boolean }
  | { type: 'timeout'; attemptId: string; reason: string }
  /** A killed attempt has outlived its grace period. */
  | { type: 'overdue'; attemptId: string }
  | { type: 'supersede' }
  | { type: 'cancel'; reason: string };

export type TaskFailure = 'fatal' | 'tooManyFailures' | 'tooManyRetries';

export type TaskInstruction =
  | { type: 'startAttempt'; attemptId: string; executorId: string; attemptNumber: number }
  | { type: 'sendAhead'; attemptId: string }
  /** The held attempt counts as started from now on, and will have an `endAttempt`. */
  | { type: 'beginAttempt'; attemptId: string }
  /** The held attempt is forgotten. It has no outcome, and counts towards no limit. */
  | { type: 'dropAttempt'; attemptId: string }
  /** The held attempt is not to begin. */
  | { type: 'withdrawAttempt'; attemptId: string; reason: string }
  | { type: 'killAttempt'; attemptId: string; reason: string; interrupt: boolean }
  | { type: 'replaceExecutor'; attemptId: string; executorId: string }
  /** Comes once for every attempt that started, before whatever follows from its ending. */
  | { type: 'endAttempt'; attemptId: string; outcome: Outcome; killReason: string | null; charged: boolean }
  /** The task wants a slot: to try again, or for a speculative copy. */
  | { type: 'enqueue' }
  | { type: 'accept'; attemptId: string }
  | { type: 'fail'; attemptId: string; why: TaskFailure }
  /** No retry of this task alone can help: its input is gone, or its barrier is broken. */
  | { type: 'failStageAttempt'; attemptId: string };

const attemptOf = ({ attempts }: TaskMachineContext, event: TaskEvent): RunningAttempt | undefined =>
  attempts.find(({ attemptId }) => 'attemptId' in event && attemptId === event.attemptId);

interface Effects {
  assign(change: Partial<TaskMachineContext>): void;
  emit(instruction: TaskInstruction): void;
}

function withdraw(effects: Effects, { held }: TaskMachineContext, reason: string): void {
  if (held?.killReason !== null) return;
  effects.assign({ held: { ...held, killReason: reason } });
  effects.emit({ type: 'withdrawAttempt', attemptId: held.attemptId, reason });
}

/** One partition of one stage attempt, on the driver. It decides on retries, speculative copies and kills. */
export const taskMachine = setup({
  types: {} as { context: TaskMachineContext; events: TaskEvent; emitted: TaskInstruction; input: TaskInput },
  guards: {
    isOwnAttempt: ({ context, event }) => attemptOf(context, event) !== undefined,
    maySpeculate: ({ context }) => !context.barrier && !context.superseded && context.attempts[0]!.killReason === null,
    lastSucceeded: ({ context }) => context.last!.outcome === 'succeeded',
    lastWasFatal: ({ context }) => context.last!.fatal === true,
    needsNewStageAttempt: ({ context }) =>
      !context.superseded && (context.barrier || context.last!.outcome === 'fetchFailed'),
    hasTooManyFailures: ({ context }) => !context.superseded && context.failures >= context.maxFailures,
    hasTooManyRetries: ({ context }) => !context.superseded && context.retries >= context.maxRetries,
    hasAttempt: ({ context }) => context.attempts.length > 0,
    isSuperseded: ({ context }) => context.superseded,
    endedAs: ({ context }, verdict: TaskMachineContext['verdict']) =>
      context.attempts.length === 0 && context.held === null && context.verdict === verdict,
  },
  actions: {
    startAttempt: enqueueActions(({ context, event, enqueue }) => {
      assertEvent(event, 'launch');
      const { attemptId, executorId } = event;
      enqueue.assign({
        attempts: [...context.attempts, { attemptId, executorId, killReason: null, timedOut: false }],
        launches: context.launches + 1,
      });
      enqueue.emit({ type: 'startAttempt', attemptId, executorId, attemptNumber: context.launches });
    }),
    sendAhead: enqueueActions(({ event, enqueue }) => {
      assertEvent(event, 'sendAhead');
      const { attemptId, executorId } = event;
      enqueue.assign({ held: { attemptId, executorId, killReason: null, timedOut: false } });
      enqueue.emit({ type: 'sendAhead', attemptId });
    }),
    beginAttempt: enqueueActions(({ context: { attempts, held, launches }, enqueue }) => {
      const { attemptId, killReason } = held!;
      enqueue.assign({ attempts: [...attempts, held!], held: null, launches: launches || 1 });
      enqueue.emit({ type: 'beginAttempt', attemptId });
      // It crossed with its withdrawal, so now it has code to stop, and a grace period to stop in.
      if (killReason !== null) enqueue.emit({ type: 'killAttempt', attemptId, reason: killReason, interrupt: false });
    }),
    dropAttempt: enqueueActions(({ context: { launches }, event, enqueue }) => {
      assertEvent(event, 'attemptReturned');
      enqueue.assign({ held: null, launches: event.mayHaveRun ? launches || 1 : launches });
      enqueue.emit({ type: 'dropAttempt', attemptId: event.attemptId });
    }),
    recall: enqueueActions(({ context, enqueue }) => withdraw(enqueue, context, 'its task was taken back')),
    endAttempt: enqueueActions(({ context, event, enqueue }) => {
      assertEvent(event, 'attemptEnded');
      const attempt = attemptOf(context, event);
      if (!attempt) return;
      const { attemptId, killReason, timedOut } = attempt;
      const outcome = event.outcome === 'lost' && killReason !== null ? 'killed' : event.outcome;
      const isCrashAlone = outcome === 'lost' && event.crashed === 'alone';
      const charged = (outcome === 'failed' && !event.excused) || (outcome === 'killed' && timedOut) || isCrashAlone;
      enqueue.assign({
        attempts: context.attempts.filter((other) => other !== attempt),
        failures: context.failures + (charged ? 1 : 0),
        retries: context.retries + (charged || outcome === 'succeeded' ? 0 : 1),
        alone: context.alone || (outcome === 'lost' && event.crashed !== undefined),
        last: { attemptId, outcome, fatal: event.excused ? false : event.fatal },
      });
      enqueue.emit({ type: 'endAttempt', attemptId, outcome, killReason, charged });
    }),
    killAttempt: enqueueActions(({ context, event, enqueue }) => {
      assertEvent(event, ['kill', 'timeout']);
      if (event.attemptId === context.held?.attemptId) return withdraw(enqueue, context, event.reason);
      const attempt = attemptOf(context, event);
      if (!attempt) return;
      // The first reason stays: a timeout that follows another kill is not charged.
      const reason = attempt.killReason ?? event.reason;
      const timedOut = attempt.killReason === null ? event.type === 'timeout' : attempt.timedOut;
      const killed = { ...attempt, killReason: reason, timedOut };
      const interrupt = event.type === 'kill' && event.interrupt;
      enqueue.assign({ attempts: context.attempts.map((other) => (other === attempt ? killed : other)) });
      enqueue.emit({ type: 'killAttempt', attemptId: attempt.attemptId, reason, interrupt });
    }),
    killAll: enqueueActions(({ context, event, enqueue }) => {
      const { attempts, verdict } = context;
      const decided = verdict === 'succeeded' ? 'another attempt succeeded' : 'its task has failed';
      const undecided = event.type === 'cancel' ? event.reason : 'its stage attempt has ended';
      const reason = verdict === 'abandoned' ? undecided : decided;
      withdraw(enqueue, context, reason);
      if (attempts.length === 0) return;
      enqueue.assign({
        attempts: attempts.map((attempt) => ({ ...attempt, killReason: attempt.killReason ?? reason })),
      });
      for (const { attemptId, killReason } of attempts) {
        if (killReason === null) enqueue.emit({ type: 'killAttempt', attemptId, reason, interrupt: false });
      }
    }),
    replaceExecutor: enqueueActions(({ context, event, enqueue }) => {
      assertEvent(event, 'overdue');
      const attempt = event.attemptId === context.held?.attemptId ? context.held : attemptOf(context, event);
      if (attempt)
        enqueue.emit({ type: 'replaceExecutor', attemptId: attempt.attemptId, executorId: attempt.executorId });
    }),
    enqueue: emit({ type: 'enqueue' }),
    accept: enqueueActions(({ context, enqueue }) => {
      enqueue.assign({ verdict: 'succeeded' });
      enqueue.emit({ type: 'accept', attemptId: context.last!.attemptId });
    }),
    fail: enqueueActions(({ context: { last, failures, maxFailures }, enqueue }) => {
      const why = last!.fatal ? 'fatal' : failures >= maxFailures ? 'tooManyFailures' : 'tooManyRetries';
      enqueue.assign({ verdict: 'failed' });
      enqueue.emit({ type: 'fail', attemptId: last!.attemptId, why });
    }),
    failStageAttempt: emit(({ context }) => ({
      type: 'failStageAttempt' as const,
      attemptId: context.last!.attemptId,
    })),
    supersede: assign({ superseded: true }),
    ignore: () => {},
  },
}).createMachine({
  id: 'task',
  context: ({ input }) => ({
    attempts: [],
    held: null,
    launches: 0,
    failures: 0,
    retries: 0,
    alone: false,
    superseded: false,
    last: null,
    verdict: 'abandoned',
    ...input,
  }),
  initial: 'pending',
  on: {
    // A held attempt that was taken back may answer at any time.
    attemptBegan: { actions: 'beginAttempt' },
    attemptReturned: { actions: 'dropAttempt' },
    // Each of these names an attempt, and does nothing if that attempt has already ended.
    kill: { actions: 'killAttempt' },
    timeout: { actions: 'killAttempt' },
    overdue: { actions: 'replaceExecutor' },
    attemptEnded: { actions: 'endAttempt' },
  },
  states: {
    pending: {
      tags: 'wantsSlot',
      on: {
        launch: { target: 'running', actions: 'startAttempt' },
        sendAhead: { target: 'queued', actions: 'sendAhead' },
        attemptBegan: { target: 'running', actions: 'beginAttempt' },
        supersede: 'draining',
        cancel: 'draining',
      },
    },
    queued: {
      on: {
        attemptBegan: { target: 'running', actions: 'beginAttempt' },
        attemptReturned: { target: 'pending', actions: ['dropAttempt', 'enqueue'] },
        recall: { target: 'pending', actions: ['recall', 'enqueue'] },
        supersede: 'draining',
        cancel: 'draining',
      },
    },
    running: {
      initial: 'single',
      on: {
        attemptEnded: { guard: 'isOwnAttempt', target: 'judging', actions: 'endAttempt' },
        supersede: { actions: 'supersede' },
        cancel: 'draining',
      },
      states: {
        single: { on: { speculate: { guard: 'maySpeculate', target: 'straggling', actions: 'enqueue' } } },
        straggling: {
          tags: 'wantsSlot',
          on: {
            launch: { target: 'racing', actions: 'startAttempt' },
            supersede: { target: 'single', actions: 'supersede' },
          },
        },
        racing: {},
      },
    },
    judging: {
      always: [
        { guard: 'lastSucceeded', target: 'draining', actions: 'accept' },
        { guard: 'lastWasFatal', target: 'draining', actions: 'fail' },
        { guard: 'needsNewStageAttempt', actions: ['supersede', 'failStageAttempt'] },
        { guard: 'hasTooManyFailures', target: 'draining', actions: 'fail' },
        { guard: 'hasTooManyRetries', target: 'draining', actions: 'fail' },
        { guard: 'hasAttempt', target: 'running' },
        { guard: 'isSuperseded', target: 'draining' },
        { target: 'pending', actions: 'enqueue' },
      ],
    },
    // Decided. The actor lives on until its last attempt has ended, and drops whatever those bring.
    draining: {
      entry: 'killAll',
      on: { supersede: { actions: 'ignore' }, cancel: { actions: 'ignore' } },
      always: [
        { guard: { type: 'endedAs', params: 'succeeded' }, target: 'succeeded' },
        { guard: { type: 'endedAs', params: 'failed' }, target: 'failed' },
        { guard: { type: 'endedAs', params: 'abandoned' }, target: 'abandoned' },
      ],
    },
    succeeded: { type: 'final' },
    failed: { type: 'final' },
    /** Cancelled, or left to a later stage attempt. */
    abandoned: { type: 'final' },
  },
});
