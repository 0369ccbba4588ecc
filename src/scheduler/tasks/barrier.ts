import type { Cancel, Clock } from '../../ports/index.ts';

interface Round {
  readonly call: string;
  readonly messages: Map<number, Uint8Array>;
  readonly outcome: Promise<Uint8Array[]>;
  resolve(messages: Uint8Array[]): void;
  reject(error: Error): void;
  readonly cancelTimeout: Cancel;
}

/** Where the tasks of one barrier stage attempt meet. */
export class Barrier {
  readonly #taskCount: number;
  readonly #clock: Clock;
  readonly #timeoutMs: number;
  #round: Round | undefined;
  #brokenBy: Error | undefined;

  constructor(taskCount: number, clock: Clock, timeoutMs: number) {
    this.#taskCount = taskCount;
    this.#clock = clock;
    this.#timeoutMs = timeoutMs;
  }

  /** Resolves with every task's message, in partition order, once all have arrived. */
  arrive(partition: number, call: string, message: Uint8Array): Promise<Uint8Array[]> {
    if (this.#brokenBy) return Promise.reject(this.#brokenBy);
    this.#round ??= this.#open(call);
    const round = this.#round;
    if (round.call !== call) {
      this.break(
        `Partition ${partition} called ${call}() while others called ${round.call}(). All must make the same calls.`,
      );
    } else if (round.messages.has(partition)) {
      this.break(`Partition ${partition} called ${call}() again before its last call had returned. Await each call.`);
    } else {
      round.messages.set(partition, message);
      if (round.messages.size < this.#taskCount) return round.outcome;
      round.cancelTimeout();
      this.#round = undefined;
      round.resolve([...round.messages].sort(([a], [b]) => a - b).map(([, bytes]) => bytes));
    }
    return round.outcome;
  }

  /** Fails those who wait, and all who come later: no round can be complete any more. */
  break(reason: string): void {
    this.#brokenBy ??= new Error(reason);
    this.#round?.cancelTimeout();
    this.#round?.reject(this.#brokenBy);
    this.#round = undefined;
  }

  #open(call: string): Round {
    const messages = new Map<number, Uint8Array>();
    const cancelTimeout = this.#clock.after(this.#timeoutMs, () => {
      const count = `${messages.size} of ${this.#taskCount} tasks`;
      this.break(`Only ${count} reached ${call}() within ${this.#timeoutMs} ms. See the option 'barrierTimeout'.`);
    });
    let settle!: Pick<Round, 'resolve' | 'reject'>;
    const outcome = new Promise<Uint8Array[]>((resolve, reject) => (settle = { resolve, reject }));
    return { call, messages, outcome, cancelTimeout, ...settle };
  }
}
