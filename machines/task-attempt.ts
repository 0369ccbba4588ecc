import { assertEvent, assign, emit, enqueueActions, setup } from 'xstate';
import type {
  BlockInfoEvent,
  GateReply,
  LoadingGateEvent,
  LockDenial,
  LockMode,
  LockReply,
  Mailbox,
  Outcome,
} from './messages.ts';
import { outputOfFinalState } from './output.ts';

/** Something that an attempt holds or waits for. `subject` is a block's id, or what else is awaited. */
export type Claim = { readonly requestId: string; readonly subject: string; readonly held: boolean } & (
  | { readonly kind: 'lock'; readonly actor: Mailbox<BlockInfoEvent> }
  | { readonly kind: 'gate'; readonly actor: Mailbox<LoadingGateEvent> }
  | { readonly kind: WaitKind }
);

/** The waits that the runtime ends, rather than another actor. */
export type WaitKind = 'memory' | 'fetch' | 'barrier' | 'driver' | 'setup' | 'rateLimit' | 'backOff';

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

export interface TaskAttemptOutput extends Pick<TaskAttemptContext, 'errors' | 'killReason'> {
  /** The name of its final state. */
  readonly outcome: Exclude<Outcome, 'lost'> | 'returned';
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

/** Whether an answer is of the kind that a claim waits for. */
function answers({ type }: TaskAttemptEvent, { kind, held }: Claim): boolean {
  if (held) return false;
  if (kind === 'lock') return type === 'lockGranted' || type === 'lockDenied';
  return kind === 'gate' ? type === 'load' || type === 'loaded' : type === 'waitEnded';
}

const outputAs =
  (outcome: TaskAttemptOutput['outcome']) =>
  ({ context: { errors, killReason } }: { context: TaskAttemptContext }): TaskAttemptOutput => ({
    outcome,
    errors,
    killReason,
  });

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
    output: TaskAttemptOutput;
  },
  guards: {
    isKilled: ({ context }) => context.killReason !== null,
    hasFetchFailed: ({ context }) => context.fetchFailed,
    wasCommitDenied: ({ context }) => context.commitDenied,
    hasError: ({ context }) => context.errors.length > 0,
    isNewRequest: ({ context, event }) => claimOf(context, event) === undefined,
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
    refuse: emit(({ event }) => ({
      type: 'resume' as const,
      requestId: requestIdOf(event),
      answer: 'refused' as const,
    })),
    // An answer to a request that was withdrawn is dropped. If it was a grant, the withdrawal gives it back.
    resume: enqueueActions(({ context, event, enqueue }) => {
      const claim = claimOf(context, event);
      if (!claim || !answers(event, claim)) return;
      const others = context.claims.filter((other) => other !== claim);
      const isGrant = event.type === 'lockGranted' || event.type === 'load';
      enqueue.assign({ claims: isGrant ? [...others, { ...claim, held: true }] : others });
      enqueue.emit({ type: 'resume', requestId: claim.requestId, answer: answerOf(event) });
    }),
    downgrade: enqueueActions(({ context, event, self, enqueue }) => {
      assertEvent(event, 'downgrade');
      const claim = claimOf(context, event);
      if (claim?.kind === 'lock' && claim.held) enqueue.sendTo(claim.actor, { ...event, replyTo: self });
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
  description: 'One run of a task, on an executor.',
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
  output: outputOfFinalState,
  on: {
    kill: { actions: 'recordKill', description: 'A kill that overtakes the launch or the set-up is remembered.' },
    lockGranted: { actions: 'resume', description: 'A lock is granted, to a request that may have been withdrawn.' },
    lockDenied: { actions: 'resume', description: 'A lock is denied.' },
    load: { actions: 'resume', description: 'A gate makes this attempt its loader.' },
    loaded: { actions: 'resume', description: 'A gate says that another attempt has stored the block.' },
  },
  states: {
    created: {
      description: 'The executor has heard of the attempt.',
      on: {
        launch: { target: 'settingUp', description: 'It has a slot.' },
        hold: { target: 'held', description: 'It was sent ahead.' },
      },
    },
    held: {
      description: 'It waits for a slot, and none of its code has run.',
      always: {
        guard: 'isKilled',
        target: 'returned',
        description: 'It has no code to stop, so a kill gives it back.',
      },
      on: {
        launch: { target: 'settingUp', description: 'A slot has come free.' },
        expire: { target: 'returned', description: 'Its lease is over, so the driver may run its task elsewhere.' },
      },
    },
    returned: {
      type: 'final',
      description: "It never began, and its task is the driver's again.",
      output: outputAs('returned'),
    },
    settingUp: {
      description: 'The runtime prepares its context.',
      entry: 'setUp',
      on: {
        ready: [
          {
            guard: 'isKilled',
            target: 'cleaningUp',
            actions: 'abort',
            description: 'It was killed, so its body never starts.',
          },
          { target: 'live', description: 'Its body starts.' },
        ],
      },
    },
    live: {
      description: 'User code may run, and only now is anything accepted in the name of the attempt.',
      tags: 'live',
      initial: 'running',
      on: {
        fetchFailed: {
          actions: 'recordFetchFailure',
          description: 'Its input is gone, whatever its code makes of that.',
        },
        commitDenied: { actions: 'recordDenial', description: 'Another attempt has the right to commit.' },
        addCallback: { actions: 'addCallback', description: 'Its code registers a callback.' },
        lock: { guard: 'isNewRequest', actions: 'claim', description: "It asks for a block's lock." },
        enterGate: { guard: 'isNewRequest', actions: 'claim', description: "It enters a block's loading gate." },
        wait: {
          guard: 'isNewRequest',
          actions: 'claim',
          description: 'It waits for something that the runtime provides.',
        },
        waitEnded: { actions: 'resume', description: 'The runtime has provided it.' },
        downgrade: { actions: 'downgrade', description: 'It has written a block, and keeps a read lock.' },
        release: { actions: 'release', description: 'It gives back a lock, or leaves a gate.' },
      },
      states: {
        running: {
          description: 'Its body runs.',
          entry: 'runBody',
          initial: 'computing',
          on: {
            bodyReturned: { target: 'choosingCallback', description: 'The body has returned.' },
            bodyThrew: { target: 'choosingCallback', actions: 'recordError', description: 'The body has thrown.' },
            kill: {
              target: 'unwinding.inBody',
              actions: ['recordKill', 'abort', 'withdrawRequests'],
              description: 'Its signal is aborted and its waits end.',
            },
          },
          states: {
            computing: {
              description: 'It waits for nothing that the engine knows of.',
              always: { guard: 'isWaiting', target: 'waiting', description: 'A request has no answer yet.' },
            },
            waiting: {
              description: 'It waits for a lock, a gate, memory, a fetch, a barrier or the driver.',
              always: { guard: 'isNotWaiting', target: 'computing', description: 'Every request has its answer.' },
            },
          },
        },
        choosingCallback: {
          description: 'The next callback is chosen afresh each time, since one may add another or throw.',
          always: [
            {
              guard: 'owesFailureCallback',
              target: 'inCallback.failure',
              description: 'Once anything has been thrown, failure callbacks come first.',
            },
            {
              guard: 'owesCompletionCallback',
              target: 'inCallback.completion',
              description: 'A completion callback is due.',
            },
            { target: '#taskAttempt.cleaningUp', description: 'No callback is left.' },
          ],
        },
        inCallback: {
          description: 'One callback runs, the newest of its kind.',
          initial: 'failure',
          on: {
            callbackReturned: { target: 'choosingCallback', description: 'The callback has returned.' },
            callbackThrew: {
              target: 'choosingCallback',
              actions: 'recordError',
              description: 'The callback has thrown.',
            },
            kill: {
              target: 'unwinding.inCallback',
              actions: ['recordKill', 'abort', 'withdrawRequests'],
              description: 'Its signal is aborted and its waits end.',
            },
          },
          states: {
            failure: { description: 'A failure callback runs.', entry: 'runFailureCallback' },
            completion: { description: 'A completion callback runs.', entry: 'runCompletionCallback' },
          },
        },
        unwinding: {
          description: 'It is killed but its code has not stopped, so it keeps what it holds and gets nothing more.',
          tags: 'unwinding',
          initial: 'inBody',
          on: {
            kill: { actions: 'abort', description: 'A further kill keeps the first reason.' },
            lock: { actions: 'refuse', description: 'It is refused even a free lock.' },
            enterGate: { actions: 'refuse', description: 'It may not become a loader.' },
            wait: { actions: 'refuse', description: 'It may not begin to wait.' },
          },
          states: {
            inBody: {
              description: 'Its body has yet to notice the kill.',
              on: {
                bodyReturned: {
                  target: 'choosingCallback',
                  description: 'The body has returned, and its result is dropped.',
                },
                bodyThrew: { target: 'choosingCallback', actions: 'recordError', description: 'The body has thrown.' },
              },
            },
            choosingCallback: {
              description: 'A killed attempt still runs all its callbacks, in the usual order.',
              always: [
                {
                  guard: 'owesFailureCallback',
                  target: 'inCallback',
                  actions: 'runFailureCallback',
                  description: 'Once anything has been thrown, failure callbacks come first.',
                },
                {
                  guard: 'owesCompletionCallback',
                  target: 'inCallback',
                  actions: 'runCompletionCallback',
                  description: 'A completion callback is due.',
                },
                { target: '#taskAttempt.cleaningUp', description: 'No callback is left.' },
              ],
            },
            inCallback: {
              description: 'One callback runs.',
              on: {
                callbackReturned: { target: 'choosingCallback', description: 'The callback has returned.' },
                callbackThrew: {
                  target: 'choosingCallback',
                  actions: 'recordError',
                  description: 'The callback has thrown.',
                },
              },
            },
          },
        },
      },
    },
    cleaningUp: {
      description: 'It has given back all that it held, and the runtime frees its memory and files.',
      entry: ['releaseAll', 'cleanUp'],
      on: {
        kill: { actions: ['recordKill', 'abort'], description: 'A kill counts until the outcome is reported.' },
        cleanedUp: [
          { guard: 'isKilled', target: 'killed', description: 'A kill outranks whatever it may have caused.' },
          {
            guard: 'hasFetchFailed',
            target: 'fetchFailed',
            description: 'A fetch failure outranks the error that hides it.',
          },
          { guard: 'wasCommitDenied', target: 'commitDenied', description: 'A denied commit is not a failure.' },
          { guard: 'hasError', target: 'failed', description: 'The body or a callback threw.' },
          { target: 'succeeded', description: 'Nothing went wrong.' },
        ],
      },
    },
    killed: { type: 'final', description: 'It was killed, even if its body returned.', output: outputAs('killed') },
    fetchFailed: {
      type: 'final',
      description: 'Some of its input must be computed again.',
      output: outputAs('fetchFailed'),
    },
    commitDenied: {
      type: 'final',
      description: 'It was not allowed to publish its output.',
      output: outputAs('commitDenied'),
    },
    failed: { type: 'final', description: 'Its first error is the cause of its failure.', output: outputAs('failed') },
    succeeded: { type: 'final', description: 'Its result may be used.', output: outputAs('succeeded') },
  },
});
