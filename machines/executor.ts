import { assertEvent, assign, emit, setup } from 'xstate';
import type { TimerInstruction } from './messages.ts';
import { outputOfFinalState } from './output.ts';

export interface ExecutorInput {
  /** It is removed if it is not ready after this long. */
  readonly startTimeoutMs: number;
}

export interface ExecutorContext extends ExecutorInput {
  /** Why it is being removed, or has gone. It follows the executor's name in a sentence. */
  readonly reason: string | null;
}

export interface ExecutorOutput {
  /** It `crashed` if it went by itself while it was ready, so that one of its attempts may be to blame. */
  readonly ending: 'failedToStart' | 'crashed' | 'lost';
  readonly reason: string;
}

export type ExecutorEvent =
  | { type: 'start' }
  | { type: 'ready' }
  /** Its worker is shutting down. */
  | { type: 'leave' }
  /** It is leaving, runs no attempt, and holds no output that is still needed. */
  | { type: 'retire' }
  | { type: 'remove'; reason: string }
  /** An exit is blameless when it is known that no task caused it. */
  | { type: 'exited'; reason: string; isBlameless: boolean };

export type ExecutorInstruction =
  | { type: 'announce' }
  /** Asks for the executor to dispose of its lasting values, and then for `remove`. */
  | { type: 'dispose' }
  /** Asks for the executor to be ended, and then for `exited`. */
  | { type: 'kill' }
  | TimerInstruction<ExecutorEvent>;

/** `hasPlace` says that it counts towards the executors that are wanted, so that no other starts instead of it. */
export type ExecutorTag = 'starting' | 'ready' | 'draining' | 'removing' | 'hasPlace';

const outputAs =
  (ending: ExecutorOutput['ending']) =>
  ({ context }: { context: ExecutorContext }): ExecutorOutput => ({ ending, reason: context.reason! });

/** One executor, as the driver sees it: whether it takes work, and who is to blame when it goes. */
export const executorMachine = setup({
  types: {} as {
    context: ExecutorContext;
    events: ExecutorEvent;
    emitted: ExecutorInstruction;
    input: ExecutorInput;
    output: ExecutorOutput;
    tags: ExecutorTag;
  },
  guards: { isBlameless: ({ event }) => event.type === 'exited' && event.isBlameless },
  actions: {
    startTimer: emit(({ context: { startTimeoutMs: delayMs } }) => ({
      type: 'startTimer' as const,
      timerId: 'start',
      delayMs,
      event: { type: 'remove' as const, reason: `was not ready after ${delayMs} ms` },
    })),
    cancelTimer: emit({ type: 'cancelTimer', timerId: 'start' }),
    recordReason: assign(({ event }) => {
      assertEvent(event, ['remove', 'exited']);
      return { reason: event.reason };
    }),
    announce: emit({ type: 'announce' }),
    dispose: emit({ type: 'dispose' }),
    kill: emit({ type: 'kill' }),
    ignore: () => {},
  },
}).createMachine({
  id: 'executor',
  description: 'One executor, as the driver sees it.',
  context: ({ input }) => ({ reason: null, ...input }),
  initial: 'created',
  output: outputOfFinalState,
  on: {
    ready: {
      actions: 'ignore',
      description: 'An executor that was given up on stays so, even if it answers after all.',
    },
    leave: { actions: 'ignore', description: 'It is on its way out already.' },
    remove: { actions: 'ignore', description: 'It is being removed already, and the first reason stays.' },
  },
  states: {
    created: {
      description: 'It has an id, and no process yet.',
      on: { start: { target: 'starting', description: 'The backend has been asked to start it.' } },
    },
    starting: {
      description: 'It has yet to say that it is ready.',
      tags: 'starting',
      initial: 'wanted',
      entry: 'startTimer',
      exit: 'cancelTimer',
      on: {
        remove: { target: 'aborting', description: 'It took too long to start, or is no longer wanted.' },
        exited: { target: 'failedToStart', actions: 'recordReason', description: 'It went before it was ready.' },
      },
      states: {
        wanted: {
          description: 'It will take work.',
          tags: 'hasPlace',
          on: {
            ready: { target: '#executor.ready.serving', description: 'It can take work.' },
            leave: { target: 'unwanted', description: 'Its worker is shutting down.' },
          },
        },
        unwanted: {
          description: 'Its worker is shutting down, so another executor may start in its place.',
          on: { ready: { target: '#executor.ready.draining', description: 'It is up, but takes no work.' } },
        },
      },
    },
    aborting: {
      description: 'It is being ended before it was ever ready.',
      tags: ['removing', 'hasPlace'],
      entry: ['recordReason', 'kill'],
      on: { exited: { target: 'failedToStart', description: 'It has stopped.' } },
    },
    ready: {
      description: 'It answers requests, and its blocks and map output can be read.',
      tags: 'ready',
      initial: 'serving',
      entry: 'announce',
      on: {
        remove: { target: 'removing', description: 'The driver ends it, whatever it is doing.' },
        exited: [
          { guard: 'isBlameless', target: 'lost', actions: 'recordReason', description: 'It went with its worker.' },
          { target: 'crashed', actions: 'recordReason', description: 'It went by itself.' },
        ],
      },
      states: {
        serving: {
          description: 'It takes work.',
          tags: 'hasPlace',
          on: { leave: { target: 'draining', description: 'Its worker is shutting down.' } },
        },
        draining: {
          description: 'It takes no more work, and stays for as long as its attempts or its map output are needed.',
          tags: 'draining',
          on: { retire: { target: 'retiring', description: 'Nothing needs it any more.' } },
        },
        retiring: { description: 'It disposes of its lasting values.', entry: 'dispose' },
      },
    },
    removing: {
      description: 'It is being ended, and its attempts count as running until it has stopped.',
      tags: ['removing', 'hasPlace'],
      entry: ['recordReason', 'kill'],
      on: { exited: { target: 'lost', description: 'It has stopped, for the reason that the driver gave.' } },
    },
    failedToStart: { type: 'final', description: 'It never had any work.', output: outputAs('failedToStart') },
    crashed: { type: 'final', description: 'One of its attempts may have ended it.', output: outputAs('crashed') },
    lost: {
      type: 'final',
      description: 'It has gone, and none of its attempts is to blame.',
      output: outputAs('lost'),
    },
  },
});
