// How the Machines view picks steps, finds them from the address, and puts them into words.
import { withParameters } from '../address.ts';
import { linkTo } from '../format.ts';
import { type Actor, isDuring, type Note, type Step } from './actors.ts';
import type { Model } from './model.ts';

export const isStep = (entry: Step | Note): entry is Step => 'actor' in entry;

/** The messages to some actors, with the notes of that time or about those actors, in the order of the log. */
export function stepsAmong(model: Model, actors: readonly Actor[], centre?: Actor): (Step | Note)[] {
  // A lock may outlive thousands of readers, so of one that is not the centre, only a part is shown.
  const isRelevant = ({ actor, index }: Step): boolean =>
    actor.machineId !== 'blockInfo' || !centre || actor === centre || isDuring(centre, index);
  const byIndex = (a: Step | Note, b: Step | Note): number => a.index - b.index;
  const steps = actors.flatMap((actor) => actor.steps.filter(isRelevant)).sort(byIndex);
  const [from, to] = [steps[0]?.index ?? 0, steps.at(-1)?.index ?? 0];
  const shown = new Set(actors.map(({ subject }) => subject));
  const notes = model.actors.notes.filter(
    ({ index, subjects }) => (index > from && index < to) || subjects.some((subject) => shown.has(subject)),
  );
  return [...steps, ...notes].sort(byIndex);
}

/**
 * Names a step in the address by its time, and by its place among the steps of that time. Its index would not do, as
 * a live page that is opened later may be sent less history.
 */
export function addressOf(model: Model, step: Step | Note): string {
  const place = model.actors.steps.filter(({ time }) => time === step.time).indexOf(step);
  return place > 0 ? `${step.time}_${place}` : String(step.time);
}

export function stepAtAddress(model: Model, address: string): Step | Note | undefined {
  const [time, place = 0] = address.split('_').map(Number);
  return model.actors.steps.filter((step) => step.time === time)[place];
}

/** A link to an actor or, without one, to every message. `at` is a step's address. */
export const linkToActor = (actorId: string | undefined, at: string | undefined): string =>
  withParameters(actorId === undefined ? linkTo('machines') : linkTo('machines', actorId), { at });

/** A link to a fault, among the steps of the actor that it befell. */
export function linkToNote(model: Model, note: Note): string {
  const actorIds = note.subjects.flatMap((subject) => [`taskAttempt:${subject}`, `task:${subject}`]);
  return linkToActor(
    actorIds.find((actorId) => model.actors.all.get(actorId)?.latest),
    addressOf(model, note),
  );
}

/**
 * An attempt that went with its executor is `killed` if the driver was killing it, and otherwise `lost`. An executor's
 * chart ends in `lost` even when its context just stops, and such an executor is `stopped`, as in the Executors view.
 */
export function stateAfter(model: Model, step: Step | undefined): string {
  const isGone = step?.actor.machineId === 'executor' && step.state === 'lost';
  if (isGone && (step.context as { reason?: string } | undefined)?.reason === 'was stopped') return 'stopped';
  const attempt = step?.isLoss ? model.attempts.get(step.actor.subject) : undefined;
  return attempt?.end?.outcome ?? step?.state ?? 'not started';
}

/** Since the context started, and finely enough to tell one step from the next. */
export function timeOf(model: Model, { time }: Step | Note): string {
  const ms = time - model.header!.time;
  // A simulation's clock counts whole milliseconds.
  const decimals = Number.isInteger(time) && Number.isInteger(ms) ? 0 : 2;
  return ms < 10_000 ? `${ms.toFixed(decimals)} ms` : `${(ms / 1000).toFixed(decimals + 3)} s`;
}
