import type { VNode } from 'preact';
import type { ChartState } from '../../../log.ts';
import { nameOfAttempt, withAttemptNames } from '../../format.ts';
import { type Note, type Step, stepAt } from '../../model/actors.ts';
import { routesOf, stateIn, tookOneOf } from '../../model/charts.ts';
import type { Model } from '../../model/model.ts';
import { isStep, timeOf } from '../../model/steps.ts';
import { Card } from '../../parts.tsx';
import { ActorLink, ErrorLink, StateMeaning, TransitionMeaning } from './parts.tsx';

interface Props<Entry> {
  readonly model: Model;
  readonly step: Entry;
  /** The address of the moment, for the links to other actors. */
  readonly at: string | undefined;
}

/** One step in words. */
export function StepCard({ model, step, at }: Props<Step | Note | undefined>): VNode {
  return (
    <Card title="This step" aside={step && `at ${timeOf(model, step)}`}>
      <div class="scroller telling">
        {!step ? (
          <p class="muted">
            None of these actors has started yet. Forward, or the right arrow key, goes to the first step.
          </p>
        ) : isStep(step) ? (
          <Telling model={model} step={step} at={at} />
        ) : (
          <p class="fault">
            <b class="bad">{step.failedCheck ? 'A check failed, which ended the simulation.' : 'A fault.'}</b>{' '}
            {withAttemptNames(model, step.text)}
          </p>
        )}
      </div>
    </Card>
  );
}

function Telling({ model, step, at }: Props<Step>): VNode {
  const { actor, sourceId, event, context } = step;
  const receiver = <ActorLink model={model} actorId={actor.actorId} at={at} />;
  if (step.isLoss) return <p>{receiver} has gone with its executor, and had no time to act.</p>;
  const chart = model.header!.machines[actor.machineId];
  const { attemptId = actor.subject, error } = event as { attemptId?: string; error?: string };
  const failed = error !== undefined || event.type === 'attemptEnded' ? model.attempts.get(attemptId) : undefined;
  const about = `taskAttempt:${attemptId}`;
  const isAboutAnother = attemptId !== actor.subject && about !== sourceId;
  return (
    <>
      {event.type === 'xstate.init' ? (
        <p>{receiver} starts.</p>
      ) : (
        <p>
          {sourceId ? <ActorLink model={model} actorId={sourceId} at={at} /> : 'The engine'} sends{' '}
          <b class="code">{event.type}</b> to {receiver}
          {isAboutAnother && [', about ', <ActorLink model={model} actorId={about} at={at} />]}.
        </p>
      )}
      {failed?.end?.error && (
        <p>
          <ErrorLink model={model} attempt={failed} />
        </p>
      )}
      {chart ? <Consequence chart={chart} step={step} /> : <p class="muted">That is plain code, which has no chart.</p>}
      <details>
        <summary>Data</summary>
        <dl class="data">
          <dt>Event</dt>
          <dd>{asJson(model, event)}</dd>
          {context && <dt>Context afterwards</dt>}
          {context && <dd>{asJson(model, context)}</dd>}
        </dl>
      </details>
    </>
  );
}

function Consequence({ chart, step }: { chart: ChartState; step: Step }): VNode {
  const { actor, state, index, event } = step;
  if (state === undefined) {
    const why = actor.done ? 'The actor ended before it read this, so it had no effect.' : 'It has yet to read this.';
    return <p class="muted">{why}</p>;
  }
  const routes = routesOf(chart, step);
  const [route = []] = routes;
  const certain = route.filter((transition) => tookOneOf(routes, [transition]));
  const reached = state === stepAt(actor, index - 1)?.state ? undefined : stateIn(chart, state);
  return (
    <>
      {certain.map((transition) => (
        <TransitionMeaning transition={transition} />
      ))}
      {certain.length < route.length && <p class="muted">This older log does not say which guard passed.</p>}
      {route.length === 0 && !reached && event.type !== 'xstate.init' && (
        <p class="muted">In this state, that does nothing.</p>
      )}
      {reached && <StateMeaning state={reached} />}
    </>
  );
}

/** A request's id is its attempt's id and a serial number. */
function asJson(model: Model, value: object): string {
  const withRequests = JSON.stringify(value, null, 1).replace(/"(\w+)-(\d+)"/g, (whole, id: string, serial: string) =>
    nameOfAttempt(model, id) === id ? whole : `"request ${serial} of ${id}"`,
  );
  return withAttemptNames(model, withRequests);
}
