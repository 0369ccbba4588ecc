// This folder turns the actors' instructions into work, and their answers into promises. It uses nothing of Node, and
// both the executor and `src/runner` are built on it. Start here, then read `gates.ts`.
import type { Actor } from 'xstate';
import type {
  Answer,
  BlockInfoEvent,
  CallbackKind,
  Claim,
  GateReply,
  LoadingGateEvent,
  LockDenial,
  LockMode,
  LockReply,
  Mailbox,
  TaskAttemptEvent,
  TaskAttemptInstruction,
  taskAttemptMachine,
  TaskAttemptOutput,
  WaitKind,
} from '../../machines/index.ts';
import { AbortError } from './abort.ts';
import type { Claimant, GatePass, Lock } from './claimant.ts';

export type AttemptActor = Actor<typeof taskAttemptMachine>;

/**
 * Does what one TaskAttempt actor asks, and speaks to it for the code that runs. The attempt's state is the actor's. A
 * subclass supplies the body, and says where the outcome goes.
 */
export abstract class AttemptGlue implements Claimant {
  readonly attemptId: string;
  readonly actor: AttemptActor;
  readonly #callbacks: (() => unknown)[] = [];
  readonly #answers = new Map<string, (answer: Answer) => void>();
  #requests = 0;
  #controller: AbortController | undefined;
  #killError: AbortError | undefined;

  constructor(actor: AttemptActor) {
    this.attemptId = actor.getSnapshot().context.attemptId;
    this.actor = actor;
    actor.on('*', (instruction) => this.perform(instruction));
    actor.subscribe({
      complete: () => {
        // A request that crossed with the attempt's end never reached the actor.
        for (const answer of this.#answers.values()) answer('refused');
        this.report(actor.getSnapshot().output!);
      },
    });
  }

  /** Gives `bodyReturned` or `bodyThrew` to the actor. It must await before user code runs, as it is called in a transition. */
  protected abstract runBody(): Promise<void>;
  /** Gives `cleanedUp` to the actor. */
  protected abstract cleanUp(): Promise<void>;
  protected abstract report(output: TaskAttemptOutput): void;
  /** Takes the error of a callback that was added after the attempt had ended, and so has nowhere else to go. */
  protected abstract lateCallbackThrew(error: unknown): void;
  /** Passes on the answer to a request, and may do something else meanwhile. */
  protected abstract awaitAnswer(answered: Promise<Answer>, kind: Claim['kind']): Promise<Answer>;

  get killReason(): string | undefined {
    return this.actor.getSnapshot().context.killReason ?? undefined;
  }

  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    if (this.killReason !== undefined) this.#controller.abort(this.killError());
    return this.#controller.signal;
  }

  check(): void {
    const { context, tags } = this.actor.getSnapshot();
    if (context.killReason !== null) throw this.killError();
    if (!tags.has('live')) throw new Error('The attempt has ended, so its records and blocks can no longer be read.');
  }

  async lock(subject: string, actorOf: () => Mailbox<BlockInfoEvent>, mode: LockMode): Promise<Lock | LockDenial> {
    const [requestId, answered] = this.#newRequest();
    const actor = actorOf();
    this.actor.send({ type: 'lock', requestId, subject, actor, mode });
    this.#replyIfEnded(actor, { type: 'lockDenied', requestId, reason: 'missing' }, answered);
    const answer = this.#accept(await this.awaitAnswer(answered, 'lock'));
    if (answer !== 'read' && answer !== 'write') return answer as LockDenial;
    return {
      access: answer,
      downgrade: (size) => this.tell({ type: 'downgrade', requestId, size }),
      release: () => this.tell({ type: 'release', requestId }),
    };
  }

  async enterGate(subject: string, actorOf: () => Mailbox<LoadingGateEvent>): Promise<GatePass | 'loaded'> {
    const [requestId, answered] = this.#newRequest();
    const actor = actorOf();
    this.actor.send({ type: 'enterGate', requestId, subject, actor });
    this.#replyIfEnded(actor, { type: 'loaded', requestId }, answered);
    if (this.#accept(await this.awaitAnswer(answered, 'gate')) === 'loaded') return 'loaded';
    return { leave: (stored) => this.tell({ type: 'release', requestId, stored }) };
  }

  async wait<T>(kind: WaitKind, subject: string, outcome: Promise<T>): Promise<T> {
    // Whatever becomes of the wait, a failure of the outcome must not go unhandled.
    const settled = outcome.then(
      () => {},
      () => {},
    );
    const [requestId, answered] = this.#newRequest();
    this.actor.send({ type: 'wait', requestId, subject, kind });
    void settled.then(() => this.#answers.has(requestId) && this.tell({ type: 'waitEnded', requestId }));
    this.#accept(await this.awaitAnswer(answered, kind));
    return outcome;
  }

  /** `callback` is given the first error, if there is one by the time that it runs. */
  protected register(kind: CallbackKind, callback: (error: unknown) => unknown): void {
    const errors = (): readonly unknown[] => this.actor.getSnapshot().context.errors;
    const run = (): unknown => callback(errors()[0]);
    if (this.#isLive()) {
      this.#callbacks.push(run);
      return this.tell({ type: 'addCallback', kind, callbackId: this.#callbacks.length - 1 });
    }
    if (kind === 'failure' && errors().length === 0) return;
    // The attempt's outcome is settled, so the callback runs at once and can change nothing.
    (async () => run())().catch((error: unknown) => this.lateCallbackThrew(error));
  }

  protected perform(instruction: TaskAttemptInstruction): void {
    switch (instruction.type) {
      case 'setUp':
        return this.actor.send({ type: 'ready' });
      case 'runBody':
        return void this.runBody();
      case 'abort':
        return this.#controller?.abort(this.killError());
      case 'resume':
        this.#answers.get(instruction.requestId)?.(instruction.answer);
        return void this.#answers.delete(instruction.requestId);
      case 'runCallback':
        return void Promise.resolve()
          .then(this.#callbacks[instruction.callbackId])
          .then(
            () => this.actor.send({ type: 'callbackReturned' }),
            (error: unknown) => this.actor.send({ type: 'callbackThrew', error }),
          );
      case 'cleanUp':
        return void this.cleanUp();
    }
  }

  /** Sends an event to the actor, unless the attempt has ended: by then the actor has given back all that it held. */
  protected tell(event: TaskAttemptEvent): void {
    if (this.#isLive()) this.actor.send(event);
  }

  protected killError(): AbortError {
    this.#killError ??= new AbortError(`The attempt was killed: ${this.killReason}`);
    return this.#killError;
  }

  #newRequest(): [requestId: string, answered: Promise<Answer>] {
    this.check();
    const requestId = `${this.attemptId}-${this.#requests++}`;
    return [requestId, new Promise<Answer>((resolve) => this.#answers.set(requestId, resolve))];
  }

  /** xstate drops what is sent to an actor that has ended, so a late arrival at a gate or lock is answered from here. */
  #replyIfEnded(
    actor: Mailbox<BlockInfoEvent> | Mailbox<LoadingGateEvent>,
    reply: GateReply | LockReply,
    answered: Promise<Answer>,
  ): void {
    const isUnanswered = (): boolean => this.#answers.has(reply.requestId);
    if (!isUnanswered()) return;
    // The delay lets the actor's own last reply through, which may still be in the attempt's mailbox.
    const complete = (): void => void Promise.resolve().then(() => isUnanswered() && this.tell(reply));
    void answered.then(actor.subscribe({ complete }).unsubscribe);
  }

  /** A grant that crossed with a kill is still the actor's claim, and goes back when the attempt cleans up. */
  #accept(answer: Answer): Answer {
    this.check();
    return answer;
  }

  #isLive(): boolean {
    return this.actor.getSnapshot().hasTag('live');
  }
}
