import type { Actor } from 'xstate';
import type {
  Answer,
  BlockInfoEvent,
  CallbackKind,
  LoadingGateEvent,
  LockDenial,
  LockMode,
  Mailbox,
  Outcome,
  TaskAttemptEvent,
  TaskAttemptInstruction,
  taskAttemptMachine,
  WaitKind,
} from '../../machines/index.ts';
import { checkValue, isFunction } from '../check/index.ts';
import type { Origins } from '../pipeline/origins.ts';
import { AbortError, messageOf } from '../protocol/errors.ts';
import type { FailedInput, FetchFailure, TaskDescription } from '../protocol/messages.ts';
import { emptyMetrics } from '../protocol/metrics.ts';
import type { Settings } from '../protocol/settings.ts';
import type { GatePass, Lock, RunningTask } from '../storage/running-task.ts';
import { OpenFiles } from '../storage/scratch.ts';
import { TaskMemory } from '../storage/task-memory.ts';
import { AttemptContext, BarrierAttemptContext, NO_INPUT_FILE } from './attempt-context.ts';
import type { StageCode } from './code-store.ts';
import { runInside, type AmbientHolder, type InputFile, type TaskContext } from './task-context.ts';
import { failedInputOf, filesOf } from './failed-input.ts';
import { AttemptAccumulators } from './accumulators.ts';
import { reportOf, type Product } from './report.ts';
import type { ExecutorServices } from './services.ts';

export type AttemptActor = Actor<typeof taskAttemptMachine>;

type Callback = (...args: unknown[]) => unknown;

/** Does what one TaskAttempt actor asks, and speaks to it for the code that runs. The attempt's state is the actor's. */
export class Attempt implements RunningTask {
  readonly attemptId: string;
  readonly description: TaskDescription;
  readonly services: ExecutorServices;
  readonly settings: Settings;
  readonly metrics = emptyMetrics();
  readonly accumulators = new AttemptAccumulators();
  readonly files: OpenFiles;
  readonly memory: TaskMemory;
  readonly context: TaskContext;
  inputFile: InputFile = NO_INPUT_FILE;
  /** The file being read. Unlike `inputFile`, it is unset once the last has been read to its end. */
  openFile: string | undefined;
  code: StageCode | undefined;
  origins: Origins | undefined;
  failedInput: FailedInput | undefined;
  readonly #actor: AttemptActor;
  readonly #body: (attempt: Attempt) => Promise<Product>;
  readonly #holder: AmbientHolder = { ambient: undefined };
  readonly #callbacks: (() => unknown)[] = [];
  readonly #answers = new Map<string, (answer: Answer) => void>();
  #requests = 0;
  #controller: AbortController | undefined;
  #killError: AbortError | undefined;
  #product: Product | undefined;
  #fetchFailure: { failure: FetchFailure; error: Error } | undefined;
  #startedAt: { wall: number; cpu: number } | undefined;
  #lastTurnAt = 0;

  constructor(
    actor: AttemptActor,
    description: TaskDescription,
    services: ExecutorServices,
    body: (attempt: Attempt) => Promise<Product>,
  ) {
    this.#actor = actor;
    this.#body = body;
    this.attemptId = description.attemptId;
    this.description = description;
    this.services = services;
    this.settings = services.settings;
    this.files = new OpenFiles(services.scratch);
    this.memory = new TaskMemory(this, services.blocks.store.pools);
    this.context = description.barrier ? new BarrierAttemptContext(this) : new AttemptContext(this);
    actor.on('*', (instruction) => runInside(this.#holder, () => this.#perform(instruction)));
    actor.subscribe({ complete: () => this.#report() });
  }

  get killReason(): string | undefined {
    return this.#actor.getSnapshot().context.killReason ?? undefined;
  }

  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    if (this.killReason !== undefined) this.#controller.abort(this.#killed());
    return this.#controller.signal;
  }

  now(): number {
    return this.services.ports.clock.now();
  }

  check(): void {
    const { context, tags } = this.#actor.getSnapshot();
    if (context.killReason !== null) throw this.#killed();
    if (!tags.has('live')) throw new Error('The attempt has ended, so its records can no longer be read.');
  }

  isDueToYield(): boolean {
    return this.now() - this.#lastTurnAt >= this.settings.yieldIntervalMs;
  }

  async pace(): Promise<void> {
    this.check();
    if (!this.isDueToYield()) return;
    await new Promise<void>(this.services.ports.clock.soon);
    this.#lastTurnAt = this.now();
    this.check();
  }

  async lock(subject: string, actor: () => Mailbox<BlockInfoEvent>, mode: LockMode): Promise<Lock | LockDenial> {
    const [requestId, answered] = this.#request((requestId) => ({
      type: 'lock',
      requestId,
      subject,
      actor: actor(),
      mode,
    }));
    const answer = await this.#awaitAnswer(answered, true);
    if (answer !== 'read' && answer !== 'write') return answer as LockDenial;
    return {
      access: answer,
      downgrade: (size) => this.#tell({ type: 'downgrade', requestId, size }),
      release: () => this.#tell({ type: 'release', requestId }),
    };
  }

  async enterGate(subject: string, actor: () => Mailbox<LoadingGateEvent>): Promise<GatePass | 'loaded'> {
    const [requestId, answered] = this.#request((requestId) => ({
      type: 'enterGate',
      requestId,
      subject,
      actor: actor(),
    }));
    if ((await this.#awaitAnswer(answered, true)) === 'loaded') return 'loaded';
    return { leave: (stored) => this.#tell({ type: 'release', requestId, stored }) };
  }

  async wait<T>(kind: WaitKind, subject: string, outcome: Promise<T>): Promise<T> {
    // Whatever becomes of the wait, a failure of the outcome must not go unhandled.
    const settled = outcome.then(
      () => {},
      () => {},
    );
    const [requestId, answered] = this.#request((requestId) => ({ type: 'wait', requestId, subject, kind }));
    void settled.then(() => this.#answers.has(requestId) && this.#tell({ type: 'waitEnded', requestId }));
    await this.#awaitAnswer(answered, kind === 'barrier');
    return outcome;
  }

  failFetch(failure: FetchFailure, error: Error): never {
    this.check();
    this.#fetchFailure ??= { failure, error };
    this.#tell({ type: 'fetchFailed' });
    throw error;
  }

  /** Asks the driver for the sole right to offer this partition's output. */
  async claimCommit(): Promise<void> {
    const asked = this.services.driver.ask('canCommit', { attemptId: this.attemptId });
    if (await this.wait('driver', 'permission to commit', asked)) return;
    this.#tell({ type: 'commitDenied' });
    throw new Error('Another attempt has the right to commit this partition.');
  }

  addCallback(kind: CallbackKind, callback: Callback): void {
    checkValue(`The argument of ${kind === 'failure' ? 'onFailure' : 'onCompletion'}()`, callback, isFunction);
    const errors = (): readonly unknown[] => this.#actor.getSnapshot().context.errors;
    const run = (): unknown => (kind === 'failure' ? callback(errors()[0], this.context) : callback(this.context));
    if (this.#isLive()) {
      this.#callbacks.push(run);
      return this.#tell({ type: 'addCallback', kind, callbackId: this.#callbacks.length - 1 });
    }
    if (kind === 'failure' && errors().length === 0) return;
    // The attempt's outcome is settled, so the callback runs at once and can change nothing.
    (async () => run())().catch((error: unknown) =>
      this.services.ports.warn(`A callback that was added after its attempt had ended threw: ${messageOf(error)}`),
    );
  }

  /** Counts some work as deserialisation rather than as run time. */
  deserializing(): () => void {
    const { clock } = this.services.ports;
    const [wall, cpu] = [clock.now(), clock.cpuNow()];
    return () => {
      this.metrics.deserializeTimeMs += clock.now() - wall;
      this.metrics.deserializeCpuTimeMs += Math.max(0, clock.cpuNow() - cpu);
    };
  }

  #perform(instruction: TaskAttemptInstruction): void {
    switch (instruction.type) {
      case 'setUp': {
        const { context, accumulators, services } = this;
        this.#holder.ambient = { context, accumulators, lasting: services.lasting };
        return this.#actor.send({ type: 'ready' });
      }
      case 'runBody':
        return void this.#runBody();
      case 'abort':
        return this.#controller?.abort(this.#killed());
      case 'resume':
        this.#answers.get(instruction.requestId)?.(instruction.answer);
        return void this.#answers.delete(instruction.requestId);
      case 'runCallback':
        return void Promise.resolve()
          .then(this.#callbacks[instruction.callbackId])
          .then(
            () => this.#actor.send({ type: 'callbackReturned' }),
            (error: unknown) => this.#actor.send({ type: 'callbackThrew', error }),
          );
      case 'cleanUp':
        return void this.#cleanUp();
    }
  }

  async #runBody(): Promise<void> {
    const { services, attemptId } = this;
    let ending: TaskAttemptEvent = { type: 'bodyReturned' };
    // The await also keeps the user's code from running inside the actor's transition.
    await services.sendNow({ type: 'started', attemptId, time: this.now() });
    try {
      this.check();
      this.#lastTurnAt = this.now();
      this.#startedAt = { wall: this.#lastTurnAt, cpu: services.ports.clock.cpuNow() };
      this.#product = await this.#body(this);
      this.accumulators.body.finish();
    } catch (error) {
      ending = { type: 'bodyThrew', error };
      const files = this.killReason === undefined ? filesOf(this) : [];
      // Failing to explain an error must not hide it.
      if (files.length > 0) this.failedInput = await failedInputOf(this, files, error).catch(() => undefined);
    }
    if (this.killReason !== undefined) services.send({ type: 'stopping', attemptId });
    this.#actor.send(ending);
  }

  async #cleanUp(): Promise<void> {
    const { metrics, services } = this;
    if (this.#startedAt) {
      metrics.runTimeMs = Math.max(0, this.now() - this.#startedAt.wall - metrics.deserializeTimeMs);
      metrics.cpuTimeMs = Math.max(
        0,
        services.ports.clock.cpuNow() - this.#startedAt.cpu - metrics.deserializeCpuTimeMs,
      );
    }
    try {
      try {
        this.memory.releaseAll();
      } finally {
        await this.files.dispose();
      }
    } catch (error) {
      services.ports.warn(`Cleaning up after attempt ${this.attemptId} failed: ${messageOf(error)}`);
    }
    this.#holder.ambient = undefined;
    this.inputFile = NO_INPUT_FILE;
    this.code = undefined;
    this.origins = undefined;
    this.accumulators.closed = true;
    this.#actor.send({ type: 'cleanedUp' });
  }

  #report(): void {
    const { value, context } = this.#actor.getSnapshot();
    const report = reportOf(this, value as Outcome, context.errors, this.#product, this.#fetchFailure);
    this.#product = undefined;
    this.services.send({ type: 'ended', report });
  }

  #request(eventOf: (requestId: string) => TaskAttemptEvent): [requestId: string, answered: Promise<Answer>] {
    this.check();
    const requestId = `${this.attemptId}-${this.#requests++}`;
    const answered = new Promise<Answer>((resolve) => this.#answers.set(requestId, resolve));
    this.#actor.send(eventOf(requestId));
    return [requestId, answered];
  }

  async #awaitAnswer(answered: Promise<Answer>, onOtherAttempts: boolean): Promise<Answer> {
    const since = this.now();
    const isWaiting = this.#actor.getSnapshot().context.claims.some((claim) => !claim.held);
    const answer = await (onOtherAttempts && isWaiting ? this.memory.spillWhileAwaiting(answered) : answered);
    if (isWaiting) this.metrics.waitTimeMs += this.now() - since;
    // A grant that crossed with a kill is still the actor's claim, and goes back when the attempt cleans up.
    this.check();
    return answer;
  }

  #isLive(): boolean {
    return this.#actor.getSnapshot().hasTag('live');
  }

  /** Sends an event to the actor, unless the attempt has ended: by then the actor has given back all that it held. */
  #tell(event: TaskAttemptEvent): void {
    if (this.#isLive()) this.#actor.send(event);
  }

  #killed(): AbortError {
    this.#killError ??= new AbortError(`The attempt was killed: ${this.killReason}`);
    return this.#killError;
  }
}
