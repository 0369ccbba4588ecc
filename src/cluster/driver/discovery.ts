import type { Cancel } from '../../ports/index.ts';
import type { Absence } from '../../protocol/backend.ts';
import { messageOf } from '../../protocol/errors.ts';
import { fromJson, toJson } from '../connection.ts';
import { STREAM, SUBJECTS } from '../contract.ts';
import type { Allowance, Announcement, FromWorker, JoinReply, JoinRequest, ToWorker } from '../contract.ts';
import type { Endpoint } from '../endpoint.ts';
import type { Session } from '../session.ts';
import { sleep } from '../timers.ts';
import { mismatchWith, VERSION } from '../version.ts';
import type { FromRelay, RelaySetup } from './relay-messages.ts';

const JOIN_TIMEOUT_MS = 3000;
/** A worker's refusal is forgotten once the worker has not announced itself for this long. */
const REMEMBER_MS = 3000;

type DriverSession = Session<ToWorker, FromWorker>;

/** Finds the workers on a server, and keeps a session with each that will have this application. */
export class Discovery {
  /** The sessions of the workers that have joined. */
  readonly sessions = new Map<string, DriverSession>();
  readonly #endpoint: Endpoint;
  readonly #setup: RelaySetup;
  readonly #tell: (message: FromRelay) => void;
  readonly #stopListening: Cancel;
  /** By worker id, from the request to join until the end of the session. */
  readonly #joins = new Map<string, Promise<void>>();
  readonly #refusals = new Map<string, Absence & { cancelTimer: Cancel }>();

  constructor(endpoint: Endpoint, setup: RelaySetup, tell: (message: FromRelay) => void) {
    this.#endpoint = endpoint;
    this.#setup = setup;
    this.#tell = tell;
    const { connection } = endpoint;
    this.#stopListening = connection.serve(SUBJECTS.announcements, (message) => this.#consider(fromJson(message.data)));
    for (const event of ['down', 'up', 'problem'] as const) connection.transport.on(event, this.#reportAbsence);
    connection.transport.on('up', this.discover);
    this.#reportAbsence();
  }

  readonly discover = (): void => this.#endpoint.connection.transport.publish(SUBJECTS.discover);

  /** Settles when every worker heard so far has answered, or has had its time. */
  async answered(): Promise<void> {
    await Promise.race([
      Promise.all(this.#joins.values()),
      sleep(this.#endpoint.connection.ports.clock, JOIN_TIMEOUT_MS),
    ]);
  }

  /** Stops listening first, or a worker that announced itself while the sessions close would be joined again. */
  leave(): Promise<void> {
    this.#stopListening();
    return this.#endpoint.close('the application has ended');
  }

  #consider(announcement: Announcement): void {
    const { workerId, name } = announcement;
    const refusal = this.#refusals.get(workerId);
    if (refusal) this.#remember(workerId, refusal);
    if (this.#joins.has(workerId)) return;
    const reason = mismatchWith(announcement);
    if (reason && !refusal) this.#tell({ type: 'warning', message: `One worker is not used: ${reason}.` });
    if (reason) this.#noteRefusal(workerId, { reason, isLasting: true });
    else this.#joins.set(workerId, new Promise((settle) => void this.#join(workerId, name, settle)));
  }

  /** Calls `settle` when the worker has joined, or will not. */
  async #join(workerId: string, name: string, settle: () => void): Promise<void> {
    const { appId, appName, timeoutMs } = this.#setup;
    const sessionId = this.#endpoint.connection.ports.chance.id();
    let reply: JoinReply | undefined = undefined;
    const session: DriverSession = this.#endpoint.openSession(
      { sessionId, peerId: workerId, timeoutMs },
      {
        onMessages: (messages) => this.#receive(session, messages),
        onJoined: () => {
          this.#forgetRefusal(workerId);
          this.sessions.set(sessionId, session);
          this.#tell({ type: 'joined', sessionId, name, allowance: reply as Allowance });
          settle();
        },
        onLeaving: () => this.#tell({ type: 'leaving', sessionId }),
        onEnd: (why) => {
          this.#joins.delete(workerId);
          settle();
          if (this.sessions.delete(sessionId)) return this.#tell({ type: 'ended', sessionId, why });
          const remedy = `If that goes on, check that the server's stream ${STREAM} has room and takes messages`;
          const problem = reply && 'refusal' in reply ? reply.refusal : `could not be joined: ${why}. ${remedy}`;
          this.#noteRefusal(workerId, { reason: `worker '${name}' ${problem}`, isLasting: false });
        },
      },
    );
    reply = await this.#ask(workerId, { version: VERSION, sessionId, appId, appName, timeoutMs });
    if ('refusal' in reply) return session.close('the driver did not join');
    session.notify({ type: 'accepted' });
    // A worker counts only once this has come back. One that the stream cannot reach would otherwise join and be lost
    // for ever, and `workerWait` would never run out.
    session.send({ type: 'echo' });
  }

  async #ask(workerId: string, request: JoinRequest): Promise<JoinReply> {
    const { transport } = this.#endpoint.connection;
    try {
      return fromJson(await transport.request(SUBJECTS.join(workerId), toJson(request), JOIN_TIMEOUT_MS));
    } catch (error) {
      return { refusal: `does not answer (${messageOf(error)})` };
    }
  }

  #receive(session: DriverSession, messages: FromWorker[]): void {
    for (const message of messages) {
      if (message.type === 'leaving') session.notify({ type: 'drain' });
      else if (session.hasJoined) this.#tell({ type: 'received', sessionId: session.terms.sessionId, message });
      else if (message.type === 'echo') session.notify({ type: 'confirmed' });
    }
  }

  #noteRefusal(workerId: string, absence: Absence): void {
    this.#remember(workerId, absence);
    this.#reportAbsence();
  }

  #remember(workerId: string, absence: Absence): void {
    this.#refusals.get(workerId)?.cancelTimer();
    const cancelTimer = this.#endpoint.connection.ports.clock.after(REMEMBER_MS, () => this.#forgetRefusal(workerId));
    this.#refusals.set(workerId, { ...absence, cancelTimer });
  }

  #forgetRefusal(workerId: string): void {
    this.#refusals.get(workerId)?.cancelTimer();
    if (this.#refusals.delete(workerId)) this.#reportAbsence();
  }

  readonly #reportAbsence = (): void => {
    const { address } = this.#setup;
    const refusals = [...this.#refusals.values()];
    const refusal = refusals.find(({ isLasting }) => !isLasting) ?? refusals[0];
    const { isUp, complaint } = this.#endpoint.connection.transport;
    const reason = isUp
      ? (refusal?.reason ?? `run 'npx stagelet worker ${address}' on each machine`)
      : `the NATS server at ${address} cannot be reached${complaint ? ` (${complaint})` : ''}`;
    this.#tell({ type: 'absence', absence: { reason, isLasting: isUp && refusal?.isLasting === true } });
  };
}
