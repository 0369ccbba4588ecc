import type { Cancel, Clock } from '../../ports/index.ts';
import { Connection, fromJson, toJson } from '../connection.ts';
import { type Announcement, type JoinReply, type JoinRequest, SUBJECTS } from '../contract.ts';
import { Endpoint } from '../endpoint.ts';
import { repeat, sleep } from '../timers.ts';
import { ServerProblem } from '../transport.ts';
import { RUNTIME, VERSION } from '../version.ts';
import { HostedApplication } from './hosted-application.ts';
import type { ServerAccess, WorkerPorts, WorkerSettings } from './ports.ts';

const ANNOUNCE_MS = 1000;
const RETRY_MS = 500;

/** Offers this machine to the applications on a NATS server. No user code runs in this process. */
export class Worker {
  /** Settles when it has left the server, and rejects if that was because the server had become unsafe. */
  readonly ended: Promise<void>;
  readonly #settings: WorkerSettings;
  readonly #ports: WorkerPorts;
  readonly #endpoint: Endpoint;
  /** An application stays here until its executors and files are gone. */
  readonly #applications = new Set<HostedApplication>();
  readonly #stopAnnouncing: Cancel;
  /** Settles when the server has been checked since the connection last came back. */
  #checked: Promise<void> = Promise.resolve();
  #isLeaving = false;
  #end!: (error?: Error) => void;

  private constructor(
    settings: WorkerSettings,
    ports: WorkerPorts,
    workerId: string,
    server: ServerAccess,
    endpoint: Endpoint,
  ) {
    this.#settings = settings;
    this.#ports = ports;
    this.#endpoint = endpoint;
    this.ended = new Promise<Error | undefined>((resolve) => (this.#end = resolve)).then((error) => this.#leave(error));
    const { address, name, log } = settings;
    const { connection } = endpoint;
    const { transport } = server;
    const announcement = toJson({ workerId, name, ...RUNTIME } satisfies Announcement);
    const announce = (): void => {
      if (transport.isUp && !this.#isLeaving) transport.publish(SUBJECTS.announcements, announcement);
    };
    connection.serve(SUBJECTS.discover, announce);
    connection.serve(SUBJECTS.join(workerId), async (message) => {
      await this.#checked;
      message.respond(toJson(this.#admit(fromJson(message.data))));
    });
    transport.on('problem', log);
    transport.on('down', () => log(`The NATS server at ${address} is out of reach. Trying again.`));
    transport.on('up', () => {
      // The server may have come back with another configuration.
      this.#checked = untilServerIsUsable(ports.clock, log, async () => {
        if (!this.#isLeaving) await server.checkExposure();
      }).then(
        () => {
          log(`The NATS server at ${address} is back.`);
          announce();
        },
        (danger: Error) => this.stop(danger),
      );
    });
    this.#stopAnnouncing = repeat(ports.clock, ANNOUNCE_MS, announce);
    announce();
  }

  /** Waits for a server that is not there yet. */
  static async start(settings: WorkerSettings, ports: WorkerPorts): Promise<Worker> {
    const fault = ports.diskFault();
    if (fault) throw new Error(`This worker ${fault}.`);
    const workerId = ports.chance.id();
    return untilServerIsUsable(ports.clock, settings.log, async () => {
      const server = await ports.connect(`stagelet worker ${workerId}`);
      const endpoint = await Endpoint.open(new Connection(server.transport, ports), workerId, 'worker');
      try {
        await server.checkExposure();
      } catch (error) {
        await endpoint.close('');
        throw error;
      }
      return new Worker(settings, ports, workerId, server, endpoint);
    });
  }

  /** Takes no new work, and ends once every driver has let go of its executors. */
  drain(): void {
    this.#isLeaving = true;
    for (const { session } of this.#applications) session.notify({ type: 'drain' });
    void Promise.all([...this.#applications].map(({ ended }) => ended)).then(() => this.#end());
  }

  /** Ends at once. What was running runs again elsewhere. */
  stop(error?: Error): void {
    this.#isLeaving = true;
    this.#end(error);
  }

  #admit(request: JoinRequest): JoinReply {
    const { allowance, maxApplications } = this.#settings;
    if (request.version !== VERSION) return { refusal: `runs stagelet ${VERSION}` };
    if (this.#isLeaving) return { refusal: 'is shutting down' };
    // A driver that joins again has written off its last session, and all that it held.
    for (const { session } of this.#applications)
      if (session.terms.peerId === request.appId) void session.close('the driver had written this worker off');
    if ([...this.#applications].filter(({ session }) => !session.signal.aborted).length >= maxApplications)
      return { refusal: `is at its limit of --applications ${maxApplications}` };
    const fault = this.#ports.diskFault();
    if (fault) return { refusal: fault };
    const application = new HostedApplication(request, this.#endpoint, this.#settings, this.#ports);
    this.#applications.add(application);
    void application.ended.then(() => this.#applications.delete(application));
    return allowance;
  }

  async #leave(error: Error | undefined): Promise<void> {
    this.#stopAnnouncing();
    const applications = [...this.#applications];
    await Promise.all(applications.flatMap(({ session, ended }) => [session.close('the worker was shut down'), ended]));
    await this.#endpoint.close('the worker was shut down');
    await this.#ports.close();
    if (error) throw error;
  }
}

/** Repeats some work for as long as it meets a problem with the server that may pass. */
async function untilServerIsUsable<T>(clock: Clock, log: WorkerSettings['log'], work: () => Promise<T>): Promise<T> {
  for (let said = ''; ; await sleep(clock, RETRY_MS)) {
    try {
      return await work();
    } catch (error) {
      if (!(error instanceof ServerProblem) || error.isLasting) throw error;
      if (said !== error.message) log(`Waiting, because ${error.message}.`);
      said = error.message;
    }
  }
}
