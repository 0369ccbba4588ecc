import type { VNode } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { actorName, duration, linkTo, shorten } from '../format.ts';
import { type Actor, type Note, type Step, stepAt } from '../model/actors.ts';
import type { Model } from '../model/model.ts';

const [GUTTER, LANE, ROW, HEAD] = [100, 88, 32, 44];
/** The length of an arrow from the engine, or from an actor that has no lane. */
const STUB = 26;
const ORDER = ['task', 'taskAttempt', 'loadingGate', 'blockInfo'];

interface Props {
  readonly model: Model;
  readonly steps: readonly (Step | Note)[];
  /** Those that may have a lane. By default, all. */
  readonly among: readonly Actor[] | undefined;
  readonly current: Step | Note;
  readonly onPick: (index: number) => void;
}

const machineOf = (actorId: string): string => actorId.split(':')[0]!;

export function Sequence({ model, steps, among, current, onPick }: Props): VNode {
  const senderOf = ({ sourceId }: Step): string | undefined =>
    !among || among.some(({ actorId }) => actorId === sourceId) ? sourceId : undefined;
  const ids = steps.flatMap((step) => ('actor' in step ? [senderOf(step) ?? [], step.actor.actorId].flat() : []));
  const lanes = [...new Set(ids)].sort((a, b) => ORDER.indexOf(machineOf(a)) - ORDER.indexOf(machineOf(b)));
  const xOf = (actorId: string): number => GUTTER + (lanes.indexOf(actorId) + 0.5) * LANE;
  const width = GUTTER + Math.max(3, lanes.length) * LANE + 16;
  const row = steps.indexOf(current);
  const scroller = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    const view = scroller.current!;
    const within = (now: number, least: number, most: number): number => Math.min(Math.max(now, least), most);
    view.scrollTop = within(view.scrollTop, HEAD + (row + 2) * ROW - view.clientHeight, (row - 1) * ROW);
    const x = 'actor' in current ? xOf(current.actor.actorId) : 0;
    view.scrollLeft = within(view.scrollLeft, x + LANE - view.clientWidth, x - LANE);
  }, [current.index]);
  return (
    <div class="scroller sequence" ref={scroller}>
      <div class="lanes" style={{ minWidth: `${width}px`, height: `${HEAD}px`, paddingLeft: `${GUTTER}px` }}>
        {lanes.map((actorId) => {
          const [kind, name] = actorName(model, actorId);
          return (
            <a href={linkTo('machines', actorId)} title={actorId} style={{ width: `${LANE}px` }}>
              <span class={`kind ${machineOf(actorId)}`}>{kind}</span> {name}
            </a>
          );
        })}
      </div>
      <svg height={steps.length * ROW + 6} style={{ minWidth: `${width}px` }}>
        {lanes.map((actorId) => (
          <line class="lifeline" x1={xOf(actorId)} x2={xOf(actorId)} y2="100%" />
        ))}
        {steps.map((step, place) => (
          <g
            key={step.index}
            class={`step ${place === row ? 'current' : place > row ? 'future' : ''}`}
            transform={`translate(0 ${place * ROW})`}
            onClick={() => onPick(step.index)}
          >
            <rect class="band" width="100%" height={ROW} />
            <text class="time" x={GUTTER - 38} y="22">
              {place > 0 && `+${duration(Math.max(0, step.time - steps[place - 1]!.time))}`}
            </text>
            {'text' in step ? (
              <text class="remark" x={GUTTER} y="22">
                {step.text}
              </text>
            ) : (
              <Message step={step} sourceId={senderOf(step)} xOf={xOf} />
            )}
          </g>
        ))}
      </svg>
    </div>
  );
}

function Message({ step, sourceId, xOf }: { step: Step; sourceId?: string; xOf: (actorId: string) => number }): VNode {
  const { actor, event, state, index } = step;
  const to = xOf(actor.actorId);
  const from = sourceId === undefined ? to - STUB : xOf(sourceId);
  const sign = Math.sign(to - from);
  const isNew = state !== undefined && state !== stepAt(actor, index - 1)?.state;
  const name = isNew ? shorten(state.split('.').at(-1)!, 16) : '';
  const half = isNew ? name.length * 3.1 + 6 : 3;
  const tip = to - sign * half;
  const isBirth = event.type === 'xstate.init';
  return (
    <>
      {!isBirth && (
        <>
          <path class={sourceId ? 'arrow' : 'arrow own'} d={`M${sourceId ? from : tip - STUB} 21H${tip}`} />
          <text class={sourceId ? 'event' : 'event own'} x={sourceId ? (from + tip) / 2 : tip - STUB / 2 - 4} y="11">
            {event.type}
          </text>
        </>
      )}
      {isNew ? (
        <g class={`pill ${actor.machineId}`}>
          <rect x={to - half} y="14" width={2 * half} height="15" rx="7.5" />
          <text x={to} y="25">
            {name}
          </text>
        </g>
      ) : (
        <circle cx={to} cy="21" r="2.5" />
      )}
    </>
  );
}
