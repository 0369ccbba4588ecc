import type { VNode } from 'preact';
import { useLayoutEffect, useMemo } from 'preact/hooks';
import { navigate, parameter, setParameters } from '../../address.ts';
import { layoutOf } from '../../drawings/chart-layout.ts';
import { Sequence } from '../../drawings/sequence.tsx';
import { count, counted } from '../../format.ts';
import type { Actor, Note, Step } from '../../model/actors.ts';
import type { Model } from '../../model/model.ts';
import { addressOf, isStep, linkToNote, stepsAmong } from '../../model/steps.ts';
import { Card } from '../../parts.tsx';
import { ActorCard } from './actor-card.tsx';
import { StepCard } from './step-card.tsx';
import { TourGuide } from './tour-guide.tsx';

/** The sequence diagram shows this many steps at a time. Among many actors it shows few, as they bring new lanes. */
const [LONG_PAGE, SHORT_PAGE] = [300, 20];
const MANY_ACTORS = 16;
const MAX_MARKS = 200;

interface Props {
  readonly model: Model;
  readonly centre: Actor | undefined;
  /** The step that the address names, which may be one of another actor. */
  readonly moment: Step | Note | undefined;
}

/**
 * The place in the log at which every message is first shown. A tour is told from its start. A finished run opens on the
 * end of its last task, since what follows is only the context stopping its executors. Any other follows its end.
 */
function openingOf({ header, hasEnded, actors }: Model): number {
  if (header!.tour) return -1;
  const isOfTask = (step: Step | Note): boolean => isStep(step) && step.actor.machineId === 'task';
  return (hasEnded ? actors.steps.findLast(isOfTask)?.index : undefined) ?? Infinity;
}

/** Steps through the messages around one actor or, without one, through them all. */
export function Stepper({ model, centre, moment }: Props): VNode {
  const { actors } = model;
  const { tour } = model.header!;
  const [related, steps] = useMemo(() => {
    const chosen = centre ? actors.around(centre) : tour?.actorIds.flatMap((id) => actors.all.get(id) ?? []);
    return [chosen, chosen ? stepsAmong(model, chosen, centre) : actors.steps] as const;
  }, [centre, actors, actors.revision]);

  const opening = centre ? Infinity : openingOf(model);
  const index = moment?.index ?? opening;
  const isFollowing = index === Infinity;
  const at = useMemo(() => moment && addressOf(model, moment), [moment]);
  // It is -1 at a moment before the first step of these actors.
  const position = steps.findLastIndex((step) => step.index <= index);
  const go = (to: number): void => {
    const step = steps[Math.max(0, Math.min(to, steps.length - 1))];
    if (step) setParameters({ at: addressOf(model, step) });
  };
  const isAtLatest = opening === Infinity ? isFollowing : position === steps.length - 1;
  const goToLatest = (): void => (opening === Infinity ? setParameters({ at: undefined }) : go(steps.length - 1));

  const isCharted = (step: Step | Note): step is Step => isStep(step) && step.actor.latest !== undefined;
  // A tour opens on the chart that its story begins with.
  const latestCharted = (): Step | undefined =>
    steps.findLast((step): step is Step => step.index <= index && isCharted(step)) ??
    steps.find((step): step is Step => isCharted(step) && (!tour || step.caption !== undefined));
  const actor = centre ?? latestCharted()?.actor;
  // The pane fits the widest chart that it may come to show, so that it keeps its width from step to step.
  const { machines } = model.header!;
  const charts = centre ? [machines[centre.machineId]] : Object.values(machines);
  const chartWidth = Math.max(...charts.map((chart) => (chart ? layoutOf(chart).width : 0)));
  const pageSize = related && related.length < MANY_ACTORS ? LONG_PAGE : SHORT_PAGE;
  const from = Math.max(0, isFollowing ? steps.length - pageSize : position - (position % pageSize));
  return (
    <>
      <Controls
        model={model}
        steps={steps}
        position={position}
        index={index}
        go={go}
        onLatest={isAtLatest ? undefined : goToLatest}
      />
      {parameter('at') && !moment && (
        <p class="notice" role="status">
          The page does not have the step that this address names.
        </p>
      )}
      {tour && <TourGuide model={model} tour={tour} index={index} />}
      <div class="panes" style={{ '--chart-width': `${chartWidth}px` }}>
        {actor && <ActorCard model={model} actor={actor} index={index} step={steps[position]} at={at} />}
        <StepCard model={model} step={steps[position]} at={at} />
        <Card title="Messages" aside={related ? `Among ${counted(related.length, 'actor')}` : 'Of every actor'}>
          <Sequence
            model={model}
            steps={steps}
            from={from}
            to={from + pageSize}
            position={position}
            among={related}
            at={at}
            onPick={go}
          />
        </Card>
      </div>
    </>
  );
}

interface ControlsProps {
  readonly model: Model;
  readonly steps: readonly (Step | Note)[];
  readonly position: number;
  /** The moment's place in the log. */
  readonly index: number;
  readonly go: (position: number) => void;
  /** Absent while the view is at the end. */
  readonly onLatest: (() => void) | undefined;
}

function Controls({ model, steps, position, index, go, onLatest }: ControlsProps): VNode {
  useLayoutEffect(() => {
    const onKey = (event: KeyboardEvent): void => {
      const { key, target, altKey, metaKey } = event;
      if (target instanceof HTMLInputElement || target instanceof HTMLSelectElement || altKey || metaKey) return;
      if (key !== 'ArrowLeft' && key !== 'ArrowRight') return;
      event.preventDefault();
      go(position + (key === 'ArrowLeft' ? -1 : 1));
    };
    addEventListener('keydown', onKey);
    return () => removeEventListener('keydown', onKey);
  });
  const { notes, revision } = model.actors;
  const marks = useMemo(() => {
    const places = new Set<number>();
    steps.forEach(
      (step, place) => isStep(step) || places.add(Math.round((MAX_MARKS * place) / (steps.length - 1 || 1))),
    );
    return [...places];
  }, [steps, revision]);
  const goToFault = (): void => {
    const note = notes.find((each) => each.index > index) ?? notes[0]!;
    if (steps.includes(note)) go(steps.indexOf(note));
    else navigate(linkToNote(model, note));
  };
  // A button that is disabled loses the focus, so these only look it.
  const button = (text: string, isOff: boolean, onClick: () => void, title?: string): VNode => (
    <button aria-disabled={isOff} title={title} onClick={() => isOff || onClick()}>
      {text}
    </button>
  );
  return (
    <div class="controls">
      {button('First', position === 0, () => go(0))}
      {button('Back', position <= 0, () => go(position - 1), 'Left arrow')}
      {button('Forward', position === steps.length - 1, () => go(position + 1), 'Right arrow')}
      {button('Latest', !onLatest, onLatest!)}
      {notes.length > 0 && button('Next fault', false, goToFault, `This run has ${counted(notes.length, 'fault')}`)}
      <div class="slider">
        <input
          type="range"
          aria-label="Step"
          max={steps.length - 1}
          value={Math.max(0, position)}
          onInput={(event) => go(event.currentTarget.valueAsNumber)}
        />
        <div class="marks">
          {marks.map((mark) => (
            <i style={{ left: `${(100 * mark) / MAX_MARKS}%` }} />
          ))}
        </div>
      </div>
      <output>
        {position < 0 ? 'Before step 1' : `Step ${count(position + 1)}`} of {count(steps.length)}
      </output>
    </div>
  );
}
