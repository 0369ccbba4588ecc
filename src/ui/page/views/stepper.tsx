import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { Sequence } from '../drawings/sequence.tsx';
import { Statechart } from '../drawings/statechart.tsx';
import { actorName, count } from '../format.ts';
import { type Actor, isDuring, type Note, type Step, stepAt } from '../model/actors.ts';
import type { Model } from '../model/model.ts';
import { Card, Empty, Waits } from '../parts.tsx';

const MAX_LANES = 8;
/** The sequence diagram shows this many steps at a time. */
const RELATED_PAGE = 150;
const WHOLE_PAGE = 15;

/** The messages to some actors, with the notes of that time, in the order of the log. */
function stepsOf(model: Model, lanes: readonly Actor[]): (Step | Note)[] {
  const steps = lanes
    .flatMap((actor) => actor.steps)
    .filter(({ actor, index }) => actor.machineId !== 'blockInfo' || actor === lanes[0] || isDuring(lanes[0]!, index))
    .sort((a, b) => a.index - b.index);
  const [from, to] = [steps[0]?.index ?? 0, steps.at(-1)?.index ?? 0];
  const notes = model.actors.steps.filter((step) => step.index > from && step.index < to && 'text' in step);
  return [...steps, ...notes].sort((a, b) => a.index - b.index);
}

/** Steps through the messages around one actor or, without one, through them all. */
export function Stepper({ model, centre }: { model: Model; centre: Actor | undefined }): VNode {
  /** A place in the log. It follows the end until the user steps back. */
  const [cursor, setCursor] = useState(Infinity);
  const related = centre && model.actors.around(centre, MAX_LANES);
  const steps = related ? stepsOf(model, related) : model.actors.steps;
  const position = Math.max(
    0,
    steps.findLastIndex((step) => step.index <= cursor),
  );
  const go = (to: number): void => setCursor(steps[Math.max(0, to)]?.index ?? Infinity);
  useEffect(() => {
    const onKey = ({ key, target, altKey, metaKey }: KeyboardEvent): void => {
      if (target instanceof HTMLInputElement || target instanceof HTMLSelectElement || altKey || metaKey) return;
      if (key === 'ArrowLeft' || key === 'ArrowRight') go(position + (key === 'ArrowLeft' ? -1 : 1));
    };
    addEventListener('keydown', onKey);
    return () => removeEventListener('keydown', onKey);
  });
  const step = steps[position];
  if (!step) return <Empty>The page has no messages of this actor.</Empty>;

  const isCharted = (other: Step | Note): other is Step => 'actor' in other && other.actor.latest !== undefined;
  const actor =
    centre ?? steps.findLast((other): other is Step => other.index <= step.index && isCharted(other))?.actor;
  const pageSize = related ? RELATED_PAGE : WHOLE_PAGE;
  const first = cursor === Infinity ? Math.max(0, steps.length - pageSize) : position - (position % pageSize);
  const isLast = position === steps.length - 1;
  return (
    <div class="stepper">
      <div class="card controls">
        <button disabled={position === 0} onClick={() => go(0)}>
          First
        </button>
        <button disabled={position === 0} onClick={() => go(position - 1)} title="Left arrow">
          Back
        </button>
        <button disabled={isLast} onClick={() => go(position + 1)} title="Right arrow">
          Forward
        </button>
        <button disabled={cursor === Infinity} onClick={() => setCursor(Infinity)}>
          Latest
        </button>
        <input
          type="range"
          aria-label="Step"
          max={steps.length - 1}
          value={position}
          onInput={(event) => go(event.currentTarget.valueAsNumber)}
        />
        <output>
          Step {count(position + 1)} of {count(steps.length)}
        </output>
      </div>
      {actor ? <Machine model={model} actor={actor} index={cursor === Infinity ? cursor : step.index} /> : <div />}
      <div class="stack">
        <Card title="Messages" aside="Pick a step, or an actor's name">
          <Sequence
            model={model}
            steps={steps.slice(first, first + pageSize)}
            among={related}
            current={step}
            onPick={setCursor}
          />
        </Card>
        <Card title="This step">
          {'text' in step ? (
            <pre>{step.text}</pre>
          ) : (
            <dl class="data">
              <dt>Event from {step.sourceId ? actorName(model, step.sourceId).join(' ') : 'the engine'}</dt>
              <dd>{JSON.stringify(step.event, null, 1)}</dd>
              <dt>{actorName(model, step.actor.actorId).join(' ')} afterwards</dt>
              <dd>{step.context ? JSON.stringify(step.context, null, 1) : 'It has not dealt with this event.'}</dd>
            </dl>
          )}
        </Card>
      </div>
    </div>
  );
}

function Machine({ model, actor, index }: { model: Model; actor: Actor; index: number }): VNode {
  const chart = model.header!.machines[actor.machineId];
  // Older logs do not have this chart.
  const attemptChart = model.header!.machines.driverAttempt;
  const step = stepAt(actor, index);
  const before = step && stepAt(actor, step.index - 1);
  const isLost = actor.executorId !== undefined && model.executors.get(actor.executorId)?.lost !== undefined;
  const aside = (
    <span>
      {actor.executorId ?? 'driver'} {isLost && '(lost) '}
      <span class="badge busy code" aria-label="State">
        {step?.state ?? 'not started'}
      </span>
    </span>
  );
  return (
    <Card title={actorName(model, actor.actorId).join(' ')} aside={aside}>
      {actor.machineId === 'taskAttempt' && (
        <div class="strip">
          <Waits model={model} attemptId={actor.subject} index={index} />
        </div>
      )}
      {chart && <Statechart chart={chart} state={step?.state} before={before?.state} event={step?.event.type} />}
      {attemptChart &&
        attemptsAt(step).map(({ attemptId, state }) => (
          <div key={attemptId}>
            <div class="card-head">
              <h2>{actorName(model, `taskAttempt:${attemptId}`).join(' ')}, as the driver sees it</h2>
            </div>
            <Statechart chart={attemptChart} state={state} before={undefined} event={undefined} />
          </div>
        ))}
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
