import { Actor, createActor } from 'xstate';
import type {
  AnyActorRef,
  AnyActorScope,
  AnyMachineSnapshot,
  AnyStateMachine,
  EventFromLogic,
  EventObject,
  InputFrom,
  InspectionEvent,
} from 'xstate';
import type { Ports } from '../ports/index.ts';
import { actorIdOf, stepOf, transitionIdOf } from './observation.ts';
import type { MachineId, Observation, PlainEvent, Steps } from './observation.ts';

/** What was thrown may hold records or captured values, so observers get only its kind. */
const describeThrown = (thrown: unknown): string => (thrown instanceof Error ? String(thrown.name) : typeof thrown);

/** A copy of a context or event, with actors as their ids. */
function toPlain(value: unknown, name?: string): unknown {
  if (name === 'error') return describeThrown(value);
  if (name === 'errors') return (value as unknown[]).map(describeThrown);
  if (typeof value !== 'object' || value === null) return value;
  if (value instanceof Actor) return value.id;
  if (Array.isArray(value)) return value.map((item) => toPlain(item));
  const copy: Record<string, unknown> = { ...value };
  for (const key in copy) copy[key] = toPlain(copy[key], key);
  return copy;
}

/**
 * Starts the actors of one process and reports what they do, as the plain data of `observation.ts`. On the driver,
 * `stories.ts` keeps the latest reports and `inspection.ts` turns them back into xstate's inspection events.
 *
 * Every actor is a root, since the cost of N children of one xstate actor grows as N².
 */
export class ActorHost {
  readonly #ports: Ports;
  readonly #inDetail: boolean;
  readonly #report: (seen: Observation | Steps) => void;
  readonly #reporting = new Map<AnyStateMachine, AnyStateMachine>();
  /** By actor, the transitions that it has taken for the event that it is dealing with. */
  readonly #taken = new Map<string, string[]>();
  #parentId: string | undefined;
  #remoteSourceId: string | undefined;

  constructor(ports: Ports, inDetail: boolean, report: (seen: Observation | Steps) => void) {
    this.#ports = ports;
    this.#inDetail = inDetail;
    this.#report = report;
  }

  start<Machine extends AnyStateMachine>(
    machine: Machine,
    subject: string,
    input: InputFrom<Machine>,
    parentId?: string,
  ): Actor<Machine> {
    this.#parentId = parentId;
    const id = actorIdOf(machine.id as MachineId, subject);
    const actor = this.#inDetail
      ? createActor(machine as AnyStateMachine, { id, input, inspect: this.#inspect })
      : createActor(this.#withReports(machine), { id, input });
    return actor.start() as Actor<Machine>;
  }

  /** Delivers an event that an actor in another process sent, so that observers learn who that was. */
  deliver<Machine extends AnyStateMachine>(
    actor: Actor<Machine>,
    event: EventFromLogic<Machine>,
    sourceId: string | undefined,
  ): void {
    this.#remoteSourceId = sourceId;
    actor.send(event);
  }

  /** Wraps a machine so that it reports its transitions. That is cheaper than inspection, which reports every action. */
  #withReports(machine: AnyStateMachine): AnyStateMachine {
    const known = this.#reporting.get(machine);
    if (known) return known;
    const report = (next: AnyMachineSnapshot, eventType: string, { id }: AnyActorScope): AnyMachineSnapshot => {
      this.#report(stepOf(id, this.#ports.clock.now(), eventType, next.value));
      return next;
    };
    const logic = Object.create(machine) as AnyStateMachine;
    logic.getInitialSnapshot = (scope, input) => report(machine.getInitialSnapshot(scope, input), 'xstate.init', scope);
    logic.transition = (snapshot, event, scope) =>
      report(machine.transition(snapshot, event, scope), event.type, scope);
    this.#reporting.set(machine, logic);
    return logic;
  }

  readonly #inspect = (inspected: InspectionEvent): void => {
    this.#ports.inspect?.(inspected);
    const { type } = inspected;
    if (type === '@xstate.action') return;
    const actorId = (inspected.actorRef as AnyActorRef).id;
    const taken = this.#taken.get(actorId) ?? [];
    if (type === '@xstate.microstep') {
      this.#taken.set(actorId, [...taken, ...inspected._transitions.map(transitionIdOf)]);
      return;
    }
    const time = this.#ports.clock.now();
    const plain = (event: EventObject): PlainEvent => toPlain(event) as PlainEvent;
    if (type === '@xstate.actor') this.#report({ kind: 'created', actorId, time, parentId: this.#parentId });
    if (type === '@xstate.event') {
      const sourceId = (inspected.sourceRef as AnyActorRef | undefined)?.id ?? this.#remoteSourceId;
      this.#remoteSourceId = undefined;
      this.#report({ kind: 'received', actorId, time, sourceId, event: plain(inspected.event) });
    }
    if (type === '@xstate.snapshot') {
      const { value: state, context, status } = inspected.snapshot as AnyMachineSnapshot;
      const done = status !== 'active';
      const detail = { event: plain(inspected.event), context: toPlain(context) as object, done, taken };
      this.#taken.delete(actorId);
      this.#report({ kind: 'transition', actorId, time, eventType: inspected.event.type, state, detail });
    }
  };
}
