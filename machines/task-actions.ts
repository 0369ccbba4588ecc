import { assertEvent } from 'xstate';
import { attemptHasTag, type DriverAttemptAction, type DriverAttemptEvent, stepAttempt } from './driver-attempt.ts';
import type { RunningAttempt, TaskEvent, TaskInstruction, TaskMachineContext, TaskTimers } from './task-types.ts';

// How a Task runs the chart of `driver-attempt.ts` for each of its attempts, and what that chart's actions mean.

type Mutable<T> = { -readonly [Key in keyof T]: T[Key] };

/** What an action works on: copies of the Task's context and of one attempt, which it may change. */
interface Scope {
  readonly task: Mutable<TaskMachineContext>;
  readonly attempt: Mutable<RunningAttempt>;
  /** The Task's event. */
  readonly event: TaskEvent;
  /** Why the attempt is to stop, if that is what it is being told. */
  readonly reason: string | null;
  emit(instruction: TaskInstruction): void;
}

type Action = (scope: Scope) => void;
type AttemptTimer = Exclude<keyof TaskTimers, 'backOff'>;

const startTimer =
  (timer: AttemptTimer, eventOf: (attemptId: string, delayMs: number) => TaskEvent): Action =>
  ({ task, attempt: { attemptId }, emit }) => {
    const delayMs = task.timers?.[timer];
    if (delayMs === undefined) return;
    emit({ type: 'startTimer', timerId: `${timer} ${attemptId}`, delayMs, event: eventOf(attemptId, delayMs) });
  };

const cancelTimer =
  (timer: AttemptTimer): Action =>
  ({ task, attempt, emit }) => {
    if (task.timers?.[timer] !== undefined) emit({ type: 'cancelTimer', timerId: `${timer} ${attempt.attemptId}` });
  };

const overdue = (attemptId: string): TaskEvent => ({ type: 'overdue', attemptId });

/** Counts an ending. `lostAs` is what the loss of its executor counts as, and `chargesKill` is for a timeout. */
const end =
  (lostAs: 'lost' | 'killed', chargesKill = false): Action =>
  ({ task, attempt: { attemptId, killReason }, event, emit }) => {
    assertEvent(event, 'attemptEnded');
    const outcome = event.outcome === 'lost' ? lostAs : event.outcome;
    const crashed = outcome === 'lost' ? event.crashed : undefined;
    const charged =
      (outcome === 'failed' && !event.excused) || (outcome === 'killed' && chargesKill) || crashed === 'alone';
    if (charged) task.failures++;
    else if (outcome !== 'succeeded') task.retries++;
    task.alone ||= crashed !== undefined;
    task.last = { attemptId, outcome, fatal: event.excused ? false : event.fatal };
    emit({ type: 'endAttempt', attemptId, outcome, killReason, charged });
  };

const ACTIONS: Record<DriverAttemptAction, Action> = {
  startAttempt({ task, attempt: { attemptId, executorId }, emit }) {
    emit({ type: 'startAttempt', attemptId, executorId, attemptNumber: task.launches });
    task.launches++;
  },
  sendAhead: ({ attempt: { attemptId }, emit }) => emit({ type: 'sendAhead', attemptId }),
  beginAttempt({ task, attempt: { attemptId }, emit }) {
    // A held attempt has the number 0, which a later launch may have taken already.
    task.launches ||= 1;
    emit({ type: 'beginAttempt', attemptId });
  },
  dropAttempt({ task, attempt: { attemptId }, event, emit }) {
    assertEvent(event, 'attemptReturned');
    if (event.mayHaveRun) task.launches ||= 1;
    emit({ type: 'dropAttempt', attemptId });
  },
  recordReason({ attempt, reason }) {
    attempt.killReason = reason;
  },
  withdrawAttempt: ({ attempt: { attemptId, killReason }, emit }) =>
    emit({ type: 'withdrawAttempt', attemptId, reason: killReason! }),
  killAttempt: ({ attempt: { attemptId, killReason }, event, emit }) =>
    emit({ type: 'killAttempt', attemptId, reason: killReason!, interrupt: event.type === 'kill' && event.interrupt }),
  replaceExecutor: ({ attempt: { attemptId, executorId }, emit }) =>
    emit({ type: 'replaceExecutor', attemptId, executorId }),
  endAttempt: end('lost'),
  endKilledAttempt: end('killed'),
  endTimedOutAttempt: end('killed', true),
  startLaunchTimer: startTimer('launchMs', (attemptId, delayMs) => {
    return { type: 'kill', attemptId, reason: `its executor had not started it after ${delayMs} ms`, interrupt: false };
  }),
  startTimeoutTimer: startTimer('timeoutMs', (attemptId, delayMs) => {
    return {
      type: 'timeout',
      attemptId,
      reason: `it timed out, running longer than the 'taskTimeout' of ${delayMs} ms`,
    };
  }),
  startGraceTimer: startTimer('graceMs', overdue),
  startInterruptTimer: startTimer('interruptMs', overdue),
  cancelLaunchTimer: cancelTimer('launchMs'),
  cancelTimeoutTimer: cancelTimer('timeoutMs'),
  cancelGraceTimer: cancelTimer('graceMs'),
  cancelInterruptTimer: cancelTimer('interruptMs'),
};

/** One transition of an attempt's chart. xstate's inspection reports it as the parameters of the action `attemptStep`. */
export interface AttemptStep {
  readonly attemptId: string;
  readonly from: string;
  readonly event: DriverAttemptEvent;
  readonly to: string;
}

/** The part of xstate's `enqueue` that is used here. */
export interface Effects {
  (action: { type: 'attemptStep'; params: AttemptStep }): void;
  assign(change: Partial<TaskMachineContext>): void;
  emit(instruction: TaskInstruction): void;
}

export const attemptsOf = ({ held, attempts }: TaskMachineContext): readonly RunningAttempt[] =>
  held ? [held, ...attempts] : attempts;

/** The attempt that an event is about, unless the task has no such attempt, or has it no longer. */
export function attemptOf(context: TaskMachineContext, event: TaskEvent): RunningAttempt | undefined {
  const { attemptId = context.held?.attemptId } = event as { attemptId?: string };
  return attemptsOf(context).find((attempt) => attempt.attemptId === attemptId);
}

/** Gives an event to the charts of some attempts, and carries out what those decide. */
export function tellAttempts(
  { context, event, enqueue }: { context: TaskMachineContext; event: TaskEvent; enqueue: Effects },
  attempts: readonly (RunningAttempt | undefined)[],
  type: DriverAttemptEvent,
  reason: string | null = null,
): void {
  let task: Mutable<TaskMachineContext> | undefined;
  for (const before of attempts) {
    const step = before && stepAttempt(before.state, type);
    if (!step) continue;
    task ??= { ...context };
    const attempt = { ...before, state: step.state };
    const { attemptId } = attempt;
    enqueue({ type: 'attemptStep', params: { attemptId, from: before.state, event: type, to: step.state } });
    for (const action of step.actions) ACTIONS[action]({ task, attempt, event, reason, emit: enqueue.emit });
    keep(task, before, step.isFinal ? undefined : attempt);
  }
  if (task) enqueue.assign(task);
}

/** Puts an attempt that has taken a step where its new state belongs, or forgets one that is over. */
function keep(task: Mutable<TaskMachineContext>, before: RunningAttempt, after: RunningAttempt | undefined): void {
  if (task.held === before) task.held = null;
  if (!after) task.attempts = task.attempts.filter((other) => other !== before);
  else if (attemptHasTag(after, 'held')) task.held = after;
  else if (task.attempts.includes(before))
    task.attempts = task.attempts.map((other) => (other === before ? after : other));
  else task.attempts = [...task.attempts, after];
}
