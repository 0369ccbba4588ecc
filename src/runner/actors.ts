import { createActor, toObserver } from 'xstate';
import type { Actor, AnyActorRef, AnyStateMachine, EventFromLogic, InputFrom, InspectionEvent } from 'xstate';
import type { TaskRunnerOptions } from './types.ts';

/** Starts the actors of one runner, and shows them to its inspector. Each is a root, as in the engine. */
export class Actors {
  readonly #inspect: ((event: InspectionEvent) => void) | undefined;
  #sender: AnyActorRef | undefined;

  constructor(inspector: TaskRunnerOptions['inspect']) {
    if (!inspector) return;
    const observer = toObserver(inspector);
    this.#inspect = (event) => {
      const sourceRef = this.#sender;
      this.#sender = undefined;
      try {
        observer.next!(sourceRef && event.type === '@xstate.event' ? { ...event, sourceRef } : event);
      } catch (error) {
        // It is called in the middle of a transition, where an error would stop the actor for good.
        console.warn("stagelet: the runner's inspector threw.", error);
      }
    };
  }

  start<Machine extends AnyStateMachine>(machine: Machine, subject: string, input: InputFrom<Machine>): Actor<Machine> {
    const options = { id: `${machine.id}:${subject}`, input, inspect: this.#inspect };
    return createActor(machine as AnyStateMachine, options).start() as Actor<Machine>;
  }

  /** Sends an event unless its receiver has ended. `from` is the actor that the inspector is to name as its sender. */
  send<Machine extends AnyStateMachine>(to: Actor<Machine>, event: EventFromLogic<Machine>, from?: AnyActorRef): void {
    if ((to as AnyActorRef).getSnapshot().status !== 'active') return;
    if (this.#inspect) this.#sender = from;
    to.send(event);
  }
}
