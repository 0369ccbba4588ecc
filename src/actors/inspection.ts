import type { AnyActorRef, AnyMachineSnapshot, AnyStateMachine, InspectionEvent } from 'xstate';
import { MACHINES } from './machines.ts';
import { parseActorId, type Observation } from './observation.ts';

/** Stands for an actor that may live in another process. It can be looked at, but not sent to. */
class ActorStub {
  readonly id: string;
  /** xstate's own session ids count from zero in every process, so the actor's id serves instead. */
  readonly sessionId: string;
  readonly logic: AnyStateMachine | undefined;
  readonly src: AnyStateMachine | undefined;
  readonly _parent: ActorStub | undefined;
  snapshot: AnyMachineSnapshot | undefined;

  constructor(id: string, parent?: ActorStub) {
    this.id = id;
    this.sessionId = id;
    this.logic = MACHINES[parseActorId(id).machineId];
    this.src = this.logic;
    this._parent = parent;
  }

  getSnapshot(): unknown {
    return this.snapshot ?? { status: 'active' };
  }

  toJSON(): { id: string } {
    return { id: this.id };
  }
}

/** Turns the observations of every process back into xstate's inspection events. */
export class Inspection {
  readonly #next: (event: InspectionEvent) => void;
  readonly #rootId: string;
  /** The live actors of each process, by its executor's id. The driver's own are under the empty string. */
  readonly #actors = new Map<string, Map<string, ActorStub>>();

  constructor(rootId: string, next: (event: InspectionEvent) => void) {
    this.#rootId = rootId;
    this.#next = next;
  }

  replay(place: string, observation: Observation): void {
    const local = this.#actors.get(place) ?? new Map<string, ActorStub>();
    this.#actors.set(place, local);
    const { actorId } = observation;
    if (observation.kind === 'created') {
      const { parentId } = observation;
      local.set(actorId, new ActorStub(actorId, parentId === undefined ? undefined : this.#find(parentId)));
    }
    const actor = local.get(actorId);
    if (!actor) return;
    const common = { rootId: this.#rootId, actorRef: actor as unknown as AnyActorRef };
    if (observation.kind === 'created') this.#next({ type: '@xstate.actor', ...common });
    else if (observation.kind === 'received') {
      const { sourceId, event } = observation;
      const sourceRef = sourceId === undefined ? undefined : (this.#find(sourceId) as unknown as AnyActorRef);
      this.#next({ type: '@xstate.event', ...common, sourceRef, event });
    } else {
      const { event, context, done } = observation.detail;
      actor.snapshot = actor.logic!.resolveState({ value: observation.state, context });
      if (done) local.delete(actorId);
      this.#next({ type: '@xstate.snapshot', ...common, event, snapshot: actor.snapshot });
    }
  }

  forget(place: string): void {
    this.#actors.delete(place);
  }

  #find(actorId: string): ActorStub {
    for (const actors of this.#actors.values()) {
      const actor = actors.get(actorId);
      if (actor) return actor;
    }
    return new ActorStub(actorId);
  }
}
