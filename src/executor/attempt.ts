import type {
  Answer,
  CallbackKind,
  Claim,
  Outcome,
  TaskAttemptEvent,
  TaskAttemptInstruction,
  TaskAttemptOutput,
} from '../../machines/index.ts';
import { checkValue, isFunction } from '../check/index.ts';
import { AttemptGlue, type AttemptActor } from '../glue/attempt-glue.ts';
import type { Origins } from '../pipeline/origins.ts';
import { ReadPosition } from '../pipeline/read-position.ts';
import { messageOf } from '../protocol/errors.ts';
import type { FailedInput, FetchFailure, TaskDescription } from '../protocol/messages.ts';
import { emptyMetrics } from '../protocol/metrics.ts';
import type { Settings } from '../protocol/settings.ts';
import type { RunningTask } from '../storage/running-task.ts';
import { OpenFiles } from '../storage/scratch.ts';
import { TaskMemory } from '../storage/task-memory.ts';
import { AttemptContext, BarrierAttemptContext, NO_INPUT_FILE } from './attempt-context.ts';
import type { StageCode } from './code-store.ts';
import { runInside, type AmbientHolder, type InputFile, type TaskContext } from './task-context.ts';
import { failedInputOf, filesOf } from './failed-input.ts';
import { AttemptAccumulators } from './accumulators.ts';
import { reportOf, type Product } from './report.ts';
import type { ExecutorServices } from './services.ts';

type Callback = (...args: unknown[]) => unknown;

/** An attempt on an executor. To what any attempt has, it adds memory, files, metrics and reports to the driver. */
export class Attempt extends AttemptGlue implements RunningTask {
  readonly description: TaskDescription;
  readonly services: ExecutorServices;
  readonly settings: Settings;
  readonly metrics = emptyMetrics();
  readonly position = new ReadPosition(this.metrics);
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
  readonly #body: (attempt: Attempt) => Promise<Product>;
  readonly #holder: AmbientHolder = { ambient: undefined };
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
    super(actor);
    this.#body = body;
    this.description = description;
    this.services = services;
    this.settings = services.settings;
    this.files = new OpenFiles(services.scratch);
    this.memory = new TaskMemory(this, services.blocks.store.pools);
    this.context = description.barrier ? new BarrierAttemptContext(this) : new AttemptContext(this);
  }

  now(): number {
    return this.services.ports.clock.now();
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

  failFetch(failure: FetchFailure, error: Error): never {
    this.check();
    this.#fetchFailure ??= { failure, error };
    this.tell({ type: 'fetchFailed' });
    throw error;
  }

  /** Asks the driver for the sole right to offer this partition's output. */
  async claimCommit(): Promise<void> {
    const asked = this.services.driver.ask('canCommit', { attemptId: this.attemptId });
    if (await this.wait('driver', 'permission to commit', asked)) return;
    this.tell({ type: 'commitDenied' });
    throw new Error('Another attempt has the right to commit this partition.');
  }

  addCallback(kind: CallbackKind, callback: Callback): void {
    checkValue(`The argument of ${kind === 'failure' ? 'onFailure' : 'onCompletion'}()`, callback, isFunction);
    this.register(kind, (error) => (kind === 'failure' ? callback(error, this.context) : callback(this.context)));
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

  protected override perform(instruction: TaskAttemptInstruction): void {
    const { context, accumulators, services } = this;
    if (instruction.type === 'setUp') this.#holder.ambient = { context, accumulators, lasting: services.lasting };
    runInside(this.#holder, () => super.perform(instruction));
  }

  protected async runBody(): Promise<void> {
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
    this.actor.send(ending);
  }

  protected async cleanUp(): Promise<void> {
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
    this.actor.send({ type: 'cleanedUp' });
  }

  protected report({ outcome, errors }: TaskAttemptOutput): void {
    const report = reportOf(this, outcome as Outcome, errors, this.#product, this.#fetchFailure);
    this.#product = undefined;
    this.services.send({ type: 'ended', report });
  }

  protected lateCallbackThrew(error: unknown): void {
    this.services.ports.warn(`A callback that was added after its attempt had ended threw: ${messageOf(error)}`);
  }

  protected async awaitAnswer(answered: Promise<Answer>, kind: Claim['kind']): Promise<Answer> {
    const since = this.now();
    const isWaiting = this.actor.getSnapshot().context.claims.some((claim) => !claim.held);
    const isOnOtherAttempts = kind === 'lock' || kind === 'gate' || kind === 'barrier';
    const answer = await (isOnOtherAttempts && isWaiting ? this.memory.spillWhileAwaiting(answered) : answered);
    if (isWaiting) this.metrics.waitTimeMs += this.now() - since;
    return answer;
  }
}
