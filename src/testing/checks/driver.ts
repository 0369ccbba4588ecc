import type { AnyActorRef, AnyMachineSnapshot } from 'xstate';
import type { StageAttemptInstruction, TaskInstruction } from '../../../machines/index.ts';
import type { Report } from '../failure.ts';

/** Keeps its own history of what one Task actor has asked for, and holds each instruction to it. */
class TaskChecker {
  readonly #actor: AnyActorRef;
  readonly #taskId: string;
  readonly #report: Report;
  /** By id, the timers that run, with the attempt whose grace period each measures. */
  readonly #timers = new Map<string, string | undefined>();
  /** The attempts that were killed, and have not ended. */
  readonly #killed = new Set<string>();
  /** The attempts whose executor is being replaced. */
  readonly #replaced = new Set<string>();
  #previous: TaskInstruction | undefined;

  constructor(actor: AnyActorRef, taskId: string, report: Report) {
    this.#actor = actor;
    this.#taskId = taskId;
    this.#report = report;
    actor.on('*', (instruction: TaskInstruction) => this.#onInstruction(instruction));
  }

  get isDecided(): boolean {
    return this.#isIn('draining');
  }

  /** A killed attempt may be deaf, so something must always be under way that ends it. */
  afterStep(): void {
    for (const attemptId of this.#killed) {
      if (!this.#replaced.has(attemptId) && ![...this.#timers.values()].includes(attemptId))
        this.#fail(`has killed attempt ${attemptId}, and would wait for it for ever`);
    }
  }

  onEnded(): void {
    for (const timerId of this.#timers.keys()) this.#fail(`has ended, but its timer '${timerId}' still runs`);
  }

  #onInstruction(instruction: TaskInstruction): void {
    const previous = this.#previous;
    this.#previous = instruction;
    switch (instruction.type) {
      case 'startTimer': {
        const { timerId, event } = instruction;
        return void this.#timers.set(timerId, event.type === 'overdue' ? event.attemptId : undefined);
      }
      case 'cancelTimer':
        return void this.#timers.delete(instruction.timerId);
      case 'killAttempt':
        return void this.#killed.add(instruction.attemptId);
      case 'replaceExecutor':
        return void this.#replaced.add(instruction.attemptId);
      case 'claimCommit':
        if (this.#killed.has(instruction.attemptId))
          this.#fail(`lets attempt ${instruction.attemptId} commit after killing it`);
        return;
      case 'endAttempt': {
        const { attemptId, outcome } = instruction;
        if (outcome === 'lost' && this.#killed.has(attemptId))
          this.#fail(`counts attempt ${attemptId}, which it killed, as lost`);
        return void this.#killed.delete(attemptId);
      }
      case 'enqueue':
        if (previous?.type === 'endAttempt' && previous.outcome === 'commitDenied' && this.#isIn('pending'))
          this.#fail('tries again at once after a denied commit');
    }
  }

  #isIn(state: string): boolean {
    return (this.#actor.getSnapshot() as AnyMachineSnapshot).matches(state);
  }

  #fail(problem: string): void {
    this.#report(`Task ${this.#taskId} ${problem}.`, this.#taskId);
  }
}

/** Watches the driver's tasks, and holds each stage attempt to what has become of its own. */
export class DriverChecks {
  /** The live tasks, by id. */
  readonly #tasks = new Map<string, TaskChecker>();
  /** The stage attempts that have been cancelled, and have not ended. */
  readonly #cancelled = new Set<string>();
  readonly #report: Report;

  constructor(report: Report) {
    this.#report = report;
  }

  watchTask(actor: AnyActorRef, taskId: string): void {
    const checker = new TaskChecker(actor, taskId, this.#report);
    this.#tasks.set(taskId, checker);
    const complete = (): void => {
      this.#tasks.delete(taskId);
      checker.onEnded();
    };
    actor.subscribe({ complete, error: () => {} });
  }

  watchStageAttempt(actor: AnyActorRef, id: string): void {
    let ends = 0;
    actor.on('*', ({ type }: StageAttemptInstruction) => {
      if (type === 'announceEnd') ends++;
    });
    const complete = (): void => {
      this.#cancelled.delete(id);
      if (ends !== 1) this.#report(`Stage attempt ${id} announced its end ${ends} times.`, id);
      for (const [taskId] of this.#tasksOf(id))
        this.#report(`Stage attempt ${id} is done before task ${taskId}.`, id, taskId);
    };
    actor.subscribe({ complete, error: () => {} });
  }

  onCancelled(stageAttemptId: string): void {
    this.#cancelled.add(stageAttemptId);
  }

  afterStep(): void {
    for (const task of this.#tasks.values()) task.afterStep();
    for (const id of this.#cancelled) {
      for (const [taskId, { isDecided }] of this.#tasksOf(id))
        if (!isDecided) this.#report(`Task ${taskId} goes on, though its stage attempt was cancelled.`, id, taskId);
    }
  }

  #tasksOf(stageAttemptId: string): [string, TaskChecker][] {
    return [...this.#tasks].filter(([taskId]) => taskId.startsWith(`${stageAttemptId}.`));
  }
}
