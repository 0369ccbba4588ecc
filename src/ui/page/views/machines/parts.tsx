import type { ComponentChildren, VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { ChartState, ChartTransition } from '../../../log.ts';
import { reveal } from '../../drawings/reveal.ts';
import type { ChartPart } from '../../drawings/statechart.tsx';
import { actorName, linkTo, shorten, withAttemptNames } from '../../format.ts';
import { signatureOf } from '../../model/charts.ts';
import type { Attempt, Model } from '../../model/model.ts';
import { linkToActor } from '../../model/steps.ts';

const MAX_ERROR_LENGTH = 120;

/** A link that keeps the moment. The storage is no actor, and gets only its name. */
export function ActorLink({ model, actorId, at }: { model: Model; actorId: string; at: string | undefined }): VNode {
  const name = actorName(model, actorId).join(' ');
  return model.actors.all.get(actorId)?.latest ? <a href={linkToActor(actorId, at)}>{name}</a> : <>{name}</>;
}

/** The start of an attempt's error, as a link to the whole of it. */
export function ErrorLink({ model, attempt: { start, end } }: { model: Model; attempt: Attempt }): VNode {
  return (
    <a class="failure" href={linkTo('stage', start.stageId, start.attemptId)}>
      {shorten(withAttemptNames(model, end!.error!.message), MAX_ERROR_LENGTH)}
    </a>
  );
}

function Actions({ heading, names = [] }: { heading: string; names?: readonly string[] }): VNode | null {
  return names.length > 0 ? (
    <small>
      {' '}
      <span>
        {heading} {names[0]}
      </span>
      {names.slice(1).map((name) => `, ${name}`)}.
    </small>
  ) : null;
}

export function StateMeaning({ state: { path, description, entry, exit } }: { state: ChartState }): VNode {
  return (
    <p class="meaning">
      {path && <b class="code">{path}</b>} {description}
      <Actions heading="On entry:" names={entry} />
      <Actions heading="On exit:" names={exit} />
    </p>
  );
}

export function TransitionMeaning({ transition }: { transition: ChartTransition }): VNode {
  return (
    <p class="meaning">
      <span class="code">{signatureOf(transition)}</span> {transition.description}
      <Actions heading="Does:" names={transition.actions} />
    </p>
  );
}

interface PaneProps {
  /** The lit parts are brought into view whenever this changes. */
  readonly place: unknown;
  /** What is explained while the user points at nothing. */
  readonly state: ChartState | undefined;
  readonly children: (onPoint: (part: ChartPart | undefined) => void) => ComponentChildren;
}

/** A window on some charts, above the meaning of whatever is pointed at. */
export function ChartPane({ place, state, children }: PaneProps): VNode {
  const [pointed, setPointed] = useState<ChartPart>();
  const [isWhole, setWhole] = useState(false);
  const scroller = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    const view = scroller.current!;
    const chart = view.querySelector('.statechart');
    if (!chart?.querySelector('.active, .lost')) view.scrollTo((view.scrollWidth - view.clientWidth) / 2, 0);
    // The last has the final say, if they do not all fit.
    for (const part of ['.trigger.lit', '.arrow.lit', '.atomic:is(.active, .lost)'])
      for (const element of chart?.querySelectorAll(part) ?? []) reveal(view, element);
    setPointed(undefined);
  }, [place, isWhole]);
  const part = pointed ?? state;
  return (
    <>
      <div class={`scroller charts ${isWhole ? 'whole' : ''}`} ref={scroller}>
        {children(setPointed)}
      </div>
      <div class="explainer">
        <div aria-label="Meaning">
          {!part && <p class="muted">Point at a state or an event to see what it means.</p>}
          {part && 'path' in part && <StateMeaning state={part} />}
          {part && !('path' in part) && part.map((transition) => <TransitionMeaning transition={transition} />)}
        </div>
        <button onClick={() => setWhole(!isWhole)}>{isWhole ? 'Full size' : 'Fit'}</button>
      </div>
    </>
  );
}
