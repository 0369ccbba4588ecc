import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import type { ChartState } from '../../log.ts';
import { type Box, boxOf, describe, isWithin, keyOf, type Label, LINE, PADDING, TITLE } from './chart-layout.ts';
import { Arrowheads } from './graph.tsx';

interface Moment {
  readonly state: string | undefined;
  /** The state before the last event, and that event's type. */
  readonly before: string | undefined;
  readonly event: string | undefined;
}

export function Statechart({ chart, ...moment }: { chart: ChartState } & Moment): VNode {
  const box = useMemo(() => boxOf(chart), [chart]);
  return (
    <div class="scroller">
      <svg
        class="statechart"
        viewBox={`0 0 ${box.width} ${box.height}`}
        style={{ maxWidth: `${box.width * 1.2}px`, minWidth: `${box.width * 0.7}px` }}
      >
        <Arrowheads />
        <State box={box} moment={moment} />
      </svg>
    </div>
  );
}

function State({ box, moment }: { box: Box; moment: Moment }): VNode {
  const { id: path, state, notes, inside, width, height, isInitial } = box;
  const isRoot = path === '';
  const top = isRoot ? PADDING : TITLE;
  const isActive = isWithin(moment.state, path);
  // Only a transition that leads straight here is lit, since passing states are not in the log.
  const wasTaken = ({ source, transition: { event, target } }: Label): boolean =>
    isWithin(moment.before, source) &&
    !isWithin(moment.state, source) &&
    isWithin(moment.state, target!) &&
    (event ?? moment.event) === moment.event;
  // The log does not say which guard passed, so of several that lead here, none is named.
  const taken = new Set(
    inside?.edges.flatMap(({ labels }) => labels.filter(wasTaken).map((label) => label.transition)),
  );
  return (
    <>
      <g
        class={`state ${inside ? 'compound' : 'atomic'} ${isActive ? 'active' : ''}`}
        aria-current={isActive && !inside ? 'step' : undefined}
        aria-label={path}
      >
        <title>{state.transitions.map(describe).join('\n')}</title>
        {!isRoot && <rect width={width} height={height} rx="6" />}
        {state.final && <rect class="final" x="2.5" y="2.5" width={width - 5} height={height - 5} rx="4" />}
        {isInitial && <circle cx={PADDING + 2} cy="13" r="3" />}
        <text class="name" x={PADDING + (isInitial ? 10 : 0)} y="17">
          {keyOf(path)}
        </text>
        {notes.map((note, line) => (
          <text class="note" x={PADDING} y={top + 7 + line * LINE}>
            {note}
          </text>
        ))}
      </g>
      {inside && (
        <g transform={`translate(${(width - inside.width) / 2} ${top + notes.length * LINE})`}>
          {inside.edges.map(({ path: line, labels }) => (
            <path class={labels.some(wasTaken) ? 'arrow lit' : 'arrow'} d={line} />
          ))}
          {inside.edges.map(({ labels, x, y, width: span }) =>
            labels.map((label, line) => (
              <text
                class={taken.size === 1 && wasTaken(label) ? 'label lit' : 'label'}
                x={x + span / 2}
                y={y + 11 + line * LINE}
              >
                <title>{describe(label.transition)}</title>
                {label.text}
              </text>
            )),
          )}
          {inside.nodes.map((child) => (
            <g transform={`translate(${child.x} ${child.y})`}>
              <State box={child} moment={moment} />
            </g>
          ))}
        </g>
      )}
    </>
  );
}
