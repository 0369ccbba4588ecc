import type { VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { actorName, counted, duration, shorten, withAttemptNames } from '../format.ts';
import { type Actor, type Note, type Step, stepAt } from '../model/actors.ts';
import { keyOf, routesOf } from '../model/charts.ts';
import type { Model } from '../model/model.ts';
import { isStep, linkToActor, stateAfter, timeOf } from '../model/steps.ts';
import { reveal } from './reveal.ts';

/** The width of a character of the monospaced type that the diagram is set in. */
const CHARACTER = 6.65;
/** About that of the wider type of the lanes' headings. */
const HEADING_CHARACTER = 8;
const [MIN_LANE, MAX_LANE] = [80, 180];
/** Room on the left of the first lane, for its arrows from the engine. */
const MARGIN = 18;
/** The length of an arrow from the engine, or from an actor that has no lane. */
const STUB = 22;
/** How far down its row an arrow is. */
const LEVEL = 23;
const ORDER = ['stageAttempt', 'task', 'taskAttempt', 'loadingGate', 'blockInfo', 'commitRight'];

interface Props {
  readonly model: Model;
  readonly steps: readonly (Step | Note)[];
  /** The places of the first step to draw, of the one after the last, and of the current one. */
  readonly from: number;
  readonly to: number;
  readonly position: number;
  /** Those that may have a lane. By default, all. */
  readonly among: readonly Actor[] | undefined;
  /** The address of the moment, for the links to other actors. */
  readonly at: string | undefined;
  readonly onPick: (position: number) => void;
}

const machineOf = (actorId: string): string => actorId.split(':')[0]!;

export function Sequence({ model, steps, from, to, position, among, at, onPick }: Props): VNode {
  const rows = steps.slice(from, to);
  const allowed = among && new Set(among.map(({ actorId }) => actorId));
  const senderOf = ({ sourceId }: Step): string | undefined =>
    !allowed || allowed.has(sourceId!) ? sourceId : undefined;
  const ids = rows.filter(isStep).flatMap((step) => [senderOf(step) ?? [], step.actor.actorId].flat());
  const lanes = [...new Set(ids)].sort((a, b) => ORDER.indexOf(machineOf(a)) - ORDER.indexOf(machineOf(b)));
  const times = timesOf(model, rows);
  const gutter = Math.ceil(CHARACTER * Math.max(8, ...times.flat().map(({ length }) => length))) + 16;

  const scroller = useRef<HTMLDivElement>(null);
  const [room, setRoom] = useState(0);
  const headings = lanes.flatMap((actorId) => actorName(model, actorId));
  const needed = Math.max(MIN_LANE, ...headings.map(({ length }) => Math.ceil(HEADING_CHARACTER * length)));
  const lane = Math.min(MAX_LANE, Math.max(needed, Math.floor((room - gutter - MARGIN) / lanes.length)));
  const xOf = (actorId: string): number => MARGIN + (lanes.indexOf(actorId) + 0.5) * lane;
  const width = gutter + MARGIN + lanes.length * lane;
  useLayoutEffect(() => setRoom(scroller.current!.clientWidth));
  useLayoutEffect(() => {
    const view = scroller.current!;
    for (const part of ['.message', '.receiver', '.remark']) reveal(view, view.querySelector(`.current ${part}`));
  }, [steps[position], room]);

  return (
    <div class="scroller sequence" ref={scroller} style={{ '--gutter': `${gutter}px`, '--lane': `${lane}px` }}>
      <div class="diagram" style={{ width: `${width}px` }}>
        <div class="lanes">
          <span class="time" style={{ marginRight: `${MARGIN}px` }}>
            time {width > room && <small title="Scroll sideways for the rest">{lanes.length} lanes</small>}
          </span>
          {lanes.map((actorId) => {
            const [kind, name] = actorName(model, actorId);
            const isCharted = model.actors.all.get(actorId)?.latest !== undefined;
            return (
              <a key={actorId} href={isCharted ? linkToActor(actorId, at) : undefined} title={`${kind} ${name}`}>
                <span class={`kind ${machineOf(actorId)}`}>{kind}</span> {name}
              </a>
            );
          })}
        </div>
        {lanes.map((actorId) => (
          <i class="lifeline" style={{ left: `${gutter + xOf(actorId)}px` }} />
        ))}
        {from > 0 && <More onClick={() => onPick(from - 1)} text={counted(from, 'earlier step')} />}
        {rows.map((step, row) => (
          <div
            key={step.index}
            class={`step ${from + row === position ? 'current' : from + row > position ? 'future' : ''}`}
            onClick={() => onPick(from + row)}
          >
            <span class="time">
              {times[row]![0]} <small>{times[row]![1]}</small>
            </span>
            {isStep(step) ? (
              <Message model={model} step={step} sourceId={senderOf(step)} xOf={xOf} />
            ) : (
              <span class="remark" style={{ maxWidth: `${room - gutter - 24}px` }}>
                {withAttemptNames(model, step.text)}
              </span>
            )}
          </div>
        ))}
        {to < steps.length && <More onClick={() => onPick(to)} text={counted(steps.length - to, 'later step')} />}
      </div>
    </div>
  );
}

/** For each step, its time and the pause before it. An executor's news can come late, so times may also go back. */
function timesOf(model: Model, steps: readonly (Step | Note)[]): [time: string, pause: string][] {
  let latest = steps[0]?.time ?? 0;
  return steps.map((step) => {
    const pause = step.time - latest;
    latest = Math.max(latest, step.time);
    return [timeOf(model, step), pause >= 0.01 ? `+${duration(pause)}` : ''];
  });
}

function More({ text, onClick }: { text: string; onClick: () => void }): VNode {
  return (
    <button class="more" onClick={onClick}>
      {text}
    </button>
  );
}

interface MessageProps {
  readonly model: Model;
  readonly step: Step;
  readonly sourceId: string | undefined;
  readonly xOf: (actorId: string) => number;
}

function Message({ model, step, sourceId, xOf }: MessageProps): VNode {
  const { actor, event, state, index, isLoss } = step;
  const to = xOf(actor.actorId);
  const from = sourceId === undefined ? to - STUB : xOf(sourceId);
  const isNew = state !== undefined && state !== stepAt(actor, index - 1)?.state;
  const name = isNew ? shorten(keyOf(stateAfter(model, step)), 16) : '';
  const half = isNew ? (name.length * CHARACTER) / 2 + 6 : 3;
  const tip = to - Math.sign(to - from) * half;
  const chart = model.header!.machines[actor.machineId];
  const [route = [], ...others] = chart ? routesOf(chart, step) : [];
  return (
    <svg>
      {others.length === 0 && <title>{route.map(({ description }) => description).join('\n')}</title>}
      {event.type !== 'xstate.init' && (
        <g class="message">
          <path class={sourceId ? 'arrow' : 'arrow own'} d={`M${sourceId ? from : tip - STUB} ${LEVEL}H${tip}`} />
          <text class={sourceId ? 'event' : 'event own'} x={sourceId ? (from + tip) / 2 : to} y={LEVEL - 12}>
            {event.type}
          </text>
        </g>
      )}
      {isNew ? (
        <g class={`receiver pill ${isLoss || state === 'failed' ? 'bad' : actor.machineId}`}>
          <rect x={to - half} y={LEVEL - 8} width={2 * half} height="16" rx="8" />
          <text x={to} y={LEVEL + 4}>
            {name}
          </text>
        </g>
      ) : (
        <circle class="receiver" cx={to} cy={LEVEL} r="2.5" />
      )}
    </svg>
  );
}
