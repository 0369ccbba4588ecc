import { parseActorId, stateName } from './observation.ts';
import type { Observation } from './observation.ts';

/** One step of one actor. */
export interface StoryEntry {
  /** Milliseconds since the epoch. */
  readonly time: number;
  /** Such as `taskAttempt:k3x9…`. */
  readonly actorId: string;
  /** The type of the event that it received. */
  readonly event: string;
  /** The state that it was in afterwards, such as `live.running.waiting`. */
  readonly state: string;
}

type Transition = Extract<Observation, { kind: 'transition' }>;

const CAPACITY = 20_000;

/** The latest transitions of all actors. */
export class Stories {
  readonly #ring: Transition[] = [];
  #count = 0;

  record(observation: Observation): void {
    if (observation.kind === 'transition') this.#ring[this.#count++ % CAPACITY] = observation;
  }

  of(id: string): StoryEntry[] {
    const oldest = this.#count % CAPACITY;
    return [...this.#ring.slice(oldest), ...this.#ring.slice(0, oldest)]
      .filter(({ actorId }) => actorId === id || parseActorId(actorId).subject === id)
      .map(({ time, actorId, eventType, state }) => ({ time, actorId, event: eventType, state: stateName(state) }));
  }
}
