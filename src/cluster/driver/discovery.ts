import { setTimeout as sleep } from 'node:timers/promises';
import type { Subscription } from '@nats-io/transport-node';
import { nanoid } from 'nanoid';
import type { Absence } from '../../protocol/backend.ts';
import { messageOf } from '../../protocol/errors.ts';
import { STREAM, SUBJECTS } from '../contract.ts';
import type { Announcement, FromWorker, JoinReply, JoinRequest, ToWorker } from '../contract.ts';
import type { Endpoint } from '../endpoint.ts';
import type { Session } from '../session.ts';
import { mismatchWith, VERSION } from '../version.ts';
import type { FromRelay, RelaySetup } from './thread-messages.ts';

const JOIN_TIMEOUT_MS = 3000;
/** A worker's refusal is forgotten once the worker has not announced itself for this long. */
const REMEMBER_MS = 3000;

/** Finds the workers on a server, and keeps a session with each that will have this application. */
export class Discovery {
  readonly sessions = new Map<string, Session<ToWorker, FromWorker>>();
  readonly #endpoint: Endpoint;
  readonly #setup: RelaySetup;
  readonly #tell: (message: FromRelay) => void;
  readonly #listening: Subscription;
  /** By worker id, from the request to join until the end of the session. */
  readonly #joins = new Map<string, Promise<void>>();
  readonly #refusals = new Map<string, Absence & { timer: NodeJS.Timeout }>();

  constructor(endpoint: Endpoint, setup: RelaySetup, tell: (message: FromRelay) => void) {
    this.#endpoint = endpoint;
    this.#setup = setup;
    this.#tell = tell;
    const { connection } = endpoint;
    this.#listening = connection.serve(SUBJECTS.announcements, (message) => this.#consider(message.json()));
    for (const event of ['down', 'up', 'problem'] as const) connection.on(event, this.#reportAbsence);
    connection.on('up', this.discover);
    this.#reportAbsence();
  }

  readonly discover = (): void => this.#endpoint.connection.nats.publish(SUBJECTS.discover);

  /** Settles when every worker heard so far has answered, or has had its time. */
  async answered(): Promise<void> {
    await Promise.race([Promise.all(this.#joins.values()), sleep(JOIN_TIMEOUT_MS)]);
  }

  /** Stops listening first, or a worker that announced itself while the sessions close would be joined again. */
  leave(): Promise<void> {
    this.#listening.unsubscribe();
    return this.#endpoint.close('the application has ended');
  }

  #consider(announcement: Announcement): void {
    const { workerId, name } = announcement;
    this.#refusals.get(workerId)?.timer.refresh();
    if (this.#joins.has(workerId)) return;
    const reason = mismatchWith(announcement);
    if (reason && !this.#refusals.has(workerId))
      this.#tell({ type: 'warning', message: `One worker is not used: ${reason}.` });
    if (reason) this.#noteRefusal(workerId, { reason, isLasting: true });
    else this.#joins.set(workerId, this.#join(workerId, name));
  }

  async #join(workerId: string, name: string): Promise<void> {
    const { appId, appName, timeoutMs } = this.#setup;
    const sessionId = nanoid();
    const session = this.#endpoint.open<ToWorker, FromWorker>({ sessionId, peerId: workerId, timeoutMs });
    session.signal.addEventListener('abort', () => {
      this.#joins.delete(workerId);
      this.sessions.delete(sessionId);
    });
    const request: JoinRequest = { version: VERSION, sessionId, appId, appName, timeoutMs };
    const { nats } = this.#endpoint.connection;
    const reply = await (async () => {
      const answer = await nats.request(SUBJECTS.join(workerId), JSON.stringify(request), { timeout: JOIN_TIMEOUT_MS });
      return answer.json<JoinReply>();
    })().catch((error: unknown): JoinReply => ({ refusal: `does not answer (${messageOf(error)})` }));
    if ('refusal' in reply) {
      this.#noteRefusal(workerId, { reason: `worker '${name}' ${reply.refusal}`, isLasting: false });
      return session.close('the driver did not join');
    }
    if (session.signal.aborted) return;
    // A worker counts only once an echo has come back. One that the stream cannot reach would otherwise join and be lost
    // for ever, and `workerWait` would never run out.
    await new Promise<void>((settle) => {
      let hasJoined = false;
      session.start({
        onMessages: (messages) => {
          if (hasJoined) return this.#tell({ type: 'received', sessionId, messages });
          const echoAt = messages.findIndex(({ type }) => type === 'echo');
          if (echoAt < 0) return;
          hasJoined = true;
          this.#forgetRefusal(workerId);
          this.sessions.set(sessionId, session);
          this.#tell({ type: 'joined', sessionId, name, allowance: reply });
          this.#tell({ type: 'received', sessionId, messages: messages.toSpliced(echoAt, 1) });
          settle();
        },
        onEnd: (why) => {
          if (hasJoined) return this.#tell({ type: 'ended', sessionId, why });
          const remedy = `If that goes on, check that the server's stream ${STREAM} has room and takes messages`;
          const reason = `worker '${name}' could not be joined: ${why}. ${remedy}`;
          this.#noteRefusal(workerId, { reason, isLasting: false });
          settle();
        },
      });
      session.send({ type: 'echo' });
    });
  }

  #noteRefusal(workerId: string, absence: Absence): void {
    clearTimeout(this.#refusals.get(workerId)?.timer);
    this.#refusals.set(workerId, { ...absence, timer: setTimeout(() => this.#forgetRefusal(workerId), REMEMBER_MS) });
    this.#reportAbsence();
  }

  #forgetRefusal(workerId: string): void {
    clearTimeout(this.#refusals.get(workerId)?.timer);
    if (this.#refusals.delete(workerId)) this.#reportAbsence();
  }

  readonly #reportAbsence = (): void => {
    const { address } = this.#setup.access;
    const refusals = [...this.#refusals.values()];
    const refusal = refusals.find(({ isLasting }) => !isLasting) ?? refusals[0];
    const { isUp, complaint } = this.#endpoint.connection;
    const reason = isUp
      ? (refusal?.reason ?? `run 'npx stagelet worker ${address}' on each machine`)
      : `the NATS server at ${address} cannot be reached${complaint ? ` (${complaint})` : ''}`;
    this.#tell({ type: 'absence', absence: { reason, isLasting: isUp && refusal?.isLasting === true } });
  };
}
