import type { ComponentChildren, VNode } from 'preact';
import type { ChartState } from '../../../log.ts';
import { Statechart } from '../../drawings/statechart.tsx';
import { actorName, count, nameOfAttempt } from '../../format.ts';
import { type Actor, type Note, type Step, stepAt } from '../../model/actors.ts';
import { keyOf, type Route, routesBetween, routesOf, stateIn } from '../../model/charts.ts';
import type { Model } from '../../model/model.ts';
import { linkToActor, stateAfter } from '../../model/steps.ts';
import { waitsOf } from '../../model/waits.ts';
import { Card, toneOf } from '../../parts.tsx';
import { ChartPane, ErrorLink } from './parts.tsx';

const MAX_NAMED = 12;

interface Props {
  readonly model: Model;
  readonly actor: Actor;
  /** The moment, as a place in the log and as an address. */
  readonly index: number;
  readonly at: string | undefined;
  /** The current step, which may be another actor's. */
  readonly step: Step | Note | undefined;
}

/** An actor at one moment: its chart, and those that it is dealing with. */
export function ActorCard({ model, actor, index, at, step: current }: Props): VNode {
  const { machines } = model.header!;
  const chart = machines[actor.machineId];
  const step = stepAt(actor, index);
  const before = step && stepAt(actor, step.index - 1);
  const state = step?.isLoss ? before?.state : step?.state;
  const name = stateAfter(model, step);
  const hasEnded = actor.done && step === actor.latest;
  const aside = (
    <span>
      on {actor.executorId === undefined ? 'the driver' : `executor ${actor.executorId}`}{' '}
      <span class={`badge code ${hasEnded || !step ? toneOf(name) : 'busy'}`} aria-label="State">
        {name}
      </span>
    </span>
  );
  // Older logs do not have the driver's chart of an attempt.
  const attemptChart = actor.machineId === 'task' ? machines.driverAttempt : undefined;
  const isCurrent = step === current;
  return (
    <Card title={actorName(model, actor.actorId).join(' ')} aside={aside}>
      <div class="strip">{(step && factsOf(model, step, index, at)) || <p class="muted">{chart?.description}</p>}</div>
      <ChartPane place={step} state={chart && stateIn(chart, state ?? '')}>
        {(onPoint) => (
          <>
            {chart && (
              <Statechart
                chart={chart}
                state={state}
                isLost={step?.isLoss}
                routes={isCurrent ? routesOf(chart, step) : []}
                onPoint={onPoint}
              />
            )}
            {attemptChart &&
              step &&
              movesOf(attemptChart, step, before).map(({ attemptId, state: reached, routes }) => (
                <div key={attemptId}>
                  <h3>Attempt {nameOfAttempt(model, attemptId)}, as the driver sees it</h3>
                  <Statechart chart={attemptChart} state={reached} routes={isCurrent ? routes : []} onPoint={onPoint} />
                </div>
              ))}
          </>
        )}
      </ChartPane>
    </Card>
  );
}

interface DriverAttempt {
  readonly attemptId: string;
  readonly state: string;
}

/** The attempts that a task had after a step. */
function attemptsAt(step: Step | undefined): DriverAttempt[] {
  const { held, attempts = [] } = (step?.context ?? {}) as { held?: DriverAttempt | null; attempts?: DriverAttempt[] };
  return held ? [held, ...attempts] : attempts;
}

/** What a task's step did to the driver's chart of each of its attempts, including one that it ended. */
function movesOf(chart: ChartState, step: Step, before: Step | undefined): (DriverAttempt & { routes: Route[] })[] {
  const statesAt = (each: Step | undefined): Map<string, string> =>
    new Map(attemptsAt(each).map(({ attemptId, state }) => [attemptId, state]));
  const [earlier, later] = [statesAt(before), statesAt(step)];
  const { type, attemptId: named, interrupt } = step.event as { type: string; attemptId?: string; interrupt?: boolean };
  // A task passes `attemptBegan` on as `began`, and dismisses the attempts that an event leaves it no use for.
  const passedOn = interrupt ? 'interrupt' : type.replace(/^attempt(.)/, (_, first: string) => first.toLowerCase());
  return [...new Set([...earlier.keys(), ...later.keys()])].map((attemptId) => {
    const from = earlier.get(attemptId) ?? chart.initial!;
    const state = later.get(attemptId) ?? (passedOn === 'returned' ? 'returned' : 'ended');
    return { attemptId, state, routes: routesBetween(chart, from, attemptId === named ? passedOn : 'dismiss', state) };
  });
}

type Owner = { readonly owner: string };

interface Parties {
  readonly loader?: Owner | null;
  readonly waiters?: Owner[];
  readonly writer?: Owner | null;
  readonly readers?: Owner[];
  readonly queue?: Owner[];
  readonly holder?: string | null;
}

/** What a chart cannot show: who holds a gate or a lock, what an attempt waits for, and why one failed. */
function factsOf(model: Model, step: Step, index: number, at: string | undefined): VNode | undefined {
  const { machineId, subject, executorId, actorId } = step.actor;
  const named = (id: string): ComponentChildren =>
    model.actors.all.has(`taskAttempt:${id}`) || model.attempts.has(id) ? (
      <a href={linkToActor(`taskAttempt:${id}`, at)}>{nameOfAttempt(model, id)}</a>
    ) : (
      id
    );
  const list = (ids: readonly string[]): ComponentChildren => [
    ids.slice(0, MAX_NAMED).map((id, place) => [place > 0 && ', ', named(id)]),
    ids.length > MAX_NAMED && ` and ${count(ids.length - MAX_NAMED)} more`,
  ];
  const facts: VNode[] = [];
  const add = (label: string, content: ComponentChildren): unknown =>
    facts.push(
      <p>
        <span class="muted">{label}</span> {content}
      </p>,
    );

  if (step.isLoss) add('Gone with its executor,', `which ${model.executors.get(executorId!)?.lost ?? 'was ended'}.`);
  const { loader, waiters = [], writer, readers = [], queue = [], holder } = (step.context ?? {}) as Parties;
  const roles = { Loader: [loader], Writer: [writer], Readers: readers, Waiting: [...waiters, ...queue] };
  for (const [role, requests] of Object.entries(roles)) {
    const owners = requests.flatMap((request) => request?.owner ?? []);
    if (owners.length > 0) add(`${role}:`, list(owners));
  }
  if (holder) add('Holder:', named(holder));
  if (machineId === 'task') {
    // Older logs do not have the states.
    for (const { attemptId, state = 'running' } of attemptsAt(step))
      add('Attempt', [named(attemptId), ` ${keyOf(state)}`]);
  }
  const { last, errors = [] } = (step.context ?? {}) as { last?: { attemptId: string } | null; errors?: unknown[] };
  const isFailing = errors.length > 0 || (step.actor.done && step === step.actor.latest);
  const failed = model.attempts.get(machineId === 'task' ? (last?.attemptId ?? '') : isFailing ? subject : '');
  if (failed?.end?.error) {
    add(
      machineId === 'task' ? `Error of ${nameOfAttempt(model, failed.start.attemptId)}:` : 'Error:',
      <ErrorLink attempt={failed} />,
    );
  }
  for (const { what, actorId: awaited, relation, holders } of actorId.startsWith('taskAttempt:')
    ? waitsOf(model, subject, index)
    : []) {
    facts.push(
      <p class="waits">
        Waits for {awaited ? <a href={linkToActor(awaited, at)}>{what}</a> : what}
        {holders.length > 0 && [`, ${relation} `, list(holders)]}
      </p>,
    );
  }
  return facts.length > 0 ? <>{facts}</> : undefined;
}
