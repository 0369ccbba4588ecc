import type { Actor } from 'xstate';
import { workerHealthMachine, type WorkerFailure } from '../../../machines/index.ts';
import type { ActorHost } from '../../actors/actor-host.ts';
import type { Cancel, Ports } from '../../ports/index.ts';
import type { WorkerInfo } from '../../protocol/backend.ts';
import type { Settings } from '../../protocol/settings.ts';

export interface WorkerHealthHost {
  readonly settings: Settings;
  readonly ports: Ports;
  readonly actors: ActorHost;
  wake(): void;
}

/** Runs the health actor of one worker: keeps its timer, and gives its warnings. */
export class WorkerHealth {
  readonly #actor: Actor<typeof workerHealthMachine>;
  /** By task, what went wrong here. */
  readonly #problems = new Map<string, string>();
  #cancelTimer: Cancel | undefined;

  constructor({ settings, ports, actors, wake }: WorkerHealthHost, { workerId, name }: WorkerInfo) {
    const actor = (this.#actor = actors.start(workerHealthMachine, workerId, {
      maxFailures: settings.maxWorkerFailures,
      asideMs: settings.asideMs,
      maxAsideMs: settings.maxAsideMs,
    }));
    let asideMs = 0;
    actor.on('startTimer', ({ delayMs }) => {
      asideMs = delayMs;
      this.#cancelTimer = ports.clock.after(delayMs, () => actor.send({ type: 'timeUp' }));
    });
    actor.on('cancelTimer', () => {
      this.#cancelTimer?.();
      wake();
    });
    actor.on('warn', ({ task }) => {
      const why = `it failed a task that another worker could run: ${this.#problems.get(task)}`;
      ports.warn(`Worker '${name}' is set aside for ${asideMs / 1000} s, because ${why}`);
    });
  }

  /** It gets only the work that has nowhere else to go. */
  get isAvoided(): boolean {
    return this.#actor.getSnapshot().hasTag('avoided');
  }

  onFailed(failure: WorkerFailure, problem: string): void {
    this.#problems.set(failure.task, problem);
    this.#actor.send({ type: 'failed', ...failure });
  }

  onSucceeded(): void {
    // A worker that has recovered costs no transition for each of its tasks.
    const snapshot = this.#actor.getSnapshot();
    const { failures, timesAside } = snapshot.context;
    if (!snapshot.matches({ present: 'trusted' }) || failures.length > 0 || timesAside > 0)
      this.#actor.send({ type: 'succeeded' });
  }

  /** A task that failed here needs no further attempt. */
  onSettled(task: string, isDoneElsewhere: boolean): void {
    if (isDoneElsewhere) this.#actor.send({ type: 'succeededElsewhere', task });
    this.#actor.send({ type: 'forget', task });
    this.#problems.delete(task);
  }

  onGone(): void {
    this.#actor.send({ type: 'leave' });
  }
}
