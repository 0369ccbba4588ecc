import { assign, emit, setup } from 'xstate';
import type { Outcome } from './messages.ts';
import { outputOfFinalState } from './output.ts';

export interface CommitRightContext {
  /** The attempt that has the right. */
  readonly holder: string | null;
}

export type CommitRightEvent =
  { type: 'claim'; attemptId: string } | { type: 'attemptEnded'; attemptId: string; outcome: Outcome };

export type CommitRightInstruction = { type: 'grant'; attemptId: string } | { type: 'deny'; attemptId: string };

/** The sole right to publish the output of one partition of a stage, which all the stage's attempts share. */
export const commitRightMachine = setup({
  types: {} as {
    context: CommitRightContext;
    events: CommitRightEvent;
    emitted: CommitRightInstruction;
    output: { committedBy: string | null };
  },
  guards: {
    isNotHolder: ({ context, event }) => event.attemptId !== context.holder,
    hasSucceeded: ({ event }) => event.type === 'attemptEnded' && event.outcome === 'succeeded',
  },
  actions: {
    recordHolder: assign({ holder: ({ event }) => event.attemptId }),
    grant: emit(({ event }) => ({ type: 'grant' as const, attemptId: event.attemptId })),
    deny: emit(({ event }) => ({ type: 'deny' as const, attemptId: event.attemptId })),
    ignore: () => {},
  },
}).createMachine({
  id: 'commitRight',
  description: 'The sole right to publish the output of one partition of a stage.',
  context: { holder: null },
  initial: 'free',
  output: outputOfFinalState,
  states: {
    free: {
      description: 'The actor has just been made, for its first claim.',
      on: { claim: { target: 'held', actions: ['recordHolder', 'grant'], description: 'The first to ask gets it.' } },
    },
    held: {
      description: 'One attempt may publish, and keeps that right until it ends, even if it is killed.',
      on: {
        claim: { actions: 'deny', description: 'The right is granted only once.' },
        attemptEnded: [
          {
            guard: 'isNotHolder',
            actions: 'ignore',
            description: "Another attempt's end says nothing of the holder's output.",
          },
          { guard: 'hasSucceeded', target: 'used', description: "The holder's output is the partition's." },
          { target: 'released', description: "The holder's output will never be used." },
        ],
      },
    },
    used: {
      type: 'final',
      description: 'No other attempt may ever publish the partition.',
      output: ({ context }) => ({ committedBy: context.holder }),
    },
    released: { type: 'final', description: 'The next claim gets a new actor.', output: { committedBy: null } },
  },
});
