import type { VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { parameter, setParameters } from '../../address.ts';
import { actorName, count, KINDS, withAttemptNames } from '../../format.ts';
import { type Actor, isBusyAfter, type Note, type Step, stepAt } from '../../model/actors.ts';
import { keyOf } from '../../model/charts.ts';
import type { Model } from '../../model/model.ts';
import { linkToActor, linkToNote, stateAfter, timeOf } from '../../model/steps.ts';
import { Empty } from '../../parts.tsx';

const MAX_LISTED = 100;
const MAX_LISTED_FAULTS = 20;

interface Props {
  readonly model: Model;
  readonly centre: Actor | undefined;
  readonly moment: Step | Note | undefined;
}

/** Those whose text has every word of a query. Whole words rank first, or `0.0.7` would be lost among `0.0.7xx`. */
function search<Item>(items: readonly Item[], query: string, textOf: (item: Item) => string): readonly Item[] {
  const words = query.toLowerCase().match(/#?[^\s#]+/g) ?? [];
  if (words.length === 0) return items;
  const ranks: Item[][] = [];
  for (const item of items) {
    const text = ` ${textOf(item).toLowerCase()} `;
    if (!words.every((word) => text.includes(word))) continue;
    (ranks[words.filter((word) => !text.includes(` ${word} `)).length] ??= []).push(item);
  }
  return ranks.flat();
}

/** First those at work at some place in the log, then those that are idle or over, newest first, then those to come. */
function inOrderAt(actors: readonly Actor[], index: number): Actor[] {
  const [busy, over, coming]: [Actor[], Actor[], Actor[]] = [[], [], []];
  for (const actor of actors) {
    const step = stepAt(actor, index);
    if (!step) coming.push(actor);
    else (isBusyAfter(step) ? busy : over).push(actor);
  }
  return [...busy, ...over.reverse(), ...coming];
}

/** A search box, which opens a list of the actors and faults that match. */
export function Picker(props: Props): VNode {
  const query = parameter('find') ?? '';
  const [isOpen, setOpen] = useState(query !== '');
  const [frame, box] = [useRef<HTMLElement>(null), useRef<HTMLInputElement>(null)];
  useLayoutEffect(() => {
    const closeIfOutside = ({ target }: Event): unknown => frame.current?.contains(target as Node) || setOpen(false);
    const types = ['pointerdown', 'focusin'];
    for (const type of types) addEventListener(type, closeIfOutside);
    return () => types.forEach((type) => removeEventListener(type, closeIfOutside));
  }, []);
  const onKeyDown = (event: KeyboardEvent): void => {
    const links = [...frame.current!.querySelectorAll('a')];
    const place = links.indexOf(event.target as HTMLAnchorElement);
    if (event.target instanceof HTMLSelectElement) return;
    if (event.key === 'Escape') {
      box.current!.focus();
      setOpen(false);
    } else if (event.key === 'ArrowDown') links[place + 1]?.focus();
    else if (event.key === 'ArrowUp') (links[place - 1] ?? box.current!).focus();
    else if (event.key === 'Enter' && place < 0) links[0]?.click();
    else return;
    event.preventDefault();
  };
  // The link that was followed goes with the list, so the focus needs a new place, from which the arrow keys step.
  const onFollow = (): void => {
    frame.current!.focus();
    setOpen(false);
  };
  return (
    <aside class="picker" aria-label="Actors" ref={frame} tabIndex={-1} onKeyDown={onKeyDown}>
      <input
        ref={box}
        type="search"
        aria-label="Find an actor or a fault"
        placeholder="Find an actor or a fault…"
        value={query}
        onFocus={() => setOpen(true)}
        onClick={() => setOpen(true)}
        onInput={(event) => {
          setOpen(true);
          setParameters({ find: event.currentTarget.value });
        }}
      />
      {isOpen && <Matches {...props} query={query} onFollow={onFollow} />}
    </aside>
  );
}

function Matches({ model, centre, moment, query, onFollow }: Props & { query: string; onFollow: () => void }): VNode {
  const kind = parameter('kind') ?? '';
  const index = moment?.index ?? Infinity;
  const stateOf = (actor: Actor): string => stateAfter(model, stepAt(actor, index));
  const textOf = ({ text }: Note): string => withAttemptNames(model, text);
  const labelOf = ({ failedCheck }: Note): string => (failedCheck ? 'Failed check' : 'Fault');

  const all = [...model.actors.all.values()].filter(({ latest, machineId }) => latest && (!kind || machineId === kind));
  const actors = search(inOrderAt(all, index), query, (actor) =>
    [...actorName(model, actor.actorId), actor.actorId, stateOf(actor)].join(' '),
  );
  const notes = !kind || kind === 'fault' ? model.actors.notes : [];
  const faults = search(notes, query, (note) => `${labelOf(note)} ${textOf(note)}`);
  const faultLimit = kind ? MAX_LISTED : MAX_LISTED_FAULTS;
  const unlisted = Math.max(0, actors.length - MAX_LISTED) + Math.max(0, faults.length - faultLimit);
  // The driver's chart of an attempt has no actors of its own: it is drawn beneath its task's.
  const kinds = Object.keys(model.header!.machines).filter((machineId) => machineId !== 'driverAttempt');

  const faultLinks = faults.slice(0, faultLimit).map((note) => (
    <a key={note.index} class="fault" href={linkToNote(model, note)} onClick={onFollow}>
      <span>
        <span class="kind bad">{labelOf(note)}</span> {textOf(note)}
      </span>{' '}
      <small>{timeOf(model, note)}</small>
    </a>
  ));
  const actorLinks = actors.slice(0, MAX_LISTED).map((actor) => {
    const [kindName, name] = actorName(model, actor.actorId);
    const link = linkToActor(actor.actorId, parameter('at'));
    return (
      <a key={actor.actorId} href={link} aria-current={actor === centre} onClick={onFollow}>
        <span>
          <span class={`kind ${actor.machineId}`}>{kindName}</span> {name}
          {/* Each executor has its own lock and gate for a block. */}
          {actor.actorId.includes('@') && <small> on {actor.executorId}</small>}
        </span>{' '}
        <small>{keyOf(stateOf(actor))}</small>
      </a>
    );
  });
  return (
    <div class="card popup">
      <select aria-label="Kind" value={kind} onChange={(event) => setParameters({ kind: event.currentTarget.value })}>
        <option value="">All kinds</option>
        <option value="fault">Faults</option>
        {kinds.map((machineId) => (
          <option value={machineId}>{KINDS[machineId] ?? machineId}s</option>
        ))}
      </select>
      <div class="list">
        {/* Faults are few, and would be lost among the actors. A query, though, is most often an actor's name. */}
        {query ? [...actorLinks, ...faultLinks] : [...faultLinks, ...actorLinks]}
        {unlisted > 0 && <Empty>{count(unlisted)} more. Type a name, such as 0.0.7, or a state.</Empty>}
        {actors.length + faults.length === 0 && (
          <Empty>{query || kind ? 'No actor or fault matches.' : 'No actor has started yet.'}</Empty>
        )}
      </div>
    </div>
  );
}
