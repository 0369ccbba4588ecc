import type { LineOf } from '../../log.ts';

/** One event reaching one actor. It has no `state` if the actor has not dealt with it, or never did. */
export interface Step {
  /** Its place in the log, which follows cause and effect even where the clocks of two processes do not. */
  readonly index: number;
  readonly time: number;
  readonly actor: Actor;
  readonly sourceId: string | undefined;
  readonly event: { readonly type: string };
  /** What a tour says about it. */
  readonly caption: string | undefined;
  state?: string;
  context?: object;
  /** The ids of the transitions that it led to. Older logs do not have them. */
  taken?: readonly string[];
  /** The actor went with its executor. No machine has this event or its state, as the actor had no time to act. */
  isLoss?: true;
}

/** A fault: one that the simulator caused, a check of its that failed, or the loss of an executor. */
export interface Note {
  readonly index: number;
  readonly time: number;
  readonly text: string;
  /** The ids of the tasks, attempts and blocks that it is about. */
  readonly subjects: readonly string[];
  readonly failedCheck?: true;
}

export interface Actor {
  readonly actorId: string;
  readonly machineId: string;
  /** The id of its task, attempt or block. */
  readonly subject: string;
  parentId?: string;
  executorId?: string;
  /** Of an attempt, the actor of the commit right that it claimed. */
  commitRightId?: string;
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

export const isBusy = ({ done, latest }: Actor): boolean => !done && latest?.state !== 'free';

export function isDuring({ steps, done }: Actor, index: number): boolean {
  return index >= (steps[0]?.index ?? 0) && (!done || index <= steps.at(-1)!.index);
}

/** Every actor, and the messages among them. */
export class Actors {
  readonly all = new Map<string, Actor>();
  steps: (Step | Note)[] = [];
  notes: Note[] = [];
  hasDropped = false;
  /** It rises with every change to the steps. */
  revision = 0;
  #count = 0;

  create({ actorId, parentId, executorId }: LineOf<'actor'>): void {
    Object.assign(this.#actorOf(actorId), { parentId, executorId });
  }

  send({ actorId, time, sourceId, event, caption }: Omit<LineOf<'message'>, 'type'>): Step {
    const actor = this.#actorOf(actorId);
    const outcome = { state: undefined, context: undefined, taken: undefined };
    const step = { index: this.#count++, time, actor, sourceId, event, caption, ...outcome };
    this.revision++;
    actor.steps.push(step);
    if (actor.machineId === 'commitRight' && event.type === 'claim') {
      const claimant = this.all.get(`taskAttempt:${(event as { attemptId?: string }).attemptId}`);
      if (claimant) claimant.commitRightId = actorId;
    }
    if (this.steps.push(step) > MAX_STEPS) this.#dropOldest();
    return step;
  }

  /** An actor deals with its messages in order, so this belongs to the first one since its last transition. */
  move({ actorId, time, eventType, state, taken, context, done }: LineOf<'transition'>): Actor {
    const actor = this.#actorOf(actorId);
    const since = actor.latest ? actor.steps.lastIndexOf(actor.latest) + 1 : 0;
    const step =
      actor.steps.slice(since).find(({ event }) => event.type === eventType) ??
      this.send({ actorId, time, event: { type: eventType } });
    step.state = state;
    step.context = context;
    step.taken = taken;
    actor.latest = step;
    actor.done = done === true;
    this.revision++;
    if (done) this.#dropOwnSupersede(actor);
    // A loss is logged only of a worker's executor, and only until the context stops. An idle lock has nothing to end.
    if (done && actor.machineId === 'executor') this.#endActorsOf(actor.subject, time, isBusy);
    return actor;
  }

  note({ time, text, subjects = [], failedCheck }: Omit<LineOf<'note'>, 'type'>): void {
    const note = { index: this.#count++, time, text, subjects, failedCheck };
    this.revision++;
    this.steps.push(note);
    this.notes.push(note);
  }

  loseExecutor({ executorId, time, reason }: LineOf<'executorLost'>): void {
    this.note({ time, text: `Executor ${executorId} ${reason}.`, subjects: [executorId] });
    this.#endActorsOf(executorId, time, ({ done }) => !done);
  }

  /** An actor, those that it exchanged messages with, and the attempts that met it at a lock, a gate or a commit right. */
  around(centre: Actor): Actor[] {
    const partnersOf = ({
      parentId,
      commitRightId,
      steps,
    }: Pick<Actor, 'parentId' | 'commitRightId' | 'steps'>): Actor[] => {
      const ids = steps.flatMap(({ sourceId, event }) => {
        const { actor, attemptId } = event as { actor?: string; attemptId?: string };
        return [sourceId, actor, attemptId && `taskAttempt:${attemptId}`];
      });
      return [...new Set([parentId, commitRightId, ...ids])].flatMap((id) => this.all.get(id!) ?? []);
    };
    const near = partnersOf(centre);
    // A gate is short-lived, so all who came to it matter. A lock may outlive thousands of readers.
    const far = near.flatMap((actor) => {
      if (centre.machineId === 'task' || ['loadingGate', 'commitRight'].includes(actor.machineId))
        return partnersOf(actor);
      if (actor.machineId !== 'blockInfo') return [];
      return partnersOf({ steps: actor.steps.filter(({ index }) => isDuring(centre, index)) });
    });
    return [...new Set([centre, ...near, ...far])];
  }

  #endActorsOf(executorId: string, time: number, isAffected: (actor: Actor) => boolean): void {
    for (const actor of this.all.values()) {
      if (actor.executorId !== executorId || !isAffected(actor)) continue;
      const step = this.send({ actorId: actor.actorId, time, event: { type: 'executorLost' } });
      step.state = 'lost';
      step.isLoss = true;
      actor.latest = step;
      actor.done = true;
    }
  }

  /**
   * The success of a stage's last task ends the stage attempt, which then tells every task so, that one included. The
   * task has ended before it could read this echo of its own success, so that is no step of its life.
   */
  #dropOwnSupersede({ steps, latest }: Actor): void {
    const last = steps.at(-1)!;
    if (last === latest || last.event.type !== 'supersede') return;
    steps.pop();
    const place = this.steps.lastIndexOf(last);
    if (place >= 0) this.steps.splice(place, 1);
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
    this.notes = this.notes.filter(({ index }) => index >= oldest);
    for (const actor of this.all.values()) {
      if ((actor.steps[0]?.index ?? 0) >= oldest) continue;
      actor.steps = actor.steps.filter((step) => step.index >= oldest || (step === actor.latest && !actor.done));
      if (actor.steps.length === 0) this.all.delete(actor.actorId);
    }
  }
}
