import { basename, dirname, join } from 'node:path';
import type { Disk } from '../../ports/index.ts';
import type { ExecutorLink, ExecutorSetup } from '../../protocol/backend.ts';
import type {
  BucketSlice,
  DriverService,
  ExecutorService,
  PeerMethod,
  SliceFrames,
  ToDriver,
  ToExecutor,
  WorkerService,
} from '../../protocol/messages.ts';
import { Rpc, type RpcMessage } from '../../protocol/rpc.ts';
import { peerTimeoutOf } from '../../protocol/settings.ts';
import { readSlices } from '../../shuffle/bucket-slices.ts';
import { scratchFolderOf } from '../../storage/scratch.ts';
import type { FromWorker } from '../contract.ts';
import type { Exchange } from './exchange.ts';
import type { WorkerPorts } from './ports.ts';
import { ReportBatcher } from './report-batcher.ts';

/** The driver renews an executor's lease on the tasks sent ahead by its reports, so they wait only this part of one. */
const DELAY_OF_LEASE = 0.05;

/** What an executor asks that its worker answers, in the driver's place. */
type Diverted = WorkerService & Pick<DriverService, 'askPeer'>;

/** The worker's own requests to an executor have ids below zero, so that their replies can be told from the driver's. */
const mirrored = (message: RpcMessage): RpcMessage => ({ ...message, requestId: -1 - message.requestId });

/** One executor process on a worker. Its messages go to the driver, but for those about other executors' data. */
export class HostedExecutor {
  readonly link: ExecutorLink;
  /** Settles when the process and its files are gone. */
  readonly ended: Promise<void>;
  readonly #disk: Disk;
  readonly #folder: string;
  readonly #reports: ReportBatcher;
  readonly #rpc: Rpc<ExecutorService, Diverted>;

  constructor(setup: ExecutorSetup, exchange: Exchange, ports: WorkerPorts, tell: (message: FromWorker) => void) {
    const { executorId, settings } = setup;
    this.#disk = ports.disk;
    this.#folder = scratchFolderOf(settings, executorId);
    this.#rpc = new Rpc((message) => this.link.send([message.type === 'request' ? mirrored(message) : message]), {
      askPeer: (asked) => exchange.ask(asked.executorId, asked.method, asked.request, peerTimeoutOf(settings)),
      readMapOutput: ({ slices }) =>
        exchange.ask(slices[0]!.executorId, 'readMapOutput', slices) as Promise<SliceFrames>,
    });
    const stopServing = exchange.serve(executorId, (method, request) => this.#answer(method, request));

    let onEnded!: () => void;
    this.ended = new Promise((resolve) => (onEnded = resolve));
    const delayMs = Math.ceil(settings.holdMs * DELAY_OF_LEASE);
    const reports = new ReportBatcher(ports.clock, delayMs, settings.slots, (messages) =>
      tell({ type: 'relay', executorId, messages }),
    );
    this.#reports = reports;
    const onMessages = (all: readonly ToDriver[]): void => reports.add(all.filter((message) => !this.#divert(message)));
    const onExit = (reason: string): void => {
      stopServing();
      this.#rpc.close(new Error(`executor ${executorId} has gone`));
      reports.flush();
      tell({ type: 'exited', executorId, reason });
      // What cannot be removed now is tried again with the application's folder.
      this.#disk.remove(this.#folder).then(onEnded, onEnded);
    };
    this.link = ports.startExecutor(setup, { onMessages, onExit });
    tell({ type: 'spawned', executorId, pid: this.link.pid });
  }

  /** Passes on the driver's messages. */
  send(messages: readonly ToExecutor[]): void {
    this.#reports.onSent(messages);
    this.link.send(messages);
  }

  #divert(message: ToDriver): boolean {
    if (message.type === 'reply' && message.requestId < 0) this.#rpc.receive(mirrored(message));
    else if (message.type === 'request' && ['askPeer', 'readMapOutput'].includes(message.method))
      this.#rpc.receive(message);
    else return false;
    return true;
  }

  /** The worker reads map output itself, that of its other executors too, so that it flows while they are busy. */
  async #answer(method: string, request: unknown): Promise<unknown> {
    if (method !== 'readMapOutput') return this.#rpc.ask(method as PeerMethod, request as never);
    return readSlices(request as BucketSlice[], ({ executorId, name }) =>
      this.#disk.open(join(dirname(this.#folder), basename(executorId), basename(name))),
    );
  }
}
