import { setTimeout as sleep } from 'node:timers/promises';
import type { Subscription } from '@nats-io/transport-node';
import { nanoid } from 'nanoid';
import type { Absence } from '../../protocol/backend.ts';
import { messageOf } from '../../protocol/errors.ts';
import { STREAM, SUBJECTS } from '../contract.ts';
import type { Announcement, FromWorker, JoinReply, JoinRequest, ToWorker, Welcome } from '../contract.ts';
import type { Party } from '../party.ts';
import type { Session } from '../session.ts';
import { mismatchWith, VERSION } from '../version.ts';
import type { FromRelay, RelaySetup } from './thread-messages.ts';

const JOIN_TIMEOUT_MS = 3000;
/** A worker that refused is forgotten once it has missed this much of announcing itself. */
const REMEMBER_MS = 3000;

/** Finds the workers on a server, and keeps a session with each that will have this application. */
export class Recruiter {
  readonly sessions = new Map<string, Session<ToWorker, FromWorker | Welcome>>();
  readonly #party: Party;
  readonly #setup: RelaySetup;
  readonly #tell: (message: FromRelay) => void;
  readonly #listening: Subscription;
  /** By worker id, from the request to join until the end of the session. */
  readonly #joins = new Map<string, Promise<void>>();
  readonly #refusals = new Map<string, Absence & { timer: NodeJS.Timeout }>();

  constructor(party: Party, setup: RelaySetup, tell: (message: FromRelay) => void) {
    this.#party = party;
    this.#setup = setup;
    this.#tell = tell;
    const { connection } = party;
    this.#listening = connection.serve(SUBJECTS.announcements, (message) => this.#consider(message.json()));
    for (const event of ['down', 'up', 'problem'] as const) connection.on(event, this.#explain);
    connection.on('up', this.callRoll);
    this.#explain();
  }

  readonly callRoll = (): void => this.#party.connection.nats.publish(SUBJECTS.rollCall);

  /** Settles when every worker heard so far has answered, or has had its time. */
  async answered(): Promise<void> {
    await Promise.race([Promise.all(this.#joins.values()), sleep(JOIN_TIMEOUT_MS)]);
  }

  /** Stops listening first, or a worker that announced itself during the farewells would be joined again. */
  leave(): Promise<void> {
    this.#listening.unsubscribe();
    return this.#party.leave('the application has ended');
  }

  #consider(announcement: Announcement): void {
    const { workerId, name } = announcement;
    this.#refusals.get(workerId)?.timer.refresh();
    if (this.#joins.has(workerId)) return;
    const reason = mismatchWith(announcement);
    if (reason === undefined) return void this.#joins.set(workerId, this.#join(workerId, name));
    if (!this.#refusals.has(workerId)) this.#tell({ type: 'warning', message: `One worker is not used: ${reason}.` });
    this.#noteRefusal(workerId, { reason, isLasting: true });
  }

  async #join(workerId: string, name: string): Promise<void> {
    const { appId, appName, timeoutMs } = this.#setup;
    const sessionId = nanoid();
    const session = this.#party.open<ToWorker, FromWorker | Welcome>({ sessionId, peerId: workerId, timeoutMs });
    session.signal.addEventListener('abort', () => {
      this.#joins.delete(workerId);
      this.sessions.delete(sessionId);
    });
    const request: JoinRequest = { version: VERSION, sessionId, appId, appName, timeoutMs };
    const { nats } = this.#party.connection;
    const reply = await (async () => {
      const answer = await nats.request(SUBJECTS.join(workerId), JSON.stringify(request), { timeout: JOIN_TIMEOUT_MS });
      return answer.json<JoinReply>();
    })().catch((error: unknown): JoinReply => ({ refusal: `does not answer (${messageOf(error)})` }));
    if ('refusal' in reply) {
      this.#noteRefusal(workerId, { reason: `worker '${name}' ${reply.refusal}`, isLasting: false });
      return session.close('the driver did not join');
    }
    if (session.signal.aborted) return;
    // A worker that mail cannot reach must not count, or it would come and go for ever, and no wait would run out.
    await new Promise<void>((settle) => {
      let isWelcome = false;
      session.start({
        onMessages: (all) => {
          const messages = all.filter((message) => message.type !== 'welcome');
          if (messages.length < all.length) {
            isWelcome = true;
            this.#forgetRefusal(workerId);
            this.sessions.set(sessionId, session);
            this.#tell({ type: 'joined', sessionId, name, allowance: reply });
            settle();
          }
          if (isWelcome) this.#tell({ type: 'received', sessionId, messages });
        },
        onEnd: (why) => {
          if (isWelcome) return this.#tell({ type: 'ended', sessionId, why });
          const remedy = `If that goes on, check that the server's stream ${STREAM} has room and takes messages`;
          this.#noteRefusal(workerId, {
            reason: `worker '${name}' could not be joined: ${why}. ${remedy}`,
            isLasting: false,
          });
          settle();
        },
      });
      session.send({ type: 'hello' });
    });
  }

  #noteRefusal(workerId: string, absence: Absence): void {
    clearTimeout(this.#refusals.get(workerId)?.timer);
    this.#refusals.set(workerId, { ...absence, timer: setTimeout(() => this.#forgetRefusal(workerId), REMEMBER_MS) });
    this.#explain();
  }

  #forgetRefusal(workerId: string): void {
    clearTimeout(this.#refusals.get(workerId)?.timer);
    if (this.#refusals.delete(workerId)) this.#explain();
  }

  readonly #explain = (): void => {
    const { address } = this.#setup.access;
    const refusals = [...this.#refusals.values()];
    const refusal = refusals.find(({ isLasting }) => !isLasting) ?? refusals[0];
    const { isUp, complaint } = this.#party.connection;
    const absence = isUp
      ? (refusal ?? { reason: `run 'npx stagelet worker ${address}' on each machine`, isLasting: false })
      : {
          reason: `the NATS server at ${address} cannot be reached${complaint ? ` (${complaint})` : ''}`,
          isLasting: false,
        };
    this.#tell({ type: 'absence', absence: { reason: absence.reason, isLasting: absence.isLasting } });
  };
}
