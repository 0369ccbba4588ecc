import type { Actor } from 'xstate';
import { taskAttemptMachine, type TaskFailure, type TaskInstruction, taskMachine } from '../../machines/index.ts';
import { isString } from '../check/checks.ts';
import { AbortError, onAbort } from '../glue/abort.ts';
import { Attempt, type AttemptHost, type Body } from './attempt.ts';
import { checkValue, messageOf, TaskFailedError } from './errors.ts';

export interface TaskHost extends AttemptHost {
  readonly maxFailures: number;
  readonly timeoutMs: number | undefined;
}

/** Kills are not failures, but a task that is killed this often fails too. */
const MAX_KILLS = 32;

/** Ids are unique across runners, which may share an inspector. */
let nextTaskId = 0;

/** Does what one Task actor asks. It gets a slot whenever it wants one, so its attempts start at once. */
export class Task<T> {
  readonly actor: Actor<typeof taskMachine>;
  readonly result: Promise<T>;
  readonly #taskId = nextTaskId++;
  readonly #host: TaskHost;
  readonly #body: Body<T>;
  /** An attempt is here from the moment of its launch, which the actor may not have handled yet, until its end. */
  readonly #attempts = new Map<string, Attempt<T> | undefined>();
  readonly #timers = new Map<string, ReturnType<typeof setTimeout>>();
  #launches = 0;
  #lastEnded: Attempt<T> | undefined;
  #verdict: { value: T } | { error: Error } | undefined;

  constructor(host: TaskHost, body: Body<T>, signal: AbortSignal | undefined) {
    const { actors, maxFailures, timeoutMs, graceMs } = host;
    this.#host = host;
    this.#body = body;
    this.actor = actors.start(taskMachine, String(this.#taskId), {
      kind: 'ResultTask',
      stageId: 0,
      partitionId: this.#taskId,
      barrier: false,
      maxFailures,
      maxRetries: MAX_KILLS,
      timers: { timeoutMs, graceMs },
    });
    this.actor.on('*', (instruction) => this.#perform(instruction));
    const stopFollowing = onAbort(signal, () =>
      actors.send(this.actor, { type: 'cancel', reason: 'its signal aborted' }),
    );
    this.result = new Promise((resolve, reject) => {
      const complete = (): void => {
        stopFollowing();
        this.#dropLeftovers();
        const verdict = this.#verdict ?? { error: this.#cancellation(signal) };
        if ('value' in verdict) resolve(verdict.value);
        else reject(verdict.error);
      };
      this.actor.subscribe({ complete });
    });
    this.#launch();
  }

  readonly kill = (reason = 'kill() was called'): void => {
    checkValue('The reason passed to kill()', reason, isString);
    for (const attemptId of [...this.#attempts.keys()])
      this.#host.actors.send(this.actor, { type: 'kill', attemptId, reason, interrupt: false });
  };

  #launch(): void {
    const attemptId = `${this.#taskId}.${this.#launches++}`;
    this.#attempts.set(attemptId, undefined);
    this.#host.actors.send(this.actor, { type: 'launch', attemptId, executorId: 'runner' });
  }

  #perform(instruction: TaskInstruction): void {
    const { actors } = this.#host;
    switch (instruction.type) {
      case 'enqueue':
        return this.#launch();
      case 'startAttempt': {
        const { attemptId, attemptNumber } = instruction;
        const actor = actors.start(taskAttemptMachine, attemptId, { attemptId });
        this.#attempts.set(attemptId, new Attempt(actor, this.actor, attemptNumber, this.#body, this.#host));
        return actors.send(actor, { type: 'launch' }, this.actor);
      }
      case 'killAttempt': {
        const { attemptId, reason } = instruction;
        return actors.send(this.#attempts.get(attemptId)!.actor, { type: 'kill', reason }, this.actor);
      }
      // The engine ends the process of an attempt that ignores its kill. Here it can only be left behind.
      case 'replaceExecutor':
        return this.#attempts.get(instruction.attemptId)!.abandon();
      case 'endAttempt':
        this.#lastEnded = this.#attempts.get(instruction.attemptId);
        return void this.#attempts.delete(instruction.attemptId);
      case 'accept':
        this.#verdict = { value: this.#lastEnded!.value as T };
        return;
      case 'fail':
        this.#verdict = { error: this.#failure(instruction.why) };
        return;
      case 'startTimer': {
        const { timerId, delayMs, event } = instruction;
        const fire = (): void => actors.send(this.actor, event);
        return void this.#timers.set(timerId, this.#timers.get(timerId) ?? setTimeout(fire, delayMs));
      }
      case 'cancelTimer':
        clearTimeout(this.#timers.get(instruction.timerId));
        return void this.#timers.delete(instruction.timerId);
    }
  }

  /** Something is left only if the actor was stopped from outside, which ends it in any state. */
  #dropLeftovers(): void {
    for (const timer of this.#timers.values()) clearTimeout(timer);
    for (const attempt of this.#attempts.values()) {
      if (attempt) this.#host.actors.send(attempt.actor, { type: 'kill', reason: 'its Task actor was stopped' });
      attempt?.abandon();
    }
  }

  #failure(why: TaskFailure): Error {
    const { failures, retries } = this.actor.getSnapshot().context;
    const [cause, ...suppressed] = this.#lastEnded!.errors;
    const what =
      why === 'tooManyRetries'
        ? `was killed ${retries} times, which is the limit`
        : `failed ${failures === 1 ? 'once' : `${failures} times`}`;
    return new TaskFailedError(`The task ${what}. Its last error: ${messageOf(cause)}`, { cause, suppressed });
  }

  #cancellation(signal: AbortSignal | undefined): Error {
    const reason = this.actor.getSnapshot().context.verdictReason ?? 'its actor was stopped';
    return new AbortError(`The task was cancelled: ${reason}.`, signal?.aborted ? { cause: signal.reason } : {});
  }
}
