import type { AnyActorRef, AnyMachineSnapshot, InspectionEvent } from 'xstate';
import type { TaskAttemptEvent, TaskAttemptInstruction } from '../../../machines/index.ts';
import { type MachineId, parseActorId, stateName } from '../../actors/observation.ts';
import { messageOf } from '../../protocol/errors.ts';
import type { Block } from '../../storage/block-store.ts';
import type { Report } from '../failure.ts';
import type { SimulatedProcess } from '../process.ts';
import { AttemptHistory } from './attempt.ts';
import { DriverChecks } from './driver.ts';
import { type BlockChecker, GateChecker, LockChecker } from './locks.ts';

export interface Watched {
  readonly actor: AnyActorRef;
  readonly process: SimulatedProcess;
  readonly machineId: MachineId;
  readonly subject: string;
  readonly checker?: BlockChecker;
  /** One event can take many microsteps, and only the first is its own. */
  isHandling: boolean;
}

/** Watches every actor from outside. */
export class ActorChecks {
  readonly #live = new Map<unknown, Watched>();
  readonly #histories = new Map<string, AttemptHistory>();
  readonly #blockOf: (process: SimulatedProcess, blockId: string) => Block | undefined;
  readonly #report: Report;
  readonly #driver: DriverChecks;

  constructor(blockOf: (process: SimulatedProcess, blockId: string) => Block | undefined, report: Report) {
    this.#blockOf = blockOf;
    this.#report = report;
    this.#driver = new DriverChecks(report);
  }

  /** The actors that have not ended, in processes that have not died, but for those that stand for executors. */
  get live(): Iterable<Watched> {
    return [...this.#live.values()].filter(({ machineId }) => machineId !== 'executor');
  }

  historyOf(attemptId: string): AttemptHistory {
    const history = this.#histories.get(attemptId) ?? new AttemptHistory(attemptId, this.#report);
    this.#histories.set(attemptId, history);
    return history;
  }

  inspect(process: SimulatedProcess, inspected: InspectionEvent): void {
    const actor = inspected.actorRef as AnyActorRef;
    const watched = this.#live.get(actor);
    switch (inspected.type) {
      case '@xstate.actor':
        return this.#watch(process, actor);
      case '@xstate.event':
        this.#live.get(inspected.sourceRef)?.checker?.onReply(inspected.event as never);
        if (!watched && actor.getSnapshot().status !== 'active') {
          this.#report(`${actor.id} was sent '${inspected.event.type}' after it had ended.`, subjectOf(actor));
        }
        return;
      case '@xstate.microstep': {
        const { event } = inspected;
        if (!watched || watched.isHandling) return;
        watched.isHandling = true;
        if (inspected._transitions.length === 0 && event.type !== 'xstate.init') {
          const state = stateName((inspected.snapshot as AnyMachineSnapshot).value);
          this.#report(`${actor.id} dropped '${event.type}', which ${state} does not handle.`, watched.subject);
        }
        if (watched.machineId === 'stageAttempt' && event.type === 'cancel') this.#driver.onCancelled(watched.subject);
        if (watched.machineId === 'taskAttempt') this.historyOf(watched.subject).onHandled(event as TaskAttemptEvent);
        return event.type === 'xstate.init' ? undefined : watched.checker?.onHandled(event as never);
      }
      case '@xstate.snapshot':
        if (watched) watched.isHandling = false;
    }
  }

  afterStep(slots: number): void {
    this.#driver.afterStep();
    const running: SimulatedProcess[] = [];
    for (const { actor, process, checker, machineId, subject } of this.#live.values()) {
      if (process.frozen) this.#live.delete(actor);
      else if (machineId === 'taskAttempt' && this.historyOf(subject).isLaunched) {
        if (running.filter((other) => other === process).length >= slots)
          this.#report(`Attempt ${subject} runs on executor ${process.name}, which has no slot for it.`, subject);
        running.push(process);
      }
      if (process.frozen || !checker) continue;
      checker.afterStep();
      for (const owner of checker.holders) {
        if (!this.#histories.get(owner)?.hasEnded) continue;
        const what = machineId === 'blockInfo' ? 'a lock on' : 'the gate of';
        this.#report(`Attempt ${owner} has ended, but still holds ${what} block ${subject}.`, owner, subject);
      }
    }
  }

  #watch(process: SimulatedProcess, actor: AnyActorRef): void {
    const { machineId, subject } = parseActorId(actor.id);
    const isTwin = (other: Watched): boolean =>
      other.process === process && other.machineId === machineId && other.subject === subject;
    if ([...this.#live.values()].some(isTwin)) this.#report(`${actor.id} is a second actor for ${subject}.`, subject);
    const checker =
      machineId === 'blockInfo'
        ? new LockChecker(subject, actor, () => this.#blockOf(process, subject), this.#report)
        : machineId === 'loadingGate'
          ? new GateChecker(subject, this.#report)
          : undefined;
    this.#live.set(actor, { actor, process, machineId, subject, checker, isHandling: false });
    const error = (thrown: unknown): void => this.#report(`${actor.id} threw: ${messageOf(thrown)}`, subject);
    // This subscriber is the first, so it hears of the end before the engine can start another actor for the subject.
    actor.subscribe({ error, complete: () => this.#live.delete(actor) });
    // The glue answers whoever a closed gate has left waiting, so no later step would show that.
    if (machineId === 'loadingGate') actor.subscribe({ error, complete: () => checker!.afterStep() });
    if (machineId === 'task') this.#driver.watchTask(actor, subject);
    if (machineId === 'stageAttempt') this.#driver.watchStageAttempt(actor, subject);
    if (machineId !== 'taskAttempt') return;
    const history = this.historyOf(subject);
    actor.subscribe({ error, complete: () => history.onEnded(stateName(actor.getSnapshot().value)) });
    actor.on('*', (instruction: TaskAttemptInstruction) => history.onInstruction(instruction));
  }
}

const subjectOf = ({ id }: AnyActorRef): string => parseActorId(id).subject;
