import { setup, type StateValue, transition } from 'xstate';
import { outputOfFinalState } from './output.ts';

export type DriverAttemptEvent =
  | 'launch'
  | 'sendAhead'
  | 'began'
  | 'returned'
  | 'ended'
  | 'kill'
  /** A kill with a short grace period, unless the attempt shows that it is stopping. */
  | 'interrupt'
  | 'timeout'
  /** Its task has no more use for it. Unlike `kill`, this does not repeat a kill. */
  | 'dismiss'
  | 'stopping'
  | 'overdue';

/** `held`: it has no slot, as far as the driver knows. `wanted`: it has a slot, and is not killed. */
export type DriverAttemptTag = 'held' | 'wanted' | 'mayHaveRunCode';

const ACTIONS = [
  'startAttempt',
  'sendAhead',
  'beginAttempt',
  'recordReason',
  'withdrawAttempt',
  'killAttempt',
  'replaceExecutor',
  'dropAttempt',
  'endAttempt',
  'endKilledAttempt',
  'endTimedOutAttempt',
  'startLaunchTimer',
  'startTimeoutTimer',
  'startGraceTimer',
  'startInterruptTimer',
  'cancelLaunchTimer',
  'cancelTimeoutTimer',
  'cancelGraceTimer',
  'cancelInterruptTimer',
] as const;

export type DriverAttemptAction = (typeof ACTIONS)[number];

/**
 * The life of one attempt, as the driver sees it. A Task has this chart once for each of its attempts, and carries out
 * the actions. The chart has no context and no guards, so a step is a look-up: an attempt costs the driver no actor.
 */
export const driverAttemptMachine = setup({
  types: {} as { events: { type: DriverAttemptEvent }; tags: DriverAttemptTag; output: { hasOutcome: boolean } },
  actions: Object.fromEntries(ACTIONS.map((name) => [name, () => {}])) as Record<DriverAttemptAction, () => void>,
}).createMachine({
  id: 'driverAttempt',
  description: 'The life of one attempt, as the driver sees it.',
  initial: 'created',
  output: outputOfFinalState,
  on: {
    overdue: {
      actions: 'replaceExecutor',
      description: 'Its executor has been silent for too long, and is replaced.',
    },
  },
  states: {
    created: {
      description: 'The attempt has an id and an executor, and has not been sent yet.',
      on: {
        launch: { target: 'wanted.launched', actions: 'startAttempt', description: 'It is sent to a free slot.' },
        sendAhead: { target: 'sentAhead', actions: 'sendAhead', description: 'It is sent to a busy executor.' },
      },
    },
    sentAhead: {
      description: 'It went to a busy executor, which has not said that it began.',
      tags: 'held',
      initial: 'held',
      on: {
        returned: {
          target: 'returned',
          actions: 'dropAttempt',
          description: 'Its executor gave it back, or was lost.',
        },
      },
      states: {
        held: {
          description: 'It waits on its executor for a slot.',
          on: {
            began: { target: '#driverAttempt.wanted.running', actions: 'beginAttempt', description: 'It got a slot.' },
            kill: { target: 'withdrawn', description: 'It has no code to stop, so a kill withdraws it.' },
            interrupt: { target: 'withdrawn', description: 'It has no code to interrupt, so it is withdrawn.' },
            timeout: { target: 'withdrawn', description: 'It has not run, so a timeout withdraws it uncharged.' },
            dismiss: { target: 'withdrawn', description: 'Its task was taken back or is decided.' },
          },
        },
        withdrawn: {
          description: 'It is not to begin, and has no grace period because its executor may be too busy to answer.',
          entry: ['recordReason', 'withdrawAttempt'],
          on: {
            began: {
              target: '#driverAttempt.killed.beingKilled',
              actions: ['beginAttempt', 'killAttempt'],
              description: 'Its start crossed with the withdrawal, so it now has code to stop.',
            },
          },
        },
      },
    },
    wanted: {
      description: 'It has a slot and has not been killed, so it may be allowed to commit.',
      tags: 'wanted',
      initial: 'launched',
      on: {
        ended: { target: 'ended', actions: 'endAttempt', description: 'It ended by itself, or its executor was lost.' },
        kill: {
          target: 'killed.beingKilled',
          actions: ['recordReason', 'killAttempt'],
          description: 'Somebody kills it.',
        },
        interrupt: {
          target: 'killed.beingKilled',
          actions: ['recordReason', 'killAttempt', 'startInterruptTimer'],
          description: 'Somebody kills it, and will not wait long for a sign that it is stopping.',
        },
        dismiss: {
          target: 'killed.beingKilled',
          actions: ['recordReason', 'killAttempt'],
          description: 'Its task is decided, so it is killed.',
        },
        timeout: {
          target: 'killed.timedOut',
          actions: ['recordReason', 'killAttempt'],
          description: 'It has run for too long, and is killed.',
        },
      },
      states: {
        launched: {
          description: 'It is on its way to its executor, so it cannot be the cause of a crash.',
          entry: 'startLaunchTimer',
          exit: 'cancelLaunchTimer',
          on: { began: { target: 'running', description: 'Its executor is about to run user code.' } },
        },
        running: {
          description: 'User code may be running, and its time counts towards the timeout.',
          tags: 'mayHaveRunCode',
          entry: 'startTimeoutTimer',
          exit: 'cancelTimeoutTimer',
        },
      },
    },
    killed: {
      description: 'It has been told to stop, and keeps its slot until it has.',
      tags: 'mayHaveRunCode',
      initial: 'beingKilled',
      exit: 'cancelInterruptTimer',
      on: {
        ended: {
          target: 'ended',
          actions: 'endKilledAttempt',
          description: 'It has stopped, or was lost with its executor, and the kill is not charged.',
        },
        kill: { actions: 'killAttempt', description: 'A further kill is passed on, with the first reason.' },
        timeout: { actions: 'killAttempt', description: 'A timeout after a kill is passed on, and is not charged.' },
        interrupt: {
          actions: ['killAttempt', 'startInterruptTimer'],
          description: 'An interrupt shortens the wait for a sign that it is stopping.',
        },
        stopping: {
          actions: 'cancelInterruptTimer',
          description: 'Its body has stopped, so its callbacks get the whole grace period.',
        },
      },
      states: {
        beingKilled: {
          description: 'It is in its grace period.',
          entry: 'startGraceTimer',
          exit: 'cancelGraceTimer',
          on: {
            overdue: {
              target: 'overdue',
              actions: 'replaceExecutor',
              description: 'It did not stop in time, so its executor is replaced.',
            },
          },
        },
        overdue: { description: 'It ends when its executor does.' },
        timedOut: {
          description: 'It is in its grace period after a timeout.',
          entry: 'startGraceTimer',
          exit: 'cancelGraceTimer',
          on: {
            overdue: {
              target: 'overdueAfterTimeout',
              actions: 'replaceExecutor',
              description: 'It did not stop in time, so its executor is replaced.',
            },
            ended: {
              target: '#driverAttempt.ended',
              actions: 'endTimedOutAttempt',
              description: 'It has stopped, and the timeout is charged.',
            },
          },
        },
        overdueAfterTimeout: {
          description: 'It timed out, and ends when its executor does.',
          on: {
            ended: {
              target: '#driverAttempt.ended',
              actions: 'endTimedOutAttempt',
              description: 'It has gone with its executor, and the timeout is charged.',
            },
          },
        },
      },
    },
    returned: {
      type: 'final',
      description: 'It never began, so it counts towards no limit.',
      output: { hasOutcome: false },
    },
    ended: { type: 'final', description: 'Its task has counted its outcome.', output: { hasOutcome: true } },
  },
});

export interface DriverAttemptStep {
  /** A path, such as `wanted.running`. */
  readonly state: string;
  readonly actions: readonly DriverAttemptAction[];
  readonly isFinal: boolean;
}

type Snapshot = ReturnType<typeof driverAttemptMachine.resolveState>;

const known = new Map<string, { snapshot: Snapshot; steps: Map<DriverAttemptEvent, DriverAttemptStep | null> }>();

const pathOf = (value: StateValue): string =>
  typeof value === 'string' ? value : Object.entries(value).flat().join('.');

function lookUp(state: string): NonNullable<ReturnType<typeof known.get>> {
  if (!known.has(state)) {
    const [outer, inner] = state.split('.') as [string, string?];
    const snapshot = driverAttemptMachine.resolveState({ value: inner ? { [outer]: inner } : outer, context: {} });
    known.set(state, { snapshot, steps: new Map() });
  }
  return known.get(state)!;
}

export const attemptHasTag = ({ state }: { readonly state: string }, tag: DriverAttemptTag): boolean =>
  lookUp(state).snapshot.hasTag(tag);

/** What the chart does with an event in a state, or `null` if nothing. xstate works that out once for each pair. */
export function stepAttempt(state: string, type: DriverAttemptEvent): DriverAttemptStep | null {
  const { snapshot, steps } = lookUp(state);
  if (!steps.has(type)) {
    const [next, actions] = transition(driverAttemptMachine, snapshot, { type });
    const names = actions.map((action) => action.type as DriverAttemptAction);
    const step = { state: pathOf(next.value), actions: names, isFinal: next.status === 'done' };
    steps.set(type, snapshot.can({ type }) ? step : null);
  }
  return steps.get(type)!;
}
