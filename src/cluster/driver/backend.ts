import { dirname, join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { executorEntry } from '../../backends/executor-entry.ts';
import { startInline } from '../../backends/inline.ts';
import { Janitor } from '../../backends/janitor.ts';
import { OutputRelay } from '../../backends/output.ts';
import type { Cancel } from '../../ports/index.ts';
import type {
  Absence,
  Backend,
  Cluster,
  ClusterListener,
  ExecutorLink,
  ExecutorListener,
  ExecutorSetup,
} from '../../protocol/backend.ts';
import { messageOf } from '../../protocol/errors.ts';
import { Outbox } from '../../protocol/outbox.ts';
import type { Settings } from '../../protocol/settings.ts';
import type { Access } from '../access.ts';
import type { Allowance, FromWorker, ToWorker } from '../contract.ts';
import { SharedBlobs } from './shared-blobs.ts';
import type { FromRelay, RelaySetup, ToRelay } from './thread-messages.ts';

/** A worker that has not confirmed a kill by then may be cut off. Nothing that the executor does is heard any more. */
const KILL_WAIT_MS = 2000;
/** After this many executors in a row fail to start on a worker, the user is warned, since jobs go on with the others. */
const SUSPICIOUS_START_FAILURES = 2;
const LEAVE_WAIT_MS = 2000;
const EXIT_WAIT_MS = 500;

/** Closes the sessions of a program that exits without `stop()`, so that workers need not wait for the timeout. */
const exitHooks = new Set<() => void>();
const runExitHooks = (): void => exitHooks.forEach((hook) => hook());

interface RemoteExecutor {
  readonly listener: ExecutorListener;
  /** What waits for each probe that is on its way, oldest first. */
  readonly probes: ((isFrozen: boolean) => void)[];
  pid: number;
  hasSpoken: boolean;
}

/** A worker, for the length of one session. */
interface Member {
  readonly sessionId: string;
  readonly name: string;
  readonly allowance: Allowance;
  readonly executors: Map<string, RemoteExecutor>;
  /** What waits for each echo that is on its way, oldest first. */
  readonly echoes: (() => void)[];
  isLeaving: boolean;
  /** Executors in a row that ended before they were ready. */
  startFailures: number;
}

/** Runs executors on the workers of a NATS server. The connection is in a thread of its own. */
export class NatsBackend implements Backend, Cluster {
  readonly cluster = this;
  readonly startLocal = startInline;
  readonly flushOutput = OutputRelay.flush;
  absence: Absence;
  readonly surveyed: Promise<void>;
  readonly #memoryBytes: number;
  readonly #janitor = new Janitor();
  readonly #thread: Worker;
  readonly #threadEnded: Promise<unknown>;
  readonly #tell = new Outbox<ToRelay>((messages) => this.#thread.postMessage(messages)).send;
  readonly #blobs = new SharedBlobs(this.#tell);
  readonly #members = new Map<string, Member>();
  readonly #hasLeft = new Int32Array(new SharedArrayBuffer(4));
  #listener: ClusterListener | undefined;
  #endSurvey!: () => void;

  /** Unless the program has chosen a smaller size, an executor gets the memory that its worker allows. */
  constructor(access: Access, { appId, appName, workerTimeoutMs, memoryBytes }: Settings, hasChosenMemory: boolean) {
    const setup: RelaySetup = { access, appId, appName, timeoutMs: workerTimeoutMs, hasLeft: this.#hasLeft };
    this.#memoryBytes = hasChosenMemory ? memoryBytes : Infinity;
    this.absence = { reason: `the NATS server at ${access.address} has not answered yet`, isLasting: false };
    this.surveyed = new Promise((resolve) => (this.#endSurvey = resolve));
    this.#thread = new Worker(join(dirname(executorEntry()), 'stagelet-relay.js'), { workerData: setup, execArgv: [] });
    this.#threadEnded = new Promise((resolve) => this.#thread.once('exit', resolve));
    this.#thread.on('message', (message: FromRelay) => this.#receive(message));
    this.#thread.on('error', (error) => {
      const why = `the driver's connection to ${access.address} failed: ${messageOf(error)}`;
      this.#receive({ type: 'absence', absence: { reason: why, isLasting: true } });
      for (const { sessionId } of this.#members.values()) this.#receive({ type: 'ended', sessionId, why });
      this.#endSurvey();
    });
    this.#thread.unref();
    if (exitHooks.size === 0) process.on('exit', runExitHooks);
    exitHooks.add(this.#leaveNow);
  }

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

  watch(listener: ClusterListener): void {
    this.#listener = listener;
  }

  start({ executorId, settings }: ExecutorSetup, listener: ExecutorListener): ExecutorLink {
    const [member] = this.#staying()
      .filter(({ executors, allowance }) => executors.size < allowance.executors)
      .sort((a, b) => a.startFailures - b.startFailures || a.executors.size - b.executors.size);
    if (!member) throw new Error('no worker has room for it');
    const executor: RemoteExecutor = { listener, probes: [], pid: -1, hasSpoken: false };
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
      whenCaughtUp: (callback) => {
        member.echoes.push(callback);
        this.#send(member, { type: 'echo' });
      },
      isFrozen: () => {
        this.#send(member, { type: 'probe', executorId });
        return new Promise((resolve) => executor.probes.push(resolve));
      },
      kill: () => {
        this.#send(member, { type: 'kill', executorId });
        setTimeout(() => this.#onExecutorExit(member, executorId, 'was stopped', false), KILL_WAIT_MS).unref();
      },
    };
  }

  removeOnExit(path: string, restoreTo?: string): Cancel {
    return this.#janitor.watch({ path, restoreTo });
  }

  async close(): Promise<void> {
    this.#listener = undefined;
    exitHooks.delete(this.#leaveNow);
    if (exitHooks.size === 0) process.off('exit', runExitHooks);
    this.#tell({ type: 'leave' });
    const timer = setTimeout(() => void this.#thread.terminate(), LEAVE_WAIT_MS);
    await Promise.all([this.#threadEnded, this.#janitor.close()]);
    clearTimeout(timer);
    this.#endSurvey();
  }

  readonly #leaveNow = (): void => {
    if (this.#members.size === 0) return;
    this.#thread.postMessage([{ type: 'leave' }] satisfies ToRelay[]);
    Atomics.wait(this.#hasLeft, 0, 0, EXIT_WAIT_MS);
  };

  #staying(): Member[] {
    return [...this.#members.values()].filter(({ isLeaving }) => !isLeaving);
  }

  #send({ sessionId }: Member, message: ToWorker): void {
    this.#tell({ type: 'send', sessionId, message });
  }

  #receive(message: FromRelay): void {
    switch (message.type) {
      case 'received':
        return message.messages.forEach((each) => this.#onWorkerMessage(this.#members.get(message.sessionId)!, each));
      case 'warning':
        return this.#listener?.onWarning(message.message);
      case 'surveyed':
        return this.#endSurvey();
      case 'absence':
        this.absence = message.absence;
        break;
      case 'joined': {
        const { sessionId, name, allowance } = message;
        const unused = { executors: new Map(), echoes: [], isLeaving: false, startFailures: 0 };
        this.#members.set(sessionId, { sessionId, name, allowance, ...unused });
        break;
      }
      case 'ended': {
        const member = this.#members.get(message.sessionId)!;
        this.#members.delete(message.sessionId);
        const reason = `was lost with worker '${member.name}': ${message.why}`;
        for (const executorId of member.executors.keys()) this.#onExecutorExit(member, executorId, reason, true);
      }
    }
    this.#listener?.onChange();
  }

  #onWorkerMessage(member: Member, message: FromWorker): void {
    if (message.type === 'echo') return member.echoes.shift()!();
    if (message.type === 'leaving') {
      member.isLeaving = true;
      for (const { listener } of member.executors.values()) listener.onLeaving?.();
      return this.#listener?.onChange();
    }
    const executor = member.executors.get(message.executorId);
    if (!executor) return;
    if (message.type === 'spawned') executor.pid = message.pid;
    else if (message.type === 'probed') executor.probes.shift()!(message.isFrozen);
    else if (message.type === 'exited') {
      member.startFailures = executor.hasSpoken ? 0 : member.startFailures + 1;
      if (member.startFailures === SUSPICIOUS_START_FAILURES)
        this.#listener?.onWarning(`Executors do not start on worker '${member.name}'. The last ${message.reason}.`);
      this.#onExecutorExit(member, message.executorId, `on worker '${member.name}' ${message.reason}`, false);
    } else {
      executor.hasSpoken = true;
      executor.listener.onMessages(message.messages);
    }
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
