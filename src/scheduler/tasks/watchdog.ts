import type { Ports } from '../../ports/index.ts';
import type { Settings } from '../../protocol/settings.ts';
import type { AttemptRecord } from './attempt-record.ts';
import type { Attempts } from './attempts.ts';
import type { ExecutorHandle, ExecutorPool } from '../executors/executor-pool.ts';
import type { Job } from '../jobs/stage.ts';

const TICK_MS = 1000;
/** A shorter pause, as while a profiler takes a sample, is not worth a word. */
const QUIET_FROZEN_MS = 2000;

export interface WatchdogHost {
  readonly settings: Settings;
  readonly ports: Ports;
  readonly pool: ExecutorPool;
  readonly attempts: Attempts;
  /** Whether the program is waiting for anything that executors do. */
  isWaiting(): boolean;
}

/** The time since an executor was last sent a ping, or was started, for as long as it has not answered. */
interface Silence {
  readonly phase: 'starting' | 'ready';
  ms: number;
  frozenMs: number;
  isProbing: boolean;
}

/**
 * Says what a job waits for when an executor falls silent, and replaces one that is frozen. Silence cannot tell that from
 * a long loop, a blocking call or a breakpoint, so the operating system is asked. Time is counted in ticks, so that a
 * pause of the whole program, as by Ctrl-Z, counts as one.
 */
export class Watchdog {
  readonly #host: WatchdogHost;
  readonly #silences = new WeakMap<ExecutorHandle, Silence>();
  readonly #warned = new WeakSet<Job>();
  #isTicking = false;

  constructor(host: WatchdogHost) {
    this.#host = host;
  }

  /** Watches until the program waits for nothing. */
  watch(): void {
    if (this.#isTicking) return;
    this.#isTicking = true;
    this.#host.ports.clock.after(TICK_MS, () => {
      this.#isTicking = false;
      if (!this.#host.isWaiting()) return;
      for (const executor of this.#host.pool.all) if (executor.link.isFrozen) this.#check(executor);
      this.watch();
    });
  }

  #check(executor: ExecutorHandle): void {
    if (executor.is('removing')) return;
    const silence = this.#silences.get(executor);
    if (!silence || !executor.is(silence.phase)) return this.#ping(executor);
    silence.ms += TICK_MS;
    if (silence.ms >= this.#host.settings.silenceWarningMs && silence.frozenMs === 0) this.#warnOfSilence(executor);
    if (silence.isProbing) return;
    silence.isProbing = true;
    void executor.link.isFrozen!().then((isFrozen) => {
      silence.isProbing = false;
      silence.frozenMs = isFrozen ? silence.frozenMs + TICK_MS : 0;
      const isCurrent = this.#silences.get(executor) === silence && executor.is(silence.phase);
      if (isCurrent) this.#judge(executor, silence);
    });
  }

  #ping(executor: ExecutorHandle): void {
    const phase = executor.is('ready') ? 'ready' : 'starting';
    this.#silences.set(executor, { phase, ms: 0, frozenMs: 0, isProbing: false });
    const end = (): void => void this.#silences.delete(executor);
    if (phase === 'ready') executor.rpc.ask('ping', null).then(end, end);
  }

  #judge(executor: ExecutorHandle, { frozenMs }: Silence): void {
    const { settings, ports, pool } = this.#host;
    if (frozenMs >= settings.maxFrozenMs)
      return pool.remove(executor, `was replaced, because it had been frozen for ${frozenMs / 1000} s, as by SIGSTOP`);
    if (frozenMs !== QUIET_FROZEN_MS) return;
    const [record] = this.#attemptsOn(executor);
    ports.warn(
      `${record ? waitOf(record) : 'The program may be waiting for'} ${nameOf(executor)}, which is frozen, as by ` +
        `SIGSTOP. It will be replaced in ${(settings.maxFrozenMs - frozenMs) / 1000} s unless it goes on.`,
    );
  }

  #warnOfSilence(executor: ExecutorHandle): void {
    const { settings, ports } = this.#host;
    const record = this.#attemptsOn(executor).find(({ job }) => !this.#warned.has(job));
    if (!record) return;
    this.#warned.add(record.job);
    ports.warn(
      `${waitOf(record)} ${nameOf(executor)}, which has not answered for ${settings.silenceWarningMs / 1000} s. It may ` +
        'be in a long synchronous call, at a breakpoint, or printing to a pipe that is not being read, so it is left ' +
        "alone. The option 'taskTimeout' sets a limit.",
    );
  }

  #attemptsOn(executor: ExecutorHandle): AttemptRecord[] {
    return [...this.#host.attempts.loadOf(executor).active];
  }
}

const waitOf = ({ job, task }: AttemptRecord): string =>
  `The job '${job.event.name}' is waiting for partition ${task.partition} of stage ${task.set.event.stageId} on`;

const nameOf = ({ executorId, link: { pid, worker } }: ExecutorHandle): string =>
  `executor ${executorId} (process ${pid}${worker ? ` on worker '${worker.name}'` : ''})`;
