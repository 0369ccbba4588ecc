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
const ECHOES = ['supersede', 'cancel'];

/** The step that left an actor in the state that it had at some place in the log. */
export function stepAt(actor: Actor | undefined, index: number): Step | undefined {
  return actor?.steps.findLast((step) => step.index <= index && step.state !== undefined);
}

export const hasEndedWith = (step: Step): boolean => step.actor.done && step === step.actor.latest;

/** A lock lives as long as its block, but is at work only while somebody has it. */
export const isBusyAfter = (step: Step): boolean => !hasEndedWith(step) && step.state !== 'free';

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
  readonly #lostExecutors = new Set<string>();

  create({ actorId, parentId, executorId }: LineOf<'actor'>): void {
    const actor = Object.assign(this.#actorOf(actorId), { parentId, executorId });
    // The driver's own executor keeps its id when it is replaced.
    if (actor.machineId === 'executor') this.#lostExecutors.delete(actor.subject);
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
    if (done && actor.machineId === 'task') this.#dropEchoes(actor);
    if (done && actor.machineId === 'executor') this.#endExecutor(actor.subject, time, context);
    return actor;
  }

  note({ time, text, subjects = [], failedCheck }: Omit<LineOf<'note'>, 'type'>): void {
    const note = { index: this.#count++, time, text, subjects, failedCheck };
    this.revision++;
    this.steps.push(note);
    this.notes.push(note);
  }

  loseExecutor({ executorId, time, reason }: Omit<LineOf<'executorLost'>, 'type'>): void {
    if (this.#lostExecutors.has(executorId)) return;
    this.#lostExecutors.add(executorId);
    this.note({ time, text: `Executor ${executorId} ${reason}.` });
    const event = { type: 'executorLost', reason };
    for (const actor of this.all.values()) {
      if (actor.executorId !== executorId || actor.done) continue;
      actor.latest = Object.assign(this.send({ actorId: actor.actorId, time, event }), { state: 'lost', isLoss: true });
      actor.done = true;
    }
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

  /** No `executorLost` follows for the driver's own executor, or once the context is stopping, but work may go with those too. */
  #endExecutor(executorId: string, time: number, { reason = 'ended' }: { reason?: string }): void {
    const hadWork = [...this.all.values()].some(
      ({ executorId: id, latest }) => id === executorId && latest && isBusyAfter(latest),
    );
    if (hadWork) this.loseExecutor({ executorId, time, reason });
  }

  /**
   * The end of a task can end its stage attempt, which then tells all its tasks so, that one included. The task has
   * finished before it can read this echo of its own ending, so that is no step of its life.
   */
  #dropEchoes(task: Actor): void {
    const isEcho = ({ state, event }: Step): boolean => state === undefined && ECHOES.includes(event.type);
    for (const echo of task.steps.filter(isEcho)) {
      const place = this.steps.lastIndexOf(echo);
      if (place >= 0) this.steps.splice(place, 1);
    }
    task.steps = task.steps.filter((step) => !isEcho(step));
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
