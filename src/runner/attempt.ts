import type { Actor } from 'xstate';
import type { Answer, CallbackKind, Outcome, TaskAttemptOutput, taskMachine } from '../../machines/index.ts';
import { isFunction, isString } from '../check/checks.ts';
import { AttemptGlue, type AttemptActor } from '../glue/attempt-glue.ts';
import type { Actors } from './actors.ts';
import type { Blocks } from './blocks.ts';
import type { Deadlocks } from './deadlocks.ts';
import { checkValue } from './errors.ts';
import { runInFrame } from './frames.ts';
import type { RunnerAttempt } from './types.ts';

export interface AttemptHost {
  readonly actors: Actors;
  readonly blocks: Blocks;
  readonly deadlocks: Deadlocks;
  readonly graceMs: number;
}

export type Body<T> = (attempt: RunnerAttempt) => T | PromiseLike<T>;

/** An attempt's request for a block, which its later calls for that block share. */
interface Read {
  readonly value: Promise<unknown>;
  isPending: boolean;
}

/** An attempt of a runner. To what any attempt has, it adds the user's body, and reports to a Task in the same thread. */
export class Attempt<T> extends AttemptGlue {
  /** What the body returned. */
  value: T | undefined;
  /** Why it did not succeed, and then the errors suppressed in favour of that. */
  errors: readonly unknown[] = [];
  readonly #task: Actor<typeof taskMachine>;
  readonly #attemptNumber: number;
  readonly #body: Body<T>;
  readonly #host: AttemptHost;
  readonly #reads = new Map<string, Read>();
  #stopAwaiting: (() => void) | undefined;
  #isAbandoned = false;

  constructor(actor: AttemptActor, task: Actor<typeof taskMachine>, number: number, body: Body<T>, host: AttemptHost) {
    super(actor);
    this.#task = task;
    this.#attemptNumber = number;
    this.#body = body;
    this.#host = host;
  }

  /** Stops awaiting the body or callback that runs now. Any later callback gets a grace period of its own. */
  abandon(): void {
    this.#isAbandoned = true;
    this.#stopAwaiting?.();
  }

  protected async runBody(): Promise<void> {
    await Promise.resolve();
    try {
      this.check();
      this.#host.actors.send(this.#task, { type: 'attemptBegan', attemptId: this.attemptId }, this.actor);
      this.value = await this.#call(() => this.#body(this.#forUser()));
      this.actor.send({ type: 'bodyReturned' });
    } catch (error) {
      this.actor.send({ type: 'bodyThrew', error });
    }
  }

  protected async cleanUp(): Promise<void> {
    this.#reads.clear();
    this.#host.deadlocks.forget(this.actor.id);
    this.actor.send({ type: 'cleanedUp' });
  }

  protected report({ outcome, errors }: TaskAttemptOutput): void {
    this.errors = outcome === 'killed' ? [...new Set([this.killError(), ...errors])] : errors;
    const ending = { attemptId: this.attemptId, outcome: outcome as Outcome };
    this.#host.actors.send(this.#task, { type: 'attemptEnded', ...ending }, this.actor);
  }

  protected lateCallbackThrew(error: unknown): void {
    console.warn('stagelet: a callback that was added after its attempt had ended threw.', error);
  }

  protected awaitAnswer(answered: Promise<Answer>): Promise<Answer> {
    return answered;
  }

  #forUser(): RunnerAttempt {
    const adder = (kind: CallbackKind, method: string) => (callback: (error?: unknown) => unknown) => {
      checkValue(`The argument of ${method}()`, callback, isFunction);
      this.register(kind, (error) => this.#call(() => (kind === 'failure' ? callback(error) : callback())));
    };
    return {
      attemptNumber: this.#attemptNumber,
      signal: this.signal,
      onCompletion: adder('completion', 'onCompletion'),
      onFailure: adder('failure', 'onFailure'),
      getOrCompute: <Value>(blockId: string, compute: () => Value | PromiseLike<Value>) => {
        checkValue('The block id passed to getOrCompute()', blockId, isString);
        checkValue('The second argument of getOrCompute()', compute, isFunction);
        const value = this.#getOrCompute(blockId, compute);
        // A kill rejects all of an attempt's requests at once, including those that its body has yet to await.
        value.catch(() => {});
        return value as Promise<Value>;
      },
      evict: (blockId) => {
        checkValue('The block id passed to evict()', blockId, isString);
        this.#reads.delete(blockId);
        void this.#host.blocks.evict(blockId);
      },
    };
  }

  async #getOrCompute(blockId: string, compute: () => unknown): Promise<unknown> {
    this.check();
    const known = this.#reads.get(blockId);
    if (known && !known.isPending) return known.value;
    return this.#host.deadlocks.watchRequest(
      this.actor.id,
      blockId,
      () => (known ?? this.#read(blockId, compute)).value,
    );
  }

  #read(blockId: string, compute: () => unknown): Read {
    const { blocks, deadlocks } = this.#host;
    const value = blocks.getOrCompute(this, blockId, () => deadlocks.runLoad(this.actor.id, blockId, compute));
    const read = { value, isPending: true };
    this.#reads.set(blockId, read);
    value.then(
      () => (read.isPending = false),
      () => this.#reads.get(blockId) === read && this.#reads.delete(blockId),
    );
    return read;
  }

  /** Calls the body or a callback, in such a way that `abandon` can end the wait for it. */
  #call<Result>(code: () => Result | PromiseLike<Result>): Promise<Result> {
    let timer: ReturnType<typeof setTimeout> | undefined;
    return new Promise<Result>((resolve, reject) => {
      this.#stopAwaiting = () => reject(this.killError());
      if (this.#isAbandoned) timer = setTimeout(this.#stopAwaiting, this.#host.graceMs);
      runInFrame(this.actor.id, code).then(resolve, reject);
    }).finally(() => clearTimeout(timer));
  }
}
