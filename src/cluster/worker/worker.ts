import { mkdirSync, mkdtempSync, rmdirSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { nanoid } from 'nanoid';
import { Janitor } from '../../backends/janitor.ts';
import { messageOf } from '../../protocol/errors.ts';
import { ServerProblem } from '../connection.ts';
import { SUBJECTS } from '../contract.ts';
import type { Allowance, Announcement, JoinReply, JoinRequest } from '../contract.ts';
import { Party } from '../party.ts';
import { RUNTIME, VERSION } from '../version.ts';
import { checkCredentials, checkExposure } from './exposure.ts';
import type { ExposurePolicy } from './exposure.ts';
import { Tenant } from './tenant.ts';
import type { Premises } from './tenant.ts';

const ANNOUNCE_MS = 1000;
const RETRY_MS = 500;

export interface WorkerSettings extends ExposurePolicy {
  readonly name: string;
  readonly allowance: Allowance;
  readonly maxApplications: number;
  readonly localDir: string;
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
  /** Settles when the server has been checked since the connection last came back. */
  #checked: Promise<void> = Promise.resolve();
  #isLeaving = false;
  #end!: (error?: Error) => void;

  private constructor(settings: WorkerSettings, party: Party, workerId: string) {
    const { access, name, localDir, log } = (this.#settings = settings);
    this.#premises = { party, janitor: new Janitor(), localDir, log };
    this.ended = new Promise<Error | undefined>((resolve) => (this.#end = resolve)).then((error) => this.#leave(error));
    const { connection } = party;
    const announcement = JSON.stringify({ workerId, name, ...RUNTIME } satisfies Announcement);
    const announce = (): void => {
      if (connection.isUp && !this.#isLeaving) connection.nats.publish(SUBJECTS.announcements, announcement);
    };
    connection.serve(SUBJECTS.rollCall, announce);
    connection.serve(SUBJECTS.join(workerId), async (message) => {
      await this.#checked;
      message.respond(JSON.stringify(this.#admit(message.json())));
    });
    connection.on('problem', log);
    connection.on('down', () => log(`The NATS server at ${access.address} is out of reach. Trying again.`));
    connection.on('up', () => {
      // It may have come back with another configuration.
      this.#checked = patiently(log, async () => {
        if (!this.#isLeaving) await checkExposure(settings, connection);
      }).then(
        () => {
          log(`The NATS server at ${access.address} is back.`);
          announce();
        },
        (danger: Error) => this.stop(danger),
      );
    });
    this.#announcing = setInterval(announce, ANNOUNCE_MS);
    announce();
  }

  /** Waits for a server that is not there yet. */
  static async start(settings: WorkerSettings): Promise<Worker> {
    const { access, log } = settings;
    checkCredentials(settings);
    const fault = faultOf(settings.localDir);
    if (fault) throw new Error(`This worker ${fault}.`);
    const workerId = nanoid();
    return patiently(log, async () => {
      const party = await Party.arrive(access, workerId, 'worker');
      try {
        await checkExposure(settings, party.connection);
      } catch (error) {
        await party.leave('');
        throw error;
      }
      return new Worker(settings, party, workerId);
    });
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

/** Repeats some work for as long as it meets a problem with the server that may pass. */
async function patiently<T>(log: WorkerSettings['log'], work: () => Promise<T>): Promise<T> {
  for (let said = ''; ; await sleep(RETRY_MS)) {
    try {
      return await work();
    } catch (error) {
      if (!(error instanceof ServerProblem) || error.isLasting) throw error;
      if (said !== error.message) log(`Waiting, because ${error.message}.`);
      said = error.message;
    }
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
