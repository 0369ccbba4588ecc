import type { Cancel, Clock } from '../../ports/index.ts';
import type {
  Absence,
  Backend,
  Cluster,
  ClusterListener,
  ExecutorLink,
  ExecutorListener,
  ExecutorSetup,
} from '../../protocol/backend.ts';
import { Outbox } from '../../protocol/outbox.ts';
import type { Allowance, Report, ToWorker } from '../contract.ts';
import { SharedBlobs } from './shared-blobs.ts';
import type { FromRelay, ToRelay } from './relay-messages.ts';

/** A worker that has not confirmed a kill by then may be cut off. Nothing that the executor does is heard any more. */
const KILL_WAIT_MS = 2000;
/** After this many executors in a row fail to start on a worker, the user is warned, since jobs go on with the others. */
const SUSPICIOUS_START_FAILURES = 2;

interface RemoteExecutor {
  readonly listener: ExecutorListener;
  /** What waits for each probe that is on its way, oldest first. */
  readonly probes: ((isFrozen: boolean) => void)[];
  pid: number;
}

/** A worker, for the length of one session. */
interface Member {
  readonly sessionId: string;
  readonly name: string;
  /** A worker that drains allows no more executors. */
  allowance: Allowance;
  readonly executors: Map<string, RemoteExecutor>;
  /** What waits for each echo that is on its way, oldest first. It is told false if the session ends first. */
  readonly echoes: ((hasCome: boolean) => void)[];
  /** Executors in a row that ended before they were ready. */
  startFailures: number;
}

/** Runs executors on a cluster's workers. Its relay holds the connection, and a subclass says where that runs. */
export abstract class ClusterBackend implements Backend, Cluster {
  readonly cluster = this;
  absence: Absence;
  readonly surveyed: Promise<void>;
  readonly #clock: Clock;
  readonly #memoryBytes: number;
  readonly #tell = new Outbox<ToRelay>((messages) => this.post(messages)).send;
  readonly #blobs: SharedBlobs;
  readonly #members = new Map<string, Member>();
  #listener: ClusterListener | undefined;
  #endSurvey!: () => void;

  /** An executor gets `memoryBytes` at most. A blob of `sharedBytes` or more goes once to each worker. */
  constructor(clock: Clock, address: string, memoryBytes: number, sharedBytes: number) {
    this.#clock = clock;
    this.#memoryBytes = memoryBytes;
    this.#blobs = new SharedBlobs(this.#tell, sharedBytes);
    this.absence = { reason: `the NATS server at ${address} has not answered yet`, isLasting: false };
    this.surveyed = new Promise((resolve) => (this.#endSurvey = resolve));
  }

  abstract startLocal(setup: ExecutorSetup, listener: ExecutorListener): ExecutorLink;
  abstract removeOnExit(path: string, restoreTo?: string): Cancel;
  /** Sends messages to the relay. */
  protected abstract post(messages: ToRelay[]): void;
  /** Called once the relay has been told to leave. */
  protected abstract relayEnded(): Promise<void>;

  get places(): number {
    return this.#staying().reduce((sum, { allowance }) => sum + allowance.executors, 0);
  }

  get spareWorkerIds(): string[] {
    const spare = this.#staying().filter(({ executors, startFailures }) => executors.size + startFailures === 0);
    return spare.map(({ sessionId }) => sessionId);
  }

  chooseLast(workerId: string): void {
    const member = this.#members.get(workerId);
    // Among equals, `start` takes the first in the map.
    if (member && this.#members.delete(workerId)) this.#members.set(workerId, member);
  }

  callRoll(callback: () => void): void {
    let missing = this.#members.size;
    if (missing === 0) callback();
    for (const member of this.#members.values()) this.#askForEcho(member, () => --missing === 0 && callback());
  }

  watch(listener: ClusterListener): void {
    this.#listener = listener;
  }

  start({ executorId, settings }: ExecutorSetup, listener: ExecutorListener): ExecutorLink {
    const [member] = this.#staying()
      .filter(({ executors, allowance }) => executors.size < allowance.executors)
      .sort((a, b) => a.startFailures - b.startFailures || a.executors.size - b.executors.size);
    if (!member) throw new Error('no worker has room for it');
    const executor: RemoteExecutor = { listener, probes: [], pid: -1 };
    member.executors.set(executorId, executor);
    const memoryBytes = Math.min(this.#memoryBytes, member.allowance.memoryBytes);
    this.#send(member, { type: 'start', setup: { executorId, settings: { ...settings, memoryBytes } } });
    return {
      get pid() {
        return executor.pid;
      },
      host: member.name,
      worker: { workerId: member.sessionId, name: member.name, memoryBytes },
      send: (all) => {
        if (!member.executors.has(executorId)) return;
        const messages = all.map((message) => this.#blobs.divert(executorId, message));
        this.#send(member, { type: 'relay', executorId, messages });
      },
      whenCaughtUp: (callback) => this.#askForEcho(member, (hasCome) => hasCome && callback()),
      isFrozen: () => {
        this.#send(member, { type: 'probe', executorId });
        return new Promise((resolve) => executor.probes.push(resolve));
      },
      kill: () => {
        this.#send(member, { type: 'kill', executorId });
        this.#clock.after(KILL_WAIT_MS, () => this.#onExecutorExit(member, executorId, 'was stopped', false));
      },
    };
  }

  async close(): Promise<void> {
    this.#listener = undefined;
    this.#tell({ type: 'leave' });
    await this.relayEnded();
    this.#endSurvey();
  }

  protected get hasMembers(): boolean {
    return this.#members.size > 0;
  }

  /** The relay has died. */
  protected fail(why: string): void {
    this.receive({ type: 'absence', absence: { reason: why, isLasting: true } });
    for (const { sessionId } of this.#members.values()) this.receive({ type: 'ended', sessionId, why });
    this.#endSurvey();
  }

  #staying(): Member[] {
    return [...this.#members.values()].filter(({ allowance }) => allowance.executors > 0);
  }

  #send({ sessionId }: Member, message: ToWorker): void {
    this.#tell({ type: 'send', sessionId, message });
  }

  #askForEcho(member: Member, callback: Member['echoes'][number]): void {
    member.echoes.push(callback);
    this.#send(member, { type: 'echo' });
  }

  protected receive(message: FromRelay): void {
    switch (message.type) {
      case 'received':
        return this.#onWorkerMessage(this.#members.get(message.sessionId)!, message.message);
      case 'warning':
        return this.#listener?.onWarning(message.message);
      case 'surveyed':
        return this.#endSurvey();
      case 'absence':
        this.absence = message.absence;
        break;
      case 'joined': {
        const { sessionId, name, allowance } = message;
        const unused = { executors: new Map(), echoes: [], startFailures: 0 };
        this.#members.set(sessionId, { sessionId, name, allowance, ...unused });
        break;
      }
      case 'leaving': {
        const member = this.#members.get(message.sessionId)!;
        member.allowance = { ...member.allowance, executors: 0 };
        for (const { listener } of member.executors.values()) listener.onLeaving?.();
        break;
      }
      case 'ended': {
        const member = this.#members.get(message.sessionId)!;
        this.#members.delete(message.sessionId);
        const reason = `was lost with worker '${member.name}': ${message.why}`;
        for (const executorId of member.executors.keys()) this.#onExecutorExit(member, executorId, reason, true);
        for (const callback of member.echoes.splice(0)) callback(false);
      }
    }
    this.#listener?.onChange();
  }

  #onWorkerMessage(member: Member, message: Report): void {
    if (message.type === 'echo') return member.echoes.shift()!(true);
    const executor = member.executors.get(message.executorId);
    if (!executor) return;
    if (message.type === 'spawned') executor.pid = message.pid;
    else if (message.type === 'probed') executor.probes.shift()!(message.isFrozen);
    else if (message.type === 'exited') {
      member.startFailures = executor.listener.hasStarted?.() ? 0 : member.startFailures + 1;
      if (member.startFailures === SUSPICIOUS_START_FAILURES)
        this.#listener?.onWarning(`Executors do not start on worker '${member.name}'. The last ${message.reason}.`);
      this.#onExecutorExit(member, message.executorId, `on worker '${member.name}' ${message.reason}`, false);
    } else executor.listener.onMessages(message.messages);
  }

  #onExecutorExit(member: Member, executorId: string, reason: string, isBlameless: boolean): void {
    const executor = member.executors.get(executorId);
    if (!executor) return;
    member.executors.delete(executorId);
    this.#blobs.dropExecutor(executorId);
    for (const other of this.#members.values()) this.#send(other, { type: 'lost', executorId });
    executor.listener.onExit(reason, isBlameless);
  }
}
