import type { LineOf } from '../../log.ts';

/** One event reaching one actor. It has no `state` if the actor has not dealt with it, or never did. */
export interface Step {
  /** Its place in the log, which follows cause and effect even where the clocks of two processes do not. */
  readonly index: number;
  readonly time: number;
  readonly actor: Actor;
  readonly sourceId: string | undefined;
  readonly event: { readonly type: string };
  state?: string;
  context?: object;
}

export interface Note {
  readonly index: number;
  readonly time: number;
  readonly text: string;
}

export interface Actor {
  readonly actorId: string;
  readonly machineId: string;
  /** The id of its task, attempt or block. */
  readonly subject: string;
  parentId?: string;
  executorId?: string;
  steps: Step[];
  /** The last step that it dealt with. */
  latest?: Step;
  done: boolean;
}

export const MAX_STEPS = 600_000;

/** The step that left an actor in the state that it had at some place in the log. */
export function stepAt(actor: Actor | undefined, index: number): Step | undefined {
  return actor?.steps.findLast((step) => step.index <= index && step.state !== undefined);
}

export function isDuring({ steps, done }: Actor, index: number): boolean {
  return index >= (steps[0]?.index ?? 0) && (!done || index <= steps.at(-1)!.index);
}

/** Every actor, and the messages among them. */
export class Actors {
  readonly all = new Map<string, Actor>();
  steps: (Step | Note)[] = [];
  hasDropped = false;
  #count = 0;

  create({ actorId, parentId, executorId }: LineOf<'actor'>): void {
    Object.assign(this.#actorOf(actorId), { parentId, executorId });
  }

  send({ actorId, time, sourceId, event }: Omit<LineOf<'message'>, 'type'>): Step {
    const actor = this.#actorOf(actorId);
    const step = { index: this.#count++, time, actor, sourceId, event, state: undefined, context: undefined };
    actor.steps.push(step);
    if (this.steps.push(step) > MAX_STEPS) this.#dropOldest();
    return step;
  }

  /** An actor deals with its messages in order, so this belongs to the first one since its last transition. */
  move({ actorId, time, eventType, state, context, done }: LineOf<'transition'>): Actor {
    const actor = this.#actorOf(actorId);
    const since = actor.latest ? actor.steps.lastIndexOf(actor.latest) + 1 : 0;
    const step =
      actor.steps.slice(since).find(({ event }) => event.type === eventType) ??
      this.send({ actorId, time, event: { type: eventType } });
    step.state = state;
    step.context = context;
    actor.latest = step;
    actor.done = done === true;
    return actor;
  }

  note({ time, text }: LineOf<'note'>): void {
    this.steps.push({ index: this.#count++, time, text });
  }

  loseExecutor({ executorId }: LineOf<'executorLost'>): void {
    for (const actor of this.all.values()) if (actor.executorId === executorId) actor.done = true;
  }

  /** An actor, those that it exchanged messages with, and the attempts that met it at a lock or a gate. */
  around(centre: Actor, limit: number): Actor[] {
    // The latest first, since they are the ones to keep when there are too many.
    const partnersOf = ({ parentId, steps }: Pick<Actor, 'parentId' | 'steps'>): Actor[] => {
      const ids = steps.toReversed().flatMap(({ sourceId, event }) => {
        const { actor, attemptId } = event as { actor?: string; attemptId?: string };
        return [sourceId, actor, attemptId && `taskAttempt:${attemptId}`];
      });
      return [...new Set([parentId, ...ids])].flatMap((id) => this.all.get(id!) ?? []);
    };
    const near = partnersOf(centre);
    // A gate is short-lived, so all who came to it matter. A lock may outlive thousands of readers.
    const far = near.flatMap((actor) => {
      if (centre.machineId === 'task' || actor.machineId === 'loadingGate') return partnersOf(actor);
      if (actor.machineId !== 'blockInfo') return [];
      return partnersOf({ steps: actor.steps.filter(({ index }) => isDuring(centre, index)) });
    });
    return [...new Set([centre, ...near, ...far])].slice(0, limit);
  }

  #actorOf(actorId: string): Actor {
    let actor = this.all.get(actorId);
    if (!actor) {
      const [machineId = '', subject = ''] = actorId.split(/[:@]/);
      this.all.set(actorId, (actor = { actorId, machineId, subject, steps: [], done: false }));
    }
    return actor;
  }

  #dropOldest(): void {
    this.hasDropped = true;
    this.steps = this.steps.slice(MAX_STEPS / 4);
    const oldest = this.steps[0]!.index;
    for (const actor of this.all.values()) {
      if ((actor.steps[0]?.index ?? 0) >= oldest) continue;
      actor.steps = actor.steps.filter((step) => step.index >= oldest || (step === actor.latest && !actor.done));
      if (actor.steps.length === 0) this.all.delete(actor.actorId);
    }
  }
}
