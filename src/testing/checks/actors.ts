import type { AnyActorRef, AnyMachineSnapshot, InspectionEvent } from 'xstate';
import type { TaskAttemptEvent, TaskAttemptInstruction } from '../../../machines/index.ts';
import { parseActorId, stateName } from '../../actors/observation.ts';
import type { MachineId } from '../../actors/observation.ts';
import { messageOf } from '../../protocol/errors.ts';
import type { Block } from '../../storage/block-store.ts';
import type { Report } from '../failure.ts';
import type { Place } from '../place.ts';
import { AttemptHistory } from './attempt.ts';
import { GateLedger, LockLedger } from './locks.ts';
import type { Ledger } from './locks.ts';

export interface Watched {
  readonly actor: AnyActorRef;
  readonly place: Place;
  readonly machineId: MachineId;
  readonly subject: string;
  readonly ledger?: Ledger;
  /** One event can take many microsteps, and only the first is its own. */
  isHandling: boolean;
}

/** Watches every actor from outside. */
export class ActorChecks {
  readonly #live = new Map<unknown, Watched>();
  readonly #histories = new Map<string, AttemptHistory>();
  readonly #blockOf: (place: Place, blockId: string) => Block | undefined;
  readonly #report: Report;

  constructor(blockOf: (place: Place, blockId: string) => Block | undefined, report: Report) {
    this.#blockOf = blockOf;
    this.#report = report;
  }

  /** The actors that have not ended, in processes that have not died. */
  get live(): Iterable<Watched> {
    return this.#live.values();
  }

  historyOf(attemptId: string): AttemptHistory {
    let history = this.#histories.get(attemptId);
    if (!history) this.#histories.set(attemptId, (history = new AttemptHistory(attemptId, this.#report)));
    return history;
  }

  inspect(place: Place, inspected: InspectionEvent): void {
    const actor = inspected.actorRef as AnyActorRef;
    const watched = this.#live.get(actor);
    switch (inspected.type) {
      case '@xstate.actor':
        return this.#watch(place, actor);
      case '@xstate.event':
        this.#live.get(inspected.sourceRef)?.ledger?.onReply(inspected.event as never);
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
        if (watched.machineId === 'taskAttempt') this.historyOf(watched.subject).onHandled(event as TaskAttemptEvent);
        return event.type === 'xstate.init' ? undefined : watched.ledger?.onHandled(event as never);
      }
      case '@xstate.snapshot':
        if (watched) watched.isHandling = false;
    }
  }

  afterStep(slots: number): void {
    const running: Place[] = [];
    for (const { actor, place, ledger, machineId, subject } of this.#live.values()) {
      if (place.frozen) this.#live.delete(actor);
      else if (machineId === 'taskAttempt' && this.historyOf(subject).isLaunched) {
        if (running.filter((other) => other === place).length >= slots)
          this.#report(`Attempt ${subject} runs on executor ${place.name}, which has no slot for it.`, subject);
        running.push(place);
      }
      if (place.frozen || !ledger) continue;
      ledger.afterStep();
      for (const owner of ledger.holders) {
        if (!this.#histories.get(owner)?.hasEnded) continue;
        const what = machineId === 'blockInfo' ? 'a lock on' : 'the gate of';
        this.#report(`Attempt ${owner} has ended, but still holds ${what} block ${subject}.`, owner, subject);
      }
    }
  }

  #watch(place: Place, actor: AnyActorRef): void {
    const { machineId, subject } = parseActorId(actor.id);
    const isTwin = (other: Watched): boolean =>
      other.place === place && other.machineId === machineId && other.subject === subject;
    if ([...this.#live.values()].some(isTwin)) this.#report(`${actor.id} is a second actor for ${subject}.`, subject);
    const ledger =
      machineId === 'blockInfo'
        ? new LockLedger(subject, actor, () => this.#blockOf(place, subject), this.#report)
        : machineId === 'loadingGate'
          ? new GateLedger(subject, this.#report)
          : undefined;
    this.#live.set(actor, { actor, place, machineId, subject, ledger, isHandling: false });
    const error = (thrown: unknown): void => this.#report(`${actor.id} threw: ${messageOf(thrown)}`, subject);
    // This subscriber is the first, so it hears of the end before the engine can start another actor for the subject.
    actor.subscribe({ error, complete: () => this.#live.delete(actor) });
    if (machineId !== 'taskAttempt') return;
    const history = this.historyOf(subject);
    actor.subscribe({ error, complete: () => history.onEnded(stateName(actor.getSnapshot().value)) });
    actor.on('*', (instruction: TaskAttemptInstruction) => history.onInstruction(instruction));
  }
}

const subjectOf = ({ id }: AnyActorRef): string => parseActorId(id).subject;
