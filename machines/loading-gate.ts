import { assertEvent, assign, enqueueActions, sendTo, setup } from 'xstate';
import type { GateRequest, LoadingGateEvent } from './messages.ts';

export interface LoadingGateContext {
  readonly blockId: string;
  readonly loader: GateRequest | null;
  /** Oldest first. */
  readonly waiters: readonly GateRequest[];
}

/** Lets one attempt at a time compute a cached partition on an executor. The others wait, then read what it stored. */
export const loadingGateMachine = setup({
  types: {} as { context: LoadingGateContext; events: LoadingGateEvent; input: { blockId: string } },
  guards: {
    isNotLoader: ({ context, event }) => event.type === 'leave' && event.requestId !== context.loader?.requestId,
    wasStored: ({ event }) => event.type === 'leave' && event.stored,
    hasWaiter: ({ context }) => context.waiters.length > 0,
  },
  actions: {
    joinQueue: assign(({ context, event }) => {
      assertEvent(event, 'enter');
      return { waiters: [...context.waiters, event.request] };
    }),
    leaveQueue: assign(({ context, event }) => {
      assertEvent(event, 'leave');
      return { waiters: context.waiters.filter((waiter) => waiter.requestId !== event.requestId) };
    }),
    promoteOldest: assign(({ context: { waiters } }) => ({ loader: waiters[0], waiters: waiters.slice(1) })),
    tellLoader: sendTo(
      ({ context }) => context.loader!.replyTo,
      ({ context }) => ({ type: 'load', requestId: context.loader!.requestId }),
    ),
    releaseWaiters: enqueueActions(({ context, enqueue }) => {
      for (const { replyTo, requestId } of context.waiters) enqueue.sendTo(replyTo, { type: 'loaded', requestId });
    }),
    clear: assign({ loader: null, waiters: [] }),
  },
}).createMachine({
  id: 'loadingGate',
  context: ({ input }) => ({ blockId: input.blockId, loader: null, waiters: [] }),
  initial: 'open',
  states: {
    open: { on: { enter: { target: 'loading', actions: 'joinQueue' } } },
    loading: {
      entry: ['promoteOldest', 'tellLoader'],
      on: {
        enter: { actions: 'joinQueue' },
        leave: [
          // A killed waiter, or a repeated leave that arrives after the gate changed hands.
          { guard: 'isNotLoader', actions: 'leaveQueue' },
          { guard: 'wasStored', target: 'closed', actions: 'releaseWaiters' },
          // Only the oldest waiter takes over, and it learns nothing of why the loader left.
          { guard: 'hasWaiter', target: 'loading', reenter: true },
          { target: 'closed' },
        ],
      },
    },
    closed: { type: 'final', entry: 'clear' },
  },
});
