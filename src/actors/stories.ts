import { parseActorId, stepOf, type Observation, type Steps } from './observation.ts';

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

const CAPACITY = 20_000;

/** The latest transitions of all actors. */
export class Stories {
  readonly #ring: Steps[] = [];
  #count = 0;

  record(seen: Observation | Steps): void {
    if (typeof seen === 'string') for (const step of seen.split('\n')) this.#add(step);
    else if (seen.kind === 'transition') this.#add(stepOf(seen.actorId, seen.time, seen.eventType, seen.state));
  }

  #add(step: Steps): void {
    this.#ring[this.#count % CAPACITY] = step;
    this.#count++;
  }

  of(id: string): StoryEntry[] {
    const oldest = this.#count % CAPACITY;
    return [...this.#ring.slice(oldest), ...this.#ring.slice(0, oldest)]
      .filter((step) => step.includes(id))
      .map(entryOf)
      .filter(({ actorId }) => actorId === id || parseActorId(actorId).subject === id);
  }
}

function entryOf(step: Steps): StoryEntry {
  const [time, event, state, ...actorId] = step.split(' ');
  return { time: Number(time), actorId: actorId.join(' '), event: event!, state: state! };
}
