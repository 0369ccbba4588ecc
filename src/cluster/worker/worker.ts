import { mkdirSync, mkdtempSync, rmdirSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { nanoid } from 'nanoid';
import { Janitor } from '../../backends/janitor.ts';
import { messageOf } from '../../protocol/errors.ts';
import { hasCredentials, isLoopback } from '../access.ts';
import type { Access } from '../access.ts';
import { ServerProblem } from '../connection.ts';
import { SUBJECTS } from '../contract.ts';
import type { Allowance, Announcement, JoinReply, JoinRequest } from '../contract.ts';
import { Party } from '../party.ts';
import { VERSION } from '../version.ts';
import { Tenant } from './tenant.ts';
import type { Premises } from './tenant.ts';

const ANNOUNCE_MS = 1000;
const RETRY_MS = 500;

export interface WorkerSettings {
  readonly access: Access;
  readonly name: string;
  readonly allowance: Allowance;
  readonly maxApplications: number;
  readonly localDir: string;
  readonly allowUnauthenticated: boolean;
  log(message: string): void;
}

/** Offers this machine to the applications on a NATS server. No user code runs in this process. */
export class Worker {
  /** Settles when it has left the server, and rejects if that was because the server had become unsafe. */
  readonly ended: Promise<void>;
  readonly #settings: WorkerSettings;
  readonly #premises: Premises;
  /** Each until its executors and files are gone. */
  readonly #tenants = new Set<Tenant>();
  readonly #announcing: NodeJS.Timeout;
  #isLeaving = false;
  #end!: (error?: Error) => void;

  private constructor(settings: WorkerSettings, party: Party, workerId: string) {
    const { access, name, localDir, log } = (this.#settings = settings);
    this.#premises = { party, janitor: new Janitor(), localDir, log };
    this.ended = new Promise<Error | undefined>((resolve) => (this.#end = resolve)).then((error) => this.#leave(error));
    const { connection } = party;
    const announcement = JSON.stringify({ workerId, name, version: VERSION } satisfies Announcement);
    const announce = (): void => {
      if (connection.isUp && !this.#isLeaving) connection.nats.publish(SUBJECTS.announcements, announcement);
    };
    connection.serve(SUBJECTS.rollCall, announce);
    connection.serve(SUBJECTS.join(workerId), (message) => {
      message.respond(JSON.stringify(this.#admit(message.json())));
    });
    connection.on('problem', log);
    connection.on('down', () => log(`The NATS server at ${access.address} is out of reach. Trying again.`));
    connection.on('up', () => {
      const danger = dangerOf(settings, party);
      if (danger) return this.stop(danger);
      log(`The NATS server at ${access.address} is back.`);
      announce();
    });
    warnIfOpen(settings, party);
    this.#announcing = setInterval(announce, ANNOUNCE_MS);
    announce();
  }

  /** Waits for a server that is not there yet. */
  static async start(settings: WorkerSettings): Promise<Worker> {
    const { access, log } = settings;
    if (!hasCredentials(access) && needsLogin(settings)) throw unsafe(access, 'no credentials were given');
    const fault = faultOf(settings.localDir);
    if (fault) throw new Error(`This worker ${fault}.`);
    const workerId = nanoid();
    for (let said = ''; ; await sleep(RETRY_MS)) {
      try {
        const party = await Party.arrive(access, workerId, 'worker');
        const danger = dangerOf(settings, party);
        if (!danger) return new Worker(settings, party, workerId);
        await party.leave('');
        throw danger;
      } catch (error) {
        if (!(error instanceof ServerProblem) || error.isLasting) throw error;
        if (said !== error.message) log(`Waiting, because ${(said = error.message)}.`);
      }
    }
  }

  /** Takes no new work, and ends once every driver has let go of its executors. */
  drain(): void {
    this.#isLeaving = true;
    for (const tenant of this.#tenants) tenant.drain();
    void Promise.all([...this.#tenants].map(({ ended }) => ended)).then(() => this.#end());
  }

  /** Ends at once. What was running runs again elsewhere. */
  stop(error?: Error): void {
    this.#isLeaving = true;
    this.#end(error);
  }

  #admit(request: JoinRequest): JoinReply {
    const { allowance, maxApplications, localDir } = this.#settings;
    if (request.version !== VERSION) return { refusal: `runs stagelet ${VERSION}` };
    if (this.#isLeaving) return { refusal: 'is shutting down' };
    // A driver that joins again has written off its last session, and all that it held.
    for (const { session } of this.#tenants)
      if (session.terms.peerId === request.appId) void session.close('the driver had written this worker off');
    if ([...this.#tenants].filter(({ session }) => !session.signal.aborted).length >= maxApplications)
      return { refusal: `is at its limit of --applications ${maxApplications}` };
    const fault = faultOf(localDir);
    if (fault) return { refusal: fault };
    const tenant = new Tenant(request, this.#premises);
    this.#tenants.add(tenant);
    void tenant.ended.then(() => this.#tenants.delete(tenant));
    return allowance;
  }

  async #leave(error: Error | undefined): Promise<void> {
    const { party, janitor } = this.#premises;
    clearInterval(this.#announcing);
    const tenants = [...this.#tenants];
    await Promise.all(tenants.flatMap(({ session, ended }) => [session.close('the worker was shut down'), ended]));
    await party.leave('the worker was shut down');
    await janitor.close();
    if (error) throw error;
  }
}

/** A worker that cannot write would fail every job that it took part in. */
function faultOf(localDir: string): string | undefined {
  try {
    mkdirSync(localDir, { recursive: true });
    rmdirSync(mkdtempSync(join(localDir, 'stagelet-')));
    return undefined;
  } catch (error) {
    return `cannot write in ${localDir} (${messageOf(error)}). Mend that, or choose another folder with --local-dir`;
  }
}

/** Reaching a server by loopback does not mean that others cannot reach it, as `nats-server` listens everywhere by default. */
function warnIfOpen({ allowUnauthenticated, log }: WorkerSettings, party: Party): void {
  const { host = '' } = party.connection.nats.info ?? {};
  if (allowUnauthenticated || asksWhoYouAre(party) || isLoopback({ hostname: host })) return;
  log(
    `Warning: the NATS server listens on ${host} and has no login. Whoever can reach it can run code on this ` +
      'machine. Start it with -a 127.0.0.1, or set up a login.',
  );
}

const asksWhoYouAre = ({ connection: { nats } }: Party): boolean =>
  Boolean(nats.info?.auth_required || nats.info?.tls_verify);

const needsLogin = ({ access, allowUnauthenticated }: WorkerSettings): boolean =>
  !allowUnauthenticated && !isLoopback(access);

/** Credentials protect nothing if the server does not ask for them. */
function dangerOf(settings: WorkerSettings, party: Party): Error | undefined {
  if (asksWhoYouAre(party) || !needsLogin(settings)) return undefined;
  return unsafe(settings.access, 'it lets clients in without credentials');
}

function unsafe({ address }: Access, why: string): Error {
  return new Error(
    `Refusing the NATS server at ${address}, because it is beyond loopback and ${why}. Whoever can publish there ` +
      'could run code on this machine. Set up a login, or pass --allow-unauthenticated on a network that you trust.',
  );
}
