// What a chart cannot show of an actor: who holds a gate or a lock, what an attempt waits for, and why one failed.
import type { ComponentChildren, VNode } from 'preact';
import { count, nameOfAttempt, withAttemptNames } from '../../format.ts';
import { hasEndedWith, type Step } from '../../model/actors.ts';
import { keyOf } from '../../model/charts.ts';
import type { Model } from '../../model/model.ts';
import { linkToActor } from '../../model/steps.ts';
import { waitsOf } from '../../model/waits.ts';
import { ErrorLink } from './parts.tsx';

const MAX_NAMED = 12;

interface Moment {
  readonly model: Model;
  /** The actor's last step by then. */
  readonly step: Step;
  /** The moment, as a place in the log and as an address. */
  readonly index: number;
  readonly at: string | undefined;
}

export interface DriverAttempt {
  readonly attemptId: string;
  readonly state: string;
}

type Request = { readonly owner: string };

/** What is read here of the machines' contexts. Each machine has only some of it. */
interface Context {
  readonly loader?: Request | null;
  readonly waiters?: Request[];
  readonly writer?: Request | null;
  readonly readers?: Request[];
  readonly queue?: Request[];
  readonly holder?: string | null;
  readonly held?: DriverAttempt | null;
  readonly attempts?: DriverAttempt[];
  readonly last?: { readonly attemptId: string } | null;
  readonly errors?: unknown[];
  readonly reason?: string | null;
}

const contextOf = (step: Step | undefined): Context => step?.context ?? {};

/** The attempts that a task had after a step. */
export function attemptsAt(step: Step | undefined): DriverAttempt[] {
  const { held, attempts = [] } = contextOf(step);
  return held ? [held, ...attempts] : attempts;
}

export function factsOf(moment: Moment): VNode[] {
  return [...endingOf(moment), ...holdersOf(moment), ...attemptsOf(moment), ...errorOf(moment), ...awaitedBy(moment)];
}

const fact = (label: string, content: ComponentChildren): VNode => (
  <p>
    <span class="muted">{label}</span> {content}
  </p>
);

/** Attempts as links that keep the moment, and the engine's own work, such as `eviction-3`, as text. */
function names({ model, at }: Moment, ids: readonly string[]): ComponentChildren {
  const nameOf = (id: string): ComponentChildren =>
    model.attempts.has(id) || model.actors.all.has(`taskAttempt:${id}`) ? (
      <a href={linkToActor(`taskAttempt:${id}`, at)}>{nameOfAttempt(model, id)}</a>
    ) : (
      id
    );
  return [
    ids.slice(0, MAX_NAMED).map((id, place) => [place > 0 && ', ', nameOf(id)]),
    ids.length > MAX_NAMED && ` and ${count(ids.length - MAX_NAMED)} more`,
  ];
}

function endingOf({ model, step }: Moment): VNode[] {
  const { reason } = step.isLoss ? (step.event as Context) : contextOf(step);
  if (!reason) return [];
  return [<p>{`${step.isLoss ? 'Its executor' : 'It'} ${withAttemptNames(model, reason)}.`}</p>];
}

function holdersOf(moment: Moment): VNode[] {
  const { loader, waiters = [], writer, readers = [], queue = [], holder } = contextOf(moment.step);
  const roles = {
    Loader: [loader?.owner],
    Writer: [writer?.owner],
    Holder: [holder],
    Readers: readers.map(({ owner }) => owner),
    Waiting: [...waiters, ...queue].map(({ owner }) => owner),
  };
  return Object.entries(roles).flatMap(([role, owners]) => {
    const ids = owners.flatMap((owner) => owner ?? []);
    return ids.length > 0 ? fact(`${role}:`, names(moment, ids)) : [];
  });
}

function attemptsOf(moment: Moment): VNode[] {
  // Older logs do not have an attempt's state.
  return attemptsAt(moment.step).map(({ attemptId, state = 'running' }) =>
    fact('Attempt', [names(moment, [attemptId]), ` ${keyOf(state)}`]),
  );
}

/** Of an attempt, once it has thrown or ended. Of a task, that of its attempt which ended last. */
function errorOf({ model, step }: Moment): VNode[] {
  const { last, errors = [] } = contextOf(step);
  const isKnown = last ?? (errors.length > 0 || hasEndedWith(step));
  const attempt = isKnown ? model.attempts.get(last?.attemptId ?? step.actor.subject) : undefined;
  if (!attempt?.end?.error) return [];
  const label = last ? `${nameOfAttempt(model, last.attemptId)} ended with` : 'It ends with';
  return [fact(label, <ErrorLink model={model} attempt={attempt} />)];
}

function awaitedBy(moment: Moment): VNode[] {
  const { model, step, index, at } = moment;
  if (step.actor.machineId !== 'taskAttempt') return [];
  return waitsOf(model, step.actor.subject, index).map(({ what, actorId, relation, holders }) => (
    <p class="waits">
      Waits for {actorId ? <a href={linkToActor(actorId, at)}>{what}</a> : what}
      {holders.length > 0 && [`, ${relation} `, names(moment, holders)]}
    </p>
  ));
}
