import type { VNode } from 'preact';
import type { ChartState } from '../../../log.ts';
import { Statechart } from '../../drawings/statechart.tsx';
import { actorName, nameOfAttempt } from '../../format.ts';
import { type Actor, hasEndedWith, type Note, type Step, stepAt } from '../../model/actors.ts';
import { type Route, routesBetween, routesOf, stateIn } from '../../model/charts.ts';
import type { Model } from '../../model/model.ts';
import { stateAfter } from '../../model/steps.ts';
import { Card, toneOf } from '../../parts.tsx';
import { attemptsAt, type DriverAttempt, factsOf } from './facts.tsx';
import { ChartPane } from './parts.tsx';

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
  const aside = (
    <span>
      on {actor.executorId === undefined ? 'the driver' : `executor ${actor.executorId}`}{' '}
      <span class={`badge code ${!step || hasEndedWith(step) ? toneOf(name) : 'busy'}`} aria-label="State">
        {name}
      </span>
    </span>
  );
  // Older logs do not have the driver's chart of an attempt.
  const attemptChart = actor.machineId === 'task' ? machines.driverAttempt : undefined;
  const isEarlier = step !== current;
  const facts = step ? factsOf({ model, step, index, at }) : [];
  return (
    <Card title={actorName(model, actor.actorId).join(' ')} aside={aside}>
      <div class="strip">{facts.length > 0 ? facts : <p class="muted">{chart?.description}</p>}</div>
      <ChartPane place={step} state={chart && stateIn(chart, state)}>
        {(onPoint) => (
          <>
            {chart && (
              <Statechart
                chart={chart}
                state={state}
                isLost={step?.isLoss}
                routes={routesOf(chart, step)}
                isEarlier={isEarlier}
                onPoint={onPoint}
              />
            )}
            {attemptChart &&
              step &&
              movesOf(attemptChart, step, before).map(({ attemptId, state: reached, routes }) => (
                <div key={attemptId}>
                  <h3>Attempt {nameOfAttempt(model, attemptId)}, as the driver sees it</h3>
                  <Statechart
                    chart={attemptChart}
                    state={reached}
                    routes={routes}
                    isEarlier={isEarlier}
                    onPoint={onPoint}
                  />
                </div>
              ))}
          </>
        )}
      </ChartPane>
    </Card>
  );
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
