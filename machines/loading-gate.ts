import { assertEvent, assign, enqueueActions, sendTo, setup } from 'xstate';
import type { GateRequest, LoadingGateEvent } from './messages.ts';
import { outputOfFinalState } from './output.ts';

export interface LoadingGateContext {
  readonly blockId: string;
  readonly loader: GateRequest | null;
  /** Oldest first. */
  readonly waiters: readonly GateRequest[];
}

/** Lets one attempt at a time compute a cached partition on an executor. The others wait, then read what it stored. */
export const loadingGateMachine = setup({
  types: {} as {
    context: LoadingGateContext;
    events: LoadingGateEvent;
    input: { blockId: string };
    output: { blockId: string };
  },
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
  description: 'Lets one attempt at a time compute a block.',
  context: ({ input }) => ({ blockId: input.blockId, loader: null, waiters: [] }),
  initial: 'open',
  output: outputOfFinalState,
  states: {
    open: {
      description: 'The actor has just been made, for its first arrival.',
      on: { enter: { target: 'loading', actions: 'joinQueue', description: 'The first to arrive is the loader.' } },
    },
    loading: {
      description: 'One attempt computes the block, and the others wait.',
      entry: ['promoteOldest', 'tellLoader'],
      on: {
        enter: { actions: 'joinQueue', description: 'A later arrival waits.' },
        leave: [
          {
            guard: 'isNotLoader',
            actions: 'leaveQueue',
            description: 'A killed waiter goes, and a repeated leave matches nobody.',
          },
          {
            guard: 'wasStored',
            target: 'closed',
            actions: 'releaseWaiters',
            description: 'The waiters can now read the block.',
          },
          {
            guard: 'hasWaiter',
            target: 'loading',
            reenter: true,
            description: 'The oldest waiter takes over, and is not told why.',
          },
          { target: 'closed', description: 'The loader stored nothing, and nobody waits.' },
        ],
      },
    },
    closed: {
      type: 'final',
      description: 'Nobody is at the gate, so a later arrival needs a new actor.',
      entry: 'clear',
      output: ({ context: { blockId } }) => ({ blockId }),
    },
  },
});
