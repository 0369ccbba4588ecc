import { type ClusterPorts, Connection } from '../connection.ts';
import { Endpoint } from '../endpoint.ts';
import { sleep } from '../timers.ts';
import { ServerProblem, type Transport } from '../transport.ts';
import { Discovery } from './discovery.ts';
import type { FromRelay, RelaySetup, ToRelay } from './relay-messages.ts';

const RETRY_MS = 500;
const RETRY_LASTING_MS = 5000;
/** The time that workers get to announce themselves at the start, beyond the round trips. */
const DISCOVERY_MS = 50;

export interface RelayPorts extends ClusterPorts {
  /** Rejects with a `ServerProblem`. */
  connect(name: string): Promise<Transport>;
  /** Sends a message to the backend. */
  tell(message: FromRelay): void;
  /** Ends the relay's thread. */
  exit(): void;
}

/** The half of the driver that holds its connection and its sessions. It has a thread of its own. */
export class Relay {
  readonly #setup: RelaySetup;
  readonly #ports: RelayPorts;
  #connected: { endpoint: Endpoint; discovery: Discovery } | undefined;

  constructor(setup: RelaySetup, ports: RelayPorts) {
    this.#setup = setup;
    this.#ports = ports;
  }

  async start(): Promise<void> {
    const { clock, tell } = this.#ports;
    const endpoint = await this.#connect();
    const { transport } = endpoint.connection;
    transport.on('problem', (message) => tell({ type: 'warning', message }));
    const discovery = new Discovery(endpoint, this.#setup, tell);
    this.#connected = { endpoint, discovery };
    discovery.discover();
    const askedAt = clock.now();
    await transport.flush().catch(() => {});
    await sleep(clock, DISCOVERY_MS + 2 * (clock.now() - askedAt));
    await discovery.answered();
    tell({ type: 'surveyed' });
  }

  receive(message: ToRelay): void {
    const { endpoint, discovery } = this.#connected ?? {};
    if (message.type === 'send') discovery!.sessions.get(message.sessionId)?.send(message.message);
    else if (message.type === 'share') endpoint!.bulk.share(message.blobId, message.bytes);
    else if (message.type === 'withdraw') endpoint!.bulk.withdraw(message.blobId);
    else void Promise.resolve(discovery?.leave()).finally(this.#ports.exit);
  }

  async #connect(): Promise<Endpoint> {
    const { clock, connect, tell } = this.#ports;
    const { appId } = this.#setup;
    for (;;) {
      try {
        const transport = await connect(`stagelet driver ${appId}`);
        return await Endpoint.open(new Connection(transport, this.#ports), appId, 'driver');
      } catch (error) {
        if (!(error instanceof ServerProblem)) throw error;
        tell({ type: 'absence', absence: { reason: error.message, isLasting: error.isLasting } });
        tell({ type: 'surveyed' });
        await sleep(clock, error.isLasting ? RETRY_LASTING_MS : RETRY_MS);
      }
    }
  }
}
