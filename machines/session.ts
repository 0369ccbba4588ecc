import { assertEvent, assign, emit, setup } from 'xstate';

export interface SessionInput {
  /** Which end of the session this actor is. Each end has an actor of its own. */
  readonly role: 'driver' | 'worker';
  /** The silence after which this end writes off the other. */
  readonly timeoutMs: number;
  /** How long the session outlives a server that is out of reach. */
  readonly maxOutageMs: number;
}

export interface SessionContext extends SessionInput {
  /** How many envelopes have gone each way, which is also the serial number of the next. */
  readonly sent: number;
  readonly received: number;
  /** The time since the peer was last heard, or since the server was lost or found again. */
  readonly silentMs: number;
  /** The time since this end last sent an envelope. */
  readonly idleMs: number;
}

export type SessionEvent =
  /** The worker has answered the driver's request to join. */
  | { type: 'accepted' }
  /** The driver's first echo has come back. */
  | { type: 'confirmed' }
  /** The worker is shutting down. */
  | { type: 'drain' }
  /** The worker runs no executor for this session. */
  | { type: 'emptied' }
  /** Messages are waiting for an envelope. */
  | { type: 'queued' }
  /** The server has stored an envelope of ours. */
  | { type: 'stored'; serial: number }
  | { type: 'arrived'; serial: number }
  | { type: 'tick'; elapsedMs: number }
  | { type: 'serverLost' }
  | { type: 'serverFound' }
  | { type: 'close'; reason: string }
  | { type: 'peerClosed'; reason: string };

export type SessionInstruction =
  /** Send all the waiting messages, or none as a heartbeat, until the server has stored them. Asks for one `stored`. */
  | { type: 'transmit'; serial: number }
  /** Hand on the messages of the envelope that has just arrived. */
  | { type: 'deliver'; serial: number }
  /** The driver may start executors on the worker. */
  | { type: 'admitWorker' }
  /** The worker tells the driver that it is leaving, and the driver gives it no more work. */
  | { type: 'announceLeaving' };

export interface SessionOutput {
  /** A clause that holds for both ends, such as `the worker was shut down`. */
  readonly reason: string;
  /** Whether the peer has yet to be told. */
  readonly shouldTellPeer: boolean;
}

const MAX_HEARTBEAT_MS = 1000;

const endedHere = (reason: string): SessionOutput => ({ reason, shouldTellPeer: true });

/**
 * One end of a session: one unbroken stay of an application on a cluster's worker. Its messages arrive once and in order,
 * or it ends. It is never revived, which is what fences off the executors of a worker that was written off.
 */
export const sessionMachine = setup({
  types: {} as {
    context: SessionContext & { readonly reason?: string };
    events: SessionEvent;
    emitted: SessionInstruction;
    input: SessionInput;
    output: SessionOutput;
    tags: 'joined';
  },
  guards: {
    isWorker: ({ context }) => context.role === 'worker',
    isNext: ({ context, event }) => 'serial' in event && event.serial === context.received,
    skipsAhead: ({ context, event }) => 'serial' in event && event.serial > context.received,
    isInFlight: ({ context, event }) => 'serial' in event && event.serial === context.sent - 1,
    owesHeartbeat: ({ context }) => context.idleMs >= Math.min(MAX_HEARTBEAT_MS, context.timeoutMs / 4),
    isPeerOverdue: ({ context }) => context.silentMs >= context.timeoutMs,
    isServerOverdue: ({ context }) => context.silentMs >= context.maxOutageMs,
  },
  actions: {
    transmit: emit(({ context }) => ({ type: 'transmit' as const, serial: context.sent })),
    countSent: assign(({ context }) => ({ sent: context.sent + 1, idleMs: 0 })),
    deliver: emit(({ context }) => ({ type: 'deliver' as const, serial: context.received })),
    countReceived: assign(({ context }) => ({ received: context.received + 1, silentMs: 0 })),
    countTime: assign(({ context, event }) => {
      assertEvent(event, 'tick');
      return { silentMs: context.silentMs + event.elapsedMs, idleMs: context.idleMs + event.elapsedMs };
    }),
    resetSilence: assign({ silentMs: 0 }),
    recordReason: assign(({ event }) => {
      assertEvent(event, ['close', 'peerClosed']);
      return { reason: event.reason };
    }),
    admitWorker: emit({ type: 'admitWorker' }),
    announceLeaving: emit({ type: 'announceLeaving' }),
    ignore: () => {},
  },
}).createMachine({
  id: 'session',
  description: "One end of an application's stay on a worker.",
  context: ({ input }) => ({ sent: 0, received: 0, silentMs: 0, idleMs: 0, ...input }),
  output: ({ event }) => event.output as SessionOutput,
  initial: 'live',
  on: { '*': { actions: 'ignore', description: 'A repeated envelope, or an event out of turn, changes nothing.' } },
  states: {
    live: {
      description: 'The session has not ended.',
      initial: 'joining',
      on: {
        arrived: [
          { guard: 'isNext', actions: ['deliver', 'countReceived'], description: 'The next envelope is handed on.' },
          { guard: 'skipsAhead', target: 'broken', description: 'A gap in the serial numbers shows a lost envelope.' },
        ],
        close: { target: 'closed', actions: 'recordReason', description: 'This end gives the session up.' },
        peerClosed: { target: 'closedByPeer', actions: 'recordReason', description: 'The other end has given it up.' },
      },
      states: {
        joining: {
          description: 'The worker may not know of the session yet, so nothing is sent and no silence is counted.',
          always: { guard: 'isWorker', target: 'open.membership.active', description: 'A worker has agreed already.' },
          on: { accepted: { target: 'open', description: 'The worker has agreed to host the application.' } },
        },
        open: {
          description: 'Both ends know of the session.',
          type: 'parallel',
          states: {
            membership: {
              description: 'Says whether the worker takes work.',
              initial: 'confirming',
              states: {
                confirming: {
                  description: 'The driver waits for proof that envelopes get through both ways.',
                  on: { confirmed: { target: 'active', actions: 'admitWorker', description: 'The proof has come.' } },
                },
                active: {
                  description: 'The worker starts the executors that the driver asks for.',
                  tags: 'joined',
                  on: {
                    drain: { target: 'draining', actions: 'announceLeaving', description: 'The worker shuts down.' },
                  },
                },
                draining: {
                  description: 'The worker waits for the driver to let go of its executors.',
                  tags: 'joined',
                  on: { emptied: { target: '#session.drained', description: 'The last executor has gone.' } },
                },
              },
            },
            outbound: {
              description: 'Keeps one envelope in flight at most, so that retries cannot change the order.',
              initial: 'idle',
              states: {
                idle: {
                  description: 'The server has stored all that was sent.',
                  always: { guard: 'owesHeartbeat', target: 'sending', description: 'An empty envelope shows life.' },
                  on: { queued: { target: 'sending', description: 'The messages go at once.' } },
                },
                sending: {
                  description: 'An envelope is on its way to the server.',
                  entry: ['transmit', 'countSent'],
                  on: {
                    queued: { target: 'backlogged', description: 'Later messages wait for the next envelope.' },
                    stored: { guard: 'isInFlight', target: 'idle', description: 'Nothing more is waiting.' },
                  },
                },
                backlogged: {
                  description: 'Messages gather behind the envelope in flight, so batches grow with the load.',
                  on: { stored: { guard: 'isInFlight', target: 'sending', description: 'They go in one envelope.' } },
                },
              },
            },
            server: {
              description: 'Says who is to blame for silence: the peer, or the server between.',
              initial: 'reachable',
              on: { tick: { actions: 'countTime', description: 'Time is counted in ticks, which a pause stops too.' } },
              states: {
                reachable: {
                  description: 'The peer must be heard within the timeout.',
                  entry: 'resetSilence',
                  always: { guard: 'isPeerOverdue', target: '#session.timedOut', description: 'It was not heard.' },
                  on: { serverLost: { target: 'unreachable', description: 'The connection has broken.' } },
                },
                unreachable: {
                  description: 'The peer cannot be heard, and is not blamed for that.',
                  entry: 'resetSilence',
                  always: { guard: 'isServerOverdue', target: '#session.isolated', description: 'It stays away.' },
                  on: { serverFound: { target: 'reachable', description: 'The peer gets a whole timeout again.' } },
                },
              },
            },
          },
        },
      },
    },
    closed: {
      description: 'This end has closed the session.',
      type: 'final',
      output: ({ context }) => endedHere(context.reason!),
    },
    closedByPeer: {
      description: 'The other end has closed the session.',
      type: 'final',
      output: ({ context }): SessionOutput => ({ reason: context.reason!, shouldTellPeer: false }),
    },
    drained: {
      description: 'The worker has shut down in good order.',
      type: 'final',
      output: endedHere('the worker was shut down'),
    },
    broken: {
      description: 'An envelope was lost, so the order can no longer be kept.',
      type: 'final',
      output: endedHere('the NATS server lost messages'),
    },
    timedOut: {
      description: 'The peer has died or is cut off.',
      type: 'final',
      output: ({ context: { role, timeoutMs } }) =>
        endedHere(`the ${role === 'driver' ? 'worker' : 'driver'} was not heard for ${timeoutMs} ms`),
    },
    isolated: {
      description: 'The server was out of reach for too long.',
      type: 'final',
      output: ({ context }) => endedHere(`the NATS server was out of reach for ${context.maxOutageMs} ms`),
    },
  },
});
