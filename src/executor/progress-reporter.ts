import type { AttemptProgress } from '../protocol/messages.ts';
import type { Attempt } from './attempt.ts';
import type { ExecutorServices } from './services.ts';

/** Tells the driver how far an executor's running attempts have got. One timer serves all, so short tasks cost nothing. */
export class ProgressReporter {
  readonly #services: ExecutorServices;
  /** Each running attempt, with its last report. */
  readonly #running = new Map<Attempt, AttemptProgress | undefined>();
  #isTicking = false;

  constructor(services: ExecutorServices) {
    this.#services = services;
  }

  add(attempt: Attempt): void {
    this.#running.set(attempt, undefined);
    this.#tickLater();
  }

  delete(attempt: Attempt): void {
    this.#running.delete(attempt);
  }

  #tickLater(): void {
    if (this.#isTicking) return;
    this.#isTicking = true;
    this.#services.ports.clock.after(this.#services.settings.progressIntervalMs, () => {
      this.#isTicking = false;
      for (const [attempt, last] of this.#running) this.#report(attempt, last);
      if (this.#running.size > 0) this.#tickLater();
    });
  }

  #report(attempt: Attempt, last: AttemptProgress | undefined): void {
    const { attemptId, position, metrics } = attempt;
    const progress: AttemptProgress = {
      // An operator that reads all its input before it gives any output would otherwise seem to start again.
      records: Math.max(Math.round(position.records), last?.records ?? 0),
      size: Math.max(position.size, last?.size ?? 0),
      skippedRecords: metrics.skippedRecords,
      substitutedRecords: metrics.substitutedRecords,
    };
    const names = Object.keys(progress) as (keyof AttemptProgress)[];
    if (names.every((name) => progress[name] === (last?.[name] ?? 0))) return;
    this.#running.set(attempt, progress);
    this.#services.send({ type: 'progress', attemptId, progress });
  }
}
