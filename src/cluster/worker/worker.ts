import { mkdirSync, mkdtempSync, rmdirSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { nanoid } from 'nanoid';
import { Janitor } from '../../backends/janitor.ts';
import { messageOf } from '../../protocol/errors.ts';
import { ServerProblem } from '../connection.ts';
import { SUBJECTS } from '../contract.ts';
import type { Allowance, Announcement, JoinReply, JoinRequest } from '../contract.ts';
import { Endpoint } from '../endpoint.ts';
import { RUNTIME, VERSION } from '../version.ts';
import { checkCredentials, checkExposure } from './exposure.ts';
import type { ExposurePolicy } from './exposure.ts';
import { HostedApplication } from './hosted-application.ts';
import type { WorkerResources } from './hosted-application.ts';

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
  readonly #resources: WorkerResources;
  /** An application stays here until its executors and files are gone. */
  readonly #applications = new Set<HostedApplication>();
  readonly #announcing: NodeJS.Timeout;
  /** Settles when the server has been checked since the connection last came back. */
  #checked: Promise<void> = Promise.resolve();
  #isLeaving = false;
  #end!: (error?: Error) => void;

  private constructor(settings: WorkerSettings, endpoint: Endpoint, workerId: string) {
    this.#settings = settings;
    const { access, name, localDir, log } = settings;
    this.#resources = { endpoint, janitor: new Janitor(), localDir, log };
    this.ended = new Promise<Error | undefined>((resolve) => (this.#end = resolve)).then((error) => this.#leave(error));
    const { connection } = endpoint;
    const announcement = JSON.stringify({ workerId, name, ...RUNTIME } satisfies Announcement);
    const announce = (): void => {
      if (connection.isUp && !this.#isLeaving) connection.nats.publish(SUBJECTS.announcements, announcement);
    };
    connection.serve(SUBJECTS.discover, announce);
    connection.serve(SUBJECTS.join(workerId), async (message) => {
      await this.#checked;
      message.respond(JSON.stringify(this.#admit(message.json())));
    });
    connection.on('problem', log);
    connection.on('down', () => log(`The NATS server at ${access.address} is out of reach. Trying again.`));
    connection.on('up', () => {
      // The server may have come back with another configuration.
      this.#checked = untilServerIsUsable(log, async () => {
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
    return untilServerIsUsable(log, async () => {
      const endpoint = await Endpoint.connect(access, workerId, 'worker');
      try {
        await checkExposure(settings, endpoint.connection);
      } catch (error) {
        await endpoint.close('');
        throw error;
      }
      return new Worker(settings, endpoint, workerId);
    });
  }

  /** Takes no new work, and ends once every driver has let go of its executors. */
  drain(): void {
    this.#isLeaving = true;
    for (const application of this.#applications) application.drain();
    void Promise.all([...this.#applications].map(({ ended }) => ended)).then(() => this.#end());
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
    for (const { session } of this.#applications)
      if (session.terms.peerId === request.appId) void session.close('the driver had written this worker off');
    if ([...this.#applications].filter(({ session }) => !session.signal.aborted).length >= maxApplications)
      return { refusal: `is at its limit of --applications ${maxApplications}` };
    const fault = faultOf(localDir);
    if (fault) return { refusal: fault };
    const application = new HostedApplication(request, this.#resources);
    this.#applications.add(application);
    void application.ended.then(() => this.#applications.delete(application));
    return allowance;
  }

  async #leave(error: Error | undefined): Promise<void> {
    const { endpoint, janitor } = this.#resources;
    clearInterval(this.#announcing);
    const applications = [...this.#applications];
    await Promise.all(applications.flatMap(({ session, ended }) => [session.close('the worker was shut down'), ended]));
    await endpoint.close('the worker was shut down');
    await janitor.close();
    if (error) throw error;
  }
}

/** Repeats some work for as long as it meets a problem with the server that may pass. */
async function untilServerIsUsable<T>(log: WorkerSettings['log'], work: () => Promise<T>): Promise<T> {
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
