import type { ExecutorLink, ExecutorListener } from '../../protocol/backend.ts';
import type { ToDriver, ToExecutor } from '../../protocol/messages.ts';
import type { ExecutorProcess } from '../backend.ts';
import type { Report } from '../failure.ts';

type Message = ToDriver | ToExecutor;
type Start = (listener: ExecutorListener) => ExecutorLink;

/** The way between the driver and one executor, with what has been sent and has not arrived. */
interface Route {
  readonly toDriver: string[];
  readonly toExecutor: string[];
  /** The executor's requests that its worker answers. */
  readonly diverted: Set<number>;
  /** The driver has been told that the executor has gone. */
  isClosed: boolean;
}

function nameOf(message: Message): string {
  const { attemptId, requestId, blobId } = message as { attemptId?: string; requestId?: number; blobId?: string };
  return `${message.type} ${attemptId ?? requestId ?? blobId ?? ''}`.trimEnd();
}

/** Watches both ends of the way to each executor of a cluster. Messages arrive once and in order, until the driver writes it off. */
export class DeliveryChecks {
  readonly #routes = new Map<string, Route>();
  readonly #hosts: ReadonlyMap<string, ExecutorProcess>;
  readonly #report: Report;

  constructor(hosts: ReadonlyMap<string, ExecutorProcess>, report: Report) {
    this.#hosts = hosts;
    this.#report = report;
  }

  get isSettled(): boolean {
    return this.describe().length === 0;
  }

  /** Where the driver's picture of the executors lags behind them. */
  describe(): string[] {
    return [...this.#routes].flatMap(([executorId, { toDriver, toExecutor, isClosed }]) => {
      const isRunning = this.#hosts.get(executorId)?.process.frozen === false;
      if (isClosed) return isRunning ? [`Executor ${executorId} runs on, though the driver has written it off.`] : [];
      if (!isRunning) return [`The driver counts on executor ${executorId}, which is not running.`];
      return [...toDriver, ...toExecutor].map((name) => `'${name}' is on its way from or to executor ${executorId}.`);
    });
  }

  watchAtDriver(executorId: string, listener: ExecutorListener, start: Start): ExecutorLink {
    const route: Route = { toDriver: [], toExecutor: [], diverted: new Set(), isClosed: false };
    const checkOpen = (): void => {
      if (route.isClosed) this.#report(`The driver hears of executor ${executorId} after it was told of its exit.`);
    };
    const link = start({
      ...listener,
      onMessages: (messages) => {
        checkOpen();
        for (const message of messages) this.#expect(route.toDriver, message, `from executor ${executorId}`);
        listener.onMessages(messages);
      },
      onExit: (...exit) => {
        checkOpen();
        route.isClosed = true;
        listener.onExit(...exit);
      },
    });
    this.#routes.set(executorId, route);
    return withSend(link, (message) => isOrdered(message, route) && route.toExecutor.push(nameOf(message)));
  }

  watchAtWorker(executorId: string, listener: ExecutorListener, start: Start): ExecutorLink {
    const route = this.#routes.get(executorId)!;
    const onMessages = (messages: readonly ToDriver[]): void => {
      for (const message of messages) {
        const isForPeer = message.type === 'request' && ['askPeer', 'readMapOutput'].includes(message.method);
        if (isForPeer) route.diverted.add(message.requestId);
        else if (message.type !== 'reply' || message.requestId >= 0) route.toDriver.push(nameOf(message));
      }
      listener.onMessages(messages);
    };
    return withSend(start({ ...listener, onMessages }), (message) => {
      if (isOrdered(message, route)) this.#expect(route.toExecutor, message, `to executor ${executorId}`);
    });
  }

  #expect(sent: string[], message: Message, where: string): void {
    const due = sent.shift();
    if (nameOf(message) === due) return;
    this.#report(`A message ${where} is repeated or out of order.\nIt is '${nameOf(message)}', but '${due}' was due.`);
  }
}

/** Leaves out what the worker itself says to the executor, and blobs, which it skips once the driver has dropped them. */
function isOrdered(message: ToExecutor, { diverted }: Route): boolean {
  if (message.type === 'request') return message.requestId >= 0;
  return message.type === 'reply' ? !diverted.has(message.requestId) : message.type !== 'putBlob';
}

function withSend(link: ExecutorLink, onSend: (message: ToExecutor) => unknown): ExecutorLink {
  const send: ExecutorLink['send'] = (messages) => {
    messages.forEach(onSend);
    link.send(messages);
  };
  return Object.create(link, { send: { value: send } }) as ExecutorLink;
}
