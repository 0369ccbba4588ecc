import { assertEvent, assign, emit, enqueueActions, setup } from 'xstate';
import type {
  BlockInfoEvent,
  GateReply,
  LoadingGateEvent,
  LockDenial,
  LockMode,
  LockReply,
  Mailbox,
} from './messages.ts';

/** Something that an attempt holds or waits for. `subject` is a block's id, or what else is awaited. */
export type Claim = { readonly requestId: string; readonly subject: string; readonly held: boolean } & (
  | { readonly kind: 'lock'; readonly actor: Mailbox<BlockInfoEvent> }
  | { readonly kind: 'gate'; readonly actor: Mailbox<LoadingGateEvent> }
  | { readonly kind: WaitKind }
);

/** The waits that the runtime ends, rather than another actor. */
export type WaitKind = 'memory' | 'fetch' | 'barrier' | 'driver' | 'setup';

export type CallbackKind = 'failure' | 'completion';

export interface TaskAttemptContext {
  readonly attemptId: string;
  /** The first reason given. */
  readonly killReason: string | null;
  readonly fetchFailed: boolean;
  readonly commitDenied: boolean;
  /** The first thing thrown, by the body or else by a callback, and then those suppressed in its favour. */
  readonly errors: readonly unknown[];
  /** Callbacks yet to run, by number, in the order of registration. */
  readonly callbacks: Readonly<Record<CallbackKind, readonly number[]>>;
  readonly claims: readonly Claim[];
}

export type TaskAttemptEvent =
  /** It was sent ahead, and waits for a slot. */
  | { type: 'hold' }
  /** It has been held for as long as it may be. */
  | { type: 'expire' }
  | { type: 'launch' }
  | { type: 'ready' }
  | { type: 'kill'; reason: string }
  | { type: 'bodyReturned' }
  | { type: 'bodyThrew'; error: unknown }
  | { type: 'fetchFailed' }
  | { type: 'commitDenied' }
  | { type: 'addCallback'; kind: CallbackKind; callbackId: number }
  | { type: 'callbackReturned' }
  | { type: 'callbackThrew'; error: unknown }
  | { type: 'cleanedUp' }
  | { type: 'lock'; requestId: string; subject: string; actor: Mailbox<BlockInfoEvent>; mode: LockMode }
  | { type: 'enterGate'; requestId: string; subject: string; actor: Mailbox<LoadingGateEvent> }
  | { type: 'wait'; requestId: string; subject: string; kind: WaitKind }
  | { type: 'waitEnded'; requestId: string }
  | { type: 'downgrade'; requestId: string; size: number }
  /** Gives back a lock or leaves a gate. `stored` tells the gate that its waiters will find the block. */
  | { type: 'release'; requestId: string; stored?: boolean }
  | LockReply
  | GateReply;

/** How a request ended. `refused` means that the attempt is killed or over, and holds nothing for it. */
export type Answer = 'read' | 'write' | LockDenial | 'load' | 'loaded' | 'done' | 'refused';

export type TaskAttemptInstruction =
  | { type: 'setUp' }
  | { type: 'runBody' }
  | { type: 'abort'; reason: string }
  | { type: 'resume'; requestId: string; answer: Answer }
  | { type: 'runCallback'; callbackId: number }
  | { type: 'cleanUp' };

const requestIdOf = (event: TaskAttemptEvent): string => (event as { requestId: string }).requestId;
const claimOf = ({ claims }: TaskAttemptContext, event: TaskAttemptEvent): Claim | undefined =>
  claims.find(({ requestId }) => requestId === requestIdOf(event));

function answerOf(event: TaskAttemptEvent): Answer {
  assertEvent(event, ['lockGranted', 'lockDenied', 'load', 'loaded', 'waitEnded']);
  if (event.type === 'lockGranted') return event.access;
  if (event.type === 'lockDenied') return event.reason;
  return event.type === 'waitEnded' ? 'done' : event.type;
}

interface Effects {
  assign(change: Partial<TaskAttemptContext>): void;
  emit(instruction: TaskAttemptInstruction): void;
  sendTo(to: Mailbox<BlockInfoEvent> | Mailbox<LoadingGateEvent>, event: BlockInfoEvent | LoadingGateEvent): void;
}

function giveUp(
  effects: Effects,
  { claims }: TaskAttemptContext,
  which: (claim: Claim) => boolean,
  stored = false,
): void {
  const givenUp = claims.filter(which);
  if (givenUp.length > 0) effects.assign({ claims: claims.filter((claim) => !which(claim)) });
  // Newest first: a lock goes before the gate that it was taken under, so the next loader does not wait for it.
  for (const claim of givenUp.reverse()) {
    const { requestId } = claim;
    if (claim.kind === 'lock') effects.sendTo(claim.actor, { type: 'release', requestId });
    if (claim.kind === 'gate') effects.sendTo(claim.actor, { type: 'leave', requestId, stored });
    if (!claim.held) effects.emit({ type: 'resume', requestId, answer: 'refused' });
  }
}

function runNewest(effects: Effects, { callbacks }: TaskAttemptContext, kind: CallbackKind): void {
  effects.assign({ callbacks: { ...callbacks, [kind]: callbacks[kind].slice(0, -1) } });
  effects.emit({ type: 'runCallback', callbackId: callbacks[kind].at(-1)! });
}

/**
 * One run of a task on an executor: set up, run the body, run callbacks, clean up, report one outcome. It speaks for the
 * running code to locks and gates, so that whatever that code holds or waits for can be taken back.
 */
export const taskAttemptMachine = setup({
  types: {} as {
    context: TaskAttemptContext;
    events: TaskAttemptEvent;
    emitted: TaskAttemptInstruction;
    input: { attemptId: string };
  },
  guards: {
    isKilled: ({ context }) => context.killReason !== null,
    hasFetchFailed: ({ context }) => context.fetchFailed,
    wasCommitDenied: ({ context }) => context.commitDenied,
    hasError: ({ context }) => context.errors.length > 0,
    isWaiting: ({ context }) => context.claims.some((claim) => !claim.held),
    isNotWaiting: ({ context }) => context.claims.every((claim) => claim.held),
    owesFailureCallback: ({ context }) => context.errors.length > 0 && context.callbacks.failure.length > 0,
    owesCompletionCallback: ({ context }) => context.callbacks.completion.length > 0,
  },
  actions: {
    setUp: emit({ type: 'setUp' }),
    runBody: emit({ type: 'runBody' }),
    cleanUp: emit({ type: 'cleanUp' }),
    recordKill: assign(({ context, event }) => {
      assertEvent(event, 'kill');
      return { killReason: context.killReason ?? event.reason };
    }),
    abort: emit(({ context }) => ({ type: 'abort' as const, reason: context.killReason! })),
    recordFetchFailure: assign({ fetchFailed: true }),
    recordDenial: assign({ commitDenied: true }),
    recordError: assign(({ context, event }) => {
      assertEvent(event, ['bodyThrew', 'callbackThrew']);
      return { errors: [...context.errors, event.error] };
    }),
    addCallback: assign(({ context: { callbacks }, event }) => {
      assertEvent(event, 'addCallback');
      return { callbacks: { ...callbacks, [event.kind]: [...callbacks[event.kind], event.callbackId] } };
    }),
    runFailureCallback: enqueueActions(({ context, enqueue }) => runNewest(enqueue, context, 'failure')),
    runCompletionCallback: enqueueActions(({ context, enqueue }) => runNewest(enqueue, context, 'completion')),
    claim: enqueueActions(({ context, event, self, enqueue }) => {
      assertEvent(event, ['lock', 'enterGate', 'wait']);
      const { requestId, subject } = event;
      if (context.killReason !== null) return enqueue.emit({ type: 'resume', requestId, answer: 'refused' });
      const claim = { requestId, subject, held: false };
      const request = { requestId, owner: context.attemptId, replyTo: self };
      const add = (added: Claim): void => enqueue.assign({ claims: [...context.claims, added] });
      if (event.type === 'lock') {
        add({ kind: 'lock', actor: event.actor, ...claim });
        enqueue.sendTo(event.actor, { type: 'acquire', request: { mode: event.mode, wait: true, ...request } });
      } else if (event.type === 'enterGate') {
        add({ kind: 'gate', actor: event.actor, ...claim });
        enqueue.sendTo(event.actor, { type: 'enter', request });
      } else add({ kind: event.kind, ...claim });
    }),
    // An answer to a request that was withdrawn is dropped. If it was a grant, the withdrawal gives it back.
    resume: enqueueActions(({ context, event, enqueue }) => {
      const claim = claimOf(context, event);
      if (!claim || claim.held) return;
      const others = context.claims.filter((other) => other !== claim);
      const isGrant = event.type === 'lockGranted' || event.type === 'load';
      enqueue.assign({ claims: isGrant ? [...others, { ...claim, held: true }] : others });
      enqueue.emit({ type: 'resume', requestId: claim.requestId, answer: answerOf(event) });
    }),
    downgrade: enqueueActions(({ context, event, self, enqueue }) => {
      assertEvent(event, 'downgrade');
      const claim = claimOf(context, event);
      if (claim?.kind === 'lock') enqueue.sendTo(claim.actor, { ...event, replyTo: self });
    }),
    release: enqueueActions(({ context, event, enqueue }) => {
      assertEvent(event, 'release');
      giveUp(enqueue, context, (claim) => claim.requestId === event.requestId, event.stored);
    }),
    withdrawRequests: enqueueActions(({ context, enqueue }) => giveUp(enqueue, context, (claim) => !claim.held)),
    releaseAll: enqueueActions(({ context, enqueue }) => giveUp(enqueue, context, () => true)),
  },
}).createMachine({
  id: 'taskAttempt',
  context: ({ input }) => ({
    attemptId: input.attemptId,
    killReason: null,
    fetchFailed: false,
    commitDenied: false,
    errors: [],
    callbacks: { failure: [], completion: [] },
    claims: [],
  }),
  initial: 'created',
  on: {
    // A kill can overtake its launch. It is remembered, and applied once there is a context to mark.
    kill: { actions: 'recordKill' },
    lockGranted: { actions: 'resume' },
    lockDenied: { actions: 'resume' },
    load: { actions: 'resume' },
    loaded: { actions: 'resume' },
  },
  states: {
    created: { on: { launch: 'settingUp', hold: 'held' } },
    held: { always: { guard: 'isKilled', target: 'returned' }, on: { launch: 'settingUp', expire: 'returned' } },
    /** It never began, so it has no outcome. Its task is the driver's again. */
    returned: { type: 'final' },
    settingUp: {
      entry: 'setUp',
      on: { ready: [{ guard: 'isKilled', target: 'cleaningUp', actions: 'abort' }, { target: 'live' }] },
    },
    // User code may run, so it may ask for things. Once this state is left, nothing is accepted in the attempt's name.
    live: {
      tags: 'live',
      initial: 'running',
      on: {
        kill: { actions: ['recordKill', 'abort', 'withdrawRequests'] },
        fetchFailed: { actions: 'recordFetchFailure' },
        commitDenied: { actions: 'recordDenial' },
        addCallback: { actions: 'addCallback' },
        lock: { actions: 'claim' },
        enterGate: { actions: 'claim' },
        wait: { actions: 'claim' },
        waitEnded: { actions: 'resume' },
        downgrade: { actions: 'downgrade' },
        release: { actions: 'release' },
      },
      states: {
        running: {
          entry: 'runBody',
          initial: 'computing',
          on: { bodyReturned: 'choosingCallback', bodyThrew: { target: 'choosingCallback', actions: 'recordError' } },
          states: {
            computing: { always: { guard: 'isWaiting', target: 'waiting' } },
            waiting: { always: { guard: 'isNotWaiting', target: 'computing' } },
          },
        },
        // Chosen afresh after each callback, since one may register another, or turn a success into a failure.
        choosingCallback: {
          always: [
            { guard: 'owesFailureCallback', target: 'inCallback.failure' },
            { guard: 'owesCompletionCallback', target: 'inCallback.completion' },
            { target: '#taskAttempt.cleaningUp' },
          ],
        },
        inCallback: {
          initial: 'failure',
          on: {
            callbackReturned: 'choosingCallback',
            callbackThrew: { target: 'choosingCallback', actions: 'recordError' },
          },
          states: {
            failure: { entry: 'runFailureCallback' },
            completion: { entry: 'runCompletionCallback' },
          },
        },
      },
    },
    cleaningUp: {
      entry: ['releaseAll', 'cleanUp'],
      on: {
        kill: { actions: ['recordKill', 'abort'] },
        cleanedUp: [
          { guard: 'isKilled', target: 'killed' },
          { guard: 'hasFetchFailed', target: 'fetchFailed' },
          { guard: 'wasCommitDenied', target: 'commitDenied' },
          { guard: 'hasError', target: 'failed' },
          { target: 'succeeded' },
        ],
      },
    },
    // The final state's name is the attempt's outcome.
    killed: { type: 'final' },
    fetchFailed: { type: 'final' },
    commitDenied: { type: 'final' },
    failed: { type: 'final' },
    succeeded: { type: 'final' },
  },
});
