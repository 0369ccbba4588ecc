import type { AnyActorRef, InspectionEvent, SnapshotFrom } from 'xstate';
import type { sessionMachine } from '../../../machines/index.ts';
import { messageOf } from '../../protocol/errors.ts';
import type { Report } from '../failure.ts';
import type { SimulatedProcess } from '../process.ts';
import type { Fault } from '../schedule.ts';

type SessionSnapshot = SnapshotFrom<typeof sessionMachine>;

/** Less than the timeout by two heartbeats. Faults that hold up envelopes for no longer than this must end no session. */
const HARMLESS_MS = 6000;
/** What it takes to get going again: the timeout of a call to the stream, or the silence that reopens a consumer. */
const RECOVERY_MS = 3000;
const HARMLESS_OUTAGE_MS = 55_000;
/** A chunk is asked for again for twice a session's timeout, which outlasts this many requests that get no answer. */
const HARMLESS_LOST_REQUESTS = 2;
const ORDERLY_REASONS = ['the application has ended', 'the worker was shut down'];

interface WatchedSession {
  /** The processes at its two ends, the driver's first. */
  readonly ends: SimulatedProcess[];
  /** The driver came to use the worker. */
  hasJoined: boolean;
  /** One end has given it up, which explains a failure at the other. */
  hasEnded: boolean;
}

/** For how long a fault can keep the two ends of a session from hearing each other. */
function silenceOf(fault: Fault): number {
  if (fault.kind === 'cutOff') return fault.ms + RECOVERY_MS;
  if (fault.kind === 'serverRestart') return fault.losesStore || fault.ms > HARMLESS_OUTAGE_MS ? Infinity : RECOVERY_MS;
  // A request to join that is late or repeated replaces the session.
  if (fault.kind === 'badRequest') return fault.how === 'late' || fault.how === 'repeat' ? Infinity : 0;
  if (fault.kind !== 'badEnvelope' || fault.how === 'repeat') return 0;
  return fault.how === 'lose' ? Infinity : RECOVERY_MS;
}

/** Watches the session actors of the driver and the workers. A session ends only for a cause. */
export class SessionChecks {
  readonly #live = new Map<AnyActorRef, SimulatedProcess>();
  /** By actor id, which is the same at both ends. */
  readonly #sessions = new Map<string, WatchedSession>();
  readonly #report: Report;
  readonly #note: (text: string) => void;
  #silenceMs = 0;
  #lostRequests = 0;

  constructor(report: Report, note: (text: string) => void) {
    this.#report = report;
    this.#note = note;
  }

  /** The actors that have not ended, in processes that have not died. */
  get liveCount(): number {
    return this.describe().length;
  }

  describe(): string[] {
    return [...this.#live]
      .filter(([, process]) => !process.frozen)
      .map(
        ([actor, { name }]) =>
          `${actor.id} on ${name} is ${JSON.stringify((actor.getSnapshot() as SessionSnapshot).value)}.`,
      );
  }

  allowFor(fault: Fault): void {
    this.#silenceMs += silenceOf(fault);
    if (fault.kind === 'badRequest') this.#lostRequests++;
  }

  inspect(process: SimulatedProcess, inspected: InspectionEvent): void {
    const actor = inspected.actorRef as AnyActorRef;
    if (inspected.type === '@xstate.event' && inspected.event.type === 'confirmed')
      this.#sessions.get(actor.id)!.hasJoined = true;
    if (inspected.type !== '@xstate.actor') return;
    const session = this.#sessions.get(actor.id) ?? { ends: [], hasJoined: false, hasEnded: false };
    this.#sessions.set(actor.id, session);
    session.ends.push(process);
    this.#live.set(actor, process);
    actor.subscribe({
      error: (thrown) => this.#report(`${actor.id} threw: ${messageOf(thrown)}`),
      complete: () => {
        this.#live.delete(actor);
        if (process.frozen) return;
        const snapshot = actor.getSnapshot() as SessionSnapshot;
        const { reason } = snapshot.output!;
        const [, worker] = session.ends;
        if (session.hasJoined && reason !== 'the application has ended')
          this.#note(`The session of worker ${worker!.name} ends on ${process.name}: ${reason}.`);
        const isLoss = (['timedOut', 'isolated', 'broken'] as const).some((state) => snapshot.matches(state));
        const hasCause = this.#silenceMs > HARMLESS_MS || session.ends.some(({ frozen }) => frozen);
        // An error in the handling of a message closes its session, and the recovery from that would hide it.
        const isFailure = snapshot.matches('closed') && !ORDERLY_REASONS.includes(reason) && !session.hasEnded;
        const isSuspect = isLoss || (isFailure && this.#lostRequests <= HARMLESS_LOST_REQUESTS);
        if (isSuspect && session.hasJoined && !hasCause) this.#report(`A session ended for no good reason: ${reason}.`);
        session.hasEnded = true;
      },
    });
  }
}
