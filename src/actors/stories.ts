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
const PAGE_CHARACTERS = 32_768;

/**
 * The latest transitions of all actors. They are kept in pages of text, since a string for each would live long enough
 * for the garbage collector to copy it twice.
 */
export class Stories {
  readonly #pages: { readonly steps: Steps; readonly count: number }[] = [];
  #pagedCount = 0;
  /** What is not yet on a page. */
  #latest: Steps[] = [];
  #latestCharacters = 0;

  record(seen: Observation | Steps): void {
    if (typeof seen === 'string') this.#add(seen);
    else if (seen.kind === 'transition') this.#add(stepOf(seen.actorId, seen.time, seen.eventType, seen.state));
  }

  #add(steps: Steps): void {
    this.#latest.push(steps);
    this.#latestCharacters += steps.length;
    if (this.#latestCharacters >= PAGE_CHARACTERS) this.#turnPage();
  }

  #turnPage(): void {
    const steps = this.#latest.join('\n');
    let count = 1;
    for (let at = steps.indexOf('\n'); at >= 0; at = steps.indexOf('\n', at + 1)) count++;
    this.#pages.push({ steps, count });
    this.#pagedCount += count;
    while (this.#pagedCount - this.#pages[0]!.count >= CAPACITY) this.#pagedCount -= this.#pages.shift()!.count;
    this.#latest = [];
    this.#latestCharacters = 0;
  }

  of(id: string): StoryEntry[] {
    return [...this.#pages.map(({ steps }) => steps), ...this.#latest]
      .flatMap((steps) => steps.split('\n'))
      .slice(-CAPACITY)
      .filter((step) => step.includes(id))
      .map(entryOf)
      .filter(({ actorId }) => actorId === id || parseActorId(actorId).subject === id);
  }
}

function entryOf(step: Steps): StoryEntry {
  const [time, event, state, ...actorId] = step.split(' ');
  return { time: Number(time), actorId: actorId.join(' '), event: event!, state: state! };
}
