import { assertEvent, assign, emit, enqueueActions, setup } from 'xstate';

export interface DurableCommitContext {
  /** How many input records the segments that are stored, or being written, account for. */
  readonly covered: number;
  /** How many input records have had all their output handed over. */
  readonly settled: number;
}

export type DurableCommitEvent =
  /** It is time to store what has been settled. */
  | { type: 'due'; settled: number }
  /** The input has ended, and all its output has been handed over. */
  | { type: 'finish' }
  /** The attempt fails, is killed or needs no more records. */
  | { type: 'stop'; settled: number }
  | { type: 'written' }
  | { type: 'writeFailed' };

/** Store the output for the input records `from` up to `to`. A `to` of `null` is the end of the input. */
export type DurableCommitInstruction = { type: 'writeSegment'; from: number; to: number | null };

export type DurableCommitOutput = { outcome: 'stored' | 'stopped' | 'failed' };

/**
 * Stores one attempt's work on a run of units of a durable RDD, as a row of segments, while the attempt goes on computing.
 * One segment is written at a time, so none is stored before those that precede it, and the last one comes last.
 * The engine counts input records through the whole run, and the end of a unit as one more.
 */
export const durableCommitMachine = setup({
  types: {} as {
    context: DurableCommitContext;
    events: DurableCommitEvent;
    emitted: DurableCommitInstruction;
    input: { from: number };
    output: DurableCommitOutput;
  },
  guards: {
    hasUnwritten: ({ context }) => context.settled > context.covered,
  },
  actions: {
    noteSettled: assign(({ event }) => {
      assertEvent(event, ['due', 'stop']);
      return { settled: event.settled };
    }),
    writeSettled: enqueueActions(({ context: { covered, settled }, enqueue }) => {
      enqueue.emit({ type: 'writeSegment', from: covered, to: settled });
      enqueue.assign({ covered: settled });
    }),
    writeRest: emit(({ context }) => ({ type: 'writeSegment' as const, from: context.covered, to: null })),
    ignore: () => {},
  },
}).createMachine({
  id: 'durableCommit',
  description: "The storing of one attempt's work on a run of units of a durable RDD.",
  context: ({ input }) => ({ covered: input.from, settled: input.from }),
  initial: 'collecting',
  output: ({ event }) => event.output as DurableCommitOutput,
  on: { writeFailed: { target: '.failed', description: 'No segment may follow one that could not be written.' } },
  states: {
    collecting: {
      description: 'Output gathers in memory, and nothing is being written.',
      always: { guard: 'hasUnwritten', target: 'writing', description: 'Work that was due becomes a segment.' },
      on: {
        due: { actions: 'noteSettled', description: 'Enough time has passed, or enough output has gathered.' },
        finish: { target: 'writingLast', description: 'All that is left becomes the last segment.' },
        stop: { target: 'salvaging', actions: 'noteSettled', description: 'The attempt gives up on the run.' },
      },
    },
    writing: {
      description: 'A segment is being written, while more output gathers.',
      entry: 'writeSettled',
      on: {
        written: { target: 'collecting', description: 'The segment is stored.' },
        due: { actions: 'noteSettled', description: 'The next segment is due, and waits for this one.' },
        finish: { target: 'finishing', description: 'The input ends during a write.' },
        stop: { target: 'stopping', actions: 'noteSettled', description: 'The attempt gives up during a write.' },
      },
    },
    finishing: {
      description: 'The input has ended, and the last segment waits for the one before it.',
      on: {
        written: { target: 'writingLast', description: 'The segment before the last is stored.' },
        stop: {
          actions: 'ignore',
          description: 'The work is complete, so it is stored whatever becomes of the attempt.',
        },
      },
    },
    writingLast: {
      description: 'The segment that completes the run is being written.',
      entry: 'writeRest',
      on: {
        written: { target: 'stored', description: 'The last segment is stored.' },
        stop: {
          actions: 'ignore',
          description: 'The work is complete, so it is stored whatever becomes of the attempt.',
        },
      },
    },
    salvaging: {
      description: 'The attempt has given up, and nothing is being written.',
      always: [
        {
          guard: 'hasUnwritten',
          target: 'stopping',
          actions: 'writeSettled',
          description: 'Settled work is kept for the next attempt.',
        },
        { target: 'stopped', description: 'Output for an input record that is not settled is dropped.' },
      ],
    },
    stopping: {
      description: 'The attempt has given up, and waits for a segment that is being written.',
      on: { written: { target: 'salvaging', description: 'The segment is stored.' } },
    },
    stored: { type: 'final', description: 'The whole run is stored.', output: { outcome: 'stored' } },
    stopped: { type: 'final', description: 'All that was settled is stored.', output: { outcome: 'stopped' } },
    failed: {
      type: 'final',
      description: 'The segments before the failed write are stored.',
      output: { outcome: 'failed' },
    },
  },
});
