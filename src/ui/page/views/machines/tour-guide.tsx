import type { VNode } from 'preact';
import type { Tour } from '../../../log.ts';
import { setParameters } from '../../address.ts';
import { linkTo } from '../../format.ts';
import type { Step } from '../../model/actors.ts';
import type { Model } from '../../model/model.ts';
import { addressOf, isStep } from '../../model/steps.ts';

/** Each race is a log of its own, so going to another loads the page anew. */
const linkToRace = (place: number): string => `?race=${place + 1}${linkTo('machines')}`;

/** Tells the story of a race, and moves from one of its captions to the next. `index` is the moment. */
export function TourGuide({ model, tour, index }: { model: Model; tour: Tour; index: number }): VNode {
  const stops = model.actors.steps.filter((step): step is Step => isStep(step) && step.caption !== undefined);
  const passed = stops.filter((stop) => stop.index <= index);
  const [previous, next] = [stops.findLast((stop) => stop.index < index), stops[passed.length]];
  const go = (stop: Step | undefined): void => setParameters({ at: stop && addressOf(model, stop) });
  const isLastRace = tour.place === tour.titles.length - 1;
  return (
    <section class="card tour" aria-label="Tour">
      <div class="tabs">
        {tour.titles.map((title, place) => (
          <a href={linkToRace(place)} aria-current={place === tour.place} title={title}>
            {place + 1}
            <span>. {title}</span>
          </a>
        ))}
      </div>
      <p aria-live="polite">{passed.at(-1)?.caption ?? tour.about}</p>
      <div class="turns">
        <small>{passed.length > 0 && `${passed.length} of ${stops.length}`}</small>
        <button aria-disabled={passed.length === 0} onClick={() => go(previous)}>
          Previous
        </button>
        <button
          class="primary"
          onClick={() => (next ? go(next) : location.assign(linkToRace(isLastRace ? 0 : tour.place + 1)))}
        >
          {next ? (passed.length > 0 ? 'Next' : 'Start') : isLastRace ? 'First race' : 'Next race'}
        </button>
      </div>
    </section>
  );
}
