import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { actorName, count, KINDS, linkTo } from '../format.ts';
import type { Actor } from '../model/actors.ts';
import type { Model } from '../model/model.ts';
import { Empty } from '../parts.tsx';
import { Stepper } from './stepper.tsx';

const MAX_LISTED = 100;

export function MachinesView({ model, actorId }: { model: Model; actorId: string | undefined }): VNode {
  const actors = [...model.actors.all.values()].filter(({ latest }) => latest);
  // A block's lock is asked for without its serial number, since the block may have had several.
  const chosen =
    actorId && (model.actors.all.get(actorId) ?? actors.findLast((a) => a.actorId.startsWith(`${actorId}#`)));
  return (
    <div class="machines">
      <Picker model={model} actors={actors} chosen={chosen || undefined} />
      {actors.length === 0 || (actorId && !chosen) ? (
        <Empty>{actorId ? 'The page has no messages of this actor.' : 'No actor has started yet.'}</Empty>
      ) : (
        <Stepper key={actorId} model={model} centre={chosen || undefined} />
      )}
    </div>
  );
}

function Picker({ model, actors, chosen }: { model: Model; actors: Actor[]; chosen: Actor | undefined }): VNode {
  const [kind, setKind] = useState('');
  const [query, setQuery] = useState('');
  const words = query.toLowerCase().split(' ').filter(Boolean);
  const matches = ({ actorId, latest }: Actor): boolean => {
    const text = `${actorId} ${actorName(model, actorId).join(' ')} ${latest!.state}`.toLowerCase();
    return words.every((word) => text.includes(word));
  };
  // The driver's chart of an attempt has no actors of its own: it is drawn beneath its task's.
  const kinds = Object.keys(model.header!.machines).filter((machineId) => machineId !== 'driverAttempt');
  const found = actors.filter((actor) => (!kind || actor.machineId === kind) && (words.length === 0 || matches(actor)));
  const isBusy = ({ done, latest }: Actor): boolean => !done && latest!.state !== 'free';
  const listed = [...found.filter(isBusy), ...found.filter((actor) => !isBusy(actor)).reverse()].slice(0, MAX_LISTED);
  return (
    <aside class="card picker" aria-label="Actors">
      <input
        type="search"
        aria-label="Find an actor"
        placeholder="Find by name, id or state"
        value={query}
        onInput={(event) => setQuery(event.currentTarget.value)}
      />
      <select aria-label="Kind" value={kind} onChange={(event) => setKind(event.currentTarget.value)}>
        <option value="">All kinds</option>
        {kinds.map((machineId) => (
          <option value={machineId}>{KINDS[machineId] ?? machineId}s</option>
        ))}
      </select>
      <div class="list">
        <a href={linkTo('machines')} aria-current={!chosen}>
          <b>Every message</b>
        </a>
        {listed.map((actor) => {
          const [kindName, name] = actorName(model, actor.actorId);
          return (
            <a key={actor.actorId} href={linkTo('machines', actor.actorId)} aria-current={actor === chosen}>
              <span>
                <span class={`kind ${actor.machineId}`}>{kindName}</span> {name}
              </span>{' '}
              <small>{actor.latest!.state!.split('.').at(-1)}</small>
            </a>
          );
        })}
        {found.length > MAX_LISTED && <Empty>{count(found.length - MAX_LISTED)} more</Empty>}
      </div>
    </aside>
  );
}
