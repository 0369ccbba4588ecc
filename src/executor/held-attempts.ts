import { TurnoverMap } from '../actors/turnover-map.ts';
import type { AttemptActor } from '../glue/attempt-glue.ts';
import type { Cancel, Clock } from '../ports/index.ts';
import type { Settings } from '../protocol/settings.ts';

interface Held {
  readonly actor: AttemptActor;
  /** The driver counts on it not beginning after this time. */
  readonly until: number;
  launch(): void;
}

/** Gives an executor's slots, as they come free, to the attempts that the driver sent ahead, oldest first. */
export class HeldAttempts {
  readonly #settings: Settings;
  readonly #clock: Clock;
  readonly #hasFreeSlot: () => boolean;
  readonly #queue = new TurnoverMap<string, Held>();
  #cancelExpiry: Cancel | undefined;
  #lastTurnAt = 0;
  #isYielding = false;

  constructor(settings: Settings, clock: Clock, hasFreeSlot: () => boolean) {
    this.#settings = settings;
    this.#clock = clock;
    this.#hasFreeSlot = hasFreeSlot;
  }

  add(held: Held): void {
    this.#queue.set(held.actor.id, held);
  }

  /** To be called when the event loop has just had a turn. */
  readonly afterTurn = (): void => {
    this.#lastTurnAt = this.#clock.now();
    this.#isYielding = false;
    this.advance();
  };

  advance(): void {
    for (const { actor, until, launch } of this.#queue.values()) {
      const now = this.#clock.now();
      const isHeld = actor.getSnapshot().status === 'active';
      if (isHeld && now < until) {
        if (!this.#hasFreeSlot()) return this.#expireIn(until - now);
        // A run of short attempts must let kills and block requests through, as one long attempt does.
        if (now - this.#lastTurnAt > this.#settings.yieldIntervalMs) return this.#yield();
      }
      this.#queue.delete(actor.id);
      if (isHeld && now < until) launch();
      else if (isHeld) actor.send({ type: 'expire' });
    }
    this.#cancelExpiry?.();
    this.#cancelExpiry = undefined;
  }

  #expireIn(delayMs: number): void {
    this.#cancelExpiry ??= this.#clock.after(Math.ceil(delayMs), () => {
      this.#cancelExpiry = undefined;
      this.afterTurn();
    });
  }

  #yield(): void {
    if (!this.#isYielding) this.#clock.soon(this.afterTurn);
    this.#isYielding = true;
  }
}
