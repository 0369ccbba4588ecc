import { join } from 'node:path';
import type { ExecutorSetup } from '../../protocol/backend.ts';
import { messageOf } from '../../protocol/errors.ts';
import type { ToExecutor } from '../../protocol/messages.ts';
import type { FromWorker, JoinRequest, Relayed, ToWorker } from '../contract.ts';
import type { Endpoint } from '../endpoint.ts';
import type { Session } from '../session.ts';
import { Exchange } from './exchange.ts';
import { HostedExecutor } from './hosted-executor.ts';
import type { WorkerPorts, WorkerSettings } from './ports.ts';

/** A large blob is kept this long for the worker's other executors, which mostly need it at the same moment. */
const KEEP_BLOB_MS = 10_000;

/** One application on a worker: executors and a folder of its own, which go when its session ends. */
export class HostedApplication {
  readonly session: Session<FromWorker, ToWorker>;
  /** Settles when its executors and files are gone. */
  readonly ended: Promise<void>;
  readonly #endpoint: Endpoint;
  readonly #ports: WorkerPorts;
  readonly #exchange: Exchange;
  readonly #folder: string;
  readonly #executors = new Map<string, HostedExecutor>();
  readonly #blobs = new Map<string, Uint8Array>();

  constructor(request: JoinRequest, endpoint: Endpoint, { localDir, log }: WorkerSettings, ports: WorkerPorts) {
    const { sessionId, appId, appName, timeoutMs } = request;
    const title = `Application ${JSON.stringify(appName)} (${appId})`;
    this.#endpoint = endpoint;
    this.#ports = ports;
    this.#folder = join(localDir, `stagelet-${ports.chance.id()}`);
    const forget = ports.removeOnExit(this.#folder);
    let onEnd!: (why: string) => void;
    this.ended = new Promise<string>((resolve) => (onEnd = resolve)).then(async (why) => {
      const executors = [...this.#executors.values()];
      for (const { link } of executors) link.kill();
      await Promise.all(executors.map(({ ended }) => ended));
      await ports.disk.remove(this.#folder).then(forget, (error: unknown) => log(messageOf(error)));
      log(`${title} has left: ${why}.`);
    });
    const onLeaving = (): void => {
      this.session.send({ type: 'leaving' });
      this.#notifyIfEmpty();
    };
    this.session = endpoint.openSession(
      { sessionId, peerId: appId, timeoutMs },
      { onMessages: (messages) => this.#handle(messages), onLeaving, onEnd },
    );
    this.#exchange = new Exchange(endpoint, appId, this.session.retries);
    log(`${title} has joined.`);
  }

  async #handle(messages: readonly ToWorker[]): Promise<void> {
    for (const message of messages) {
      if (this.session.signal.aborted) return;
      if (message.type === 'echo') this.session.send(message);
      else if (message.type === 'start') this.#start(message.setup);
      else if (message.type === 'lost') this.#exchange.giveUpOn(message.executorId);
      else if (message.type === 'probe') void this.#probe(message.executorId);
      else if (message.type === 'kill') this.#executors.get(message.executorId)?.link.kill();
      else {
        const whole = await this.#withBlobs(message.messages);
        this.#executors.get(message.executorId)?.send(whole);
      }
    }
  }

  #start({ executorId, settings }: ExecutorSetup): void {
    const setup = { executorId, settings: { ...settings, scratchDir: this.#folder } };
    const executor = new HostedExecutor(setup, this.#exchange, this.#ports, (message) => this.session.send(message));
    this.#executors.set(executorId, executor);
    void executor.ended.then(() => {
      this.#executors.delete(executorId);
      this.#notifyIfEmpty();
    });
  }

  async #probe(executorId: string): Promise<void> {
    const isFrozen = await this.#executors.get(executorId)?.link.isFrozen?.();
    this.session.send({ type: 'probed', executorId, isFrozen: isFrozen === true });
  }

  #notifyIfEmpty(): void {
    if (this.#executors.size === 0) this.session.notify({ type: 'emptied' });
  }

  async #withBlobs(messages: readonly Relayed[]): Promise<ToExecutor[]> {
    const whole: ToExecutor[] = [];
    for (const message of messages) {
      if (message.type === 'pullBlob') {
        const { blobId, size } = message;
        const bytes = this.#blobs.get(blobId) ?? (await this.#pull(blobId, size));
        // A blob that the driver has withdrawn is about to be dropped anyway.
        if (bytes) whole.push({ type: 'putBlob', blobId, bytes });
      } else whole.push(message);
    }
    return whole;
  }

  async #pull(blobId: string, size: number): Promise<Uint8Array | undefined> {
    const { terms, retries } = this.session;
    const bytes = await this.#endpoint.bulk.pull({ ownerId: terms.peerId, id: blobId, size }, 'session', retries);
    if (bytes) this.#blobs.set(blobId, bytes);
    this.#ports.clock.after(KEEP_BLOB_MS, () => this.#blobs.delete(blobId));
    return bytes;
  }
}
