import type { VNode } from 'preact';
import type { ChartState, ChartTransition } from '../../log.ts';
import { isWithin, keyOf, type Route, signatureOf, tookOneOf } from '../model/charts.ts';
import { type Arrow, type Box, type Label, layoutOf, LINE, LOOP, PADDING, TITLE } from './chart-layout.ts';
import type { Placed } from './graph.tsx';

/** What can be pointed at in a chart: a state, or the transitions of a label. */
export type ChartPart = ChartState | readonly ChartTransition[];

interface Props {
  /** The state to light. */
  readonly state?: string;
  /** The actor went with its executor while it was in that state. */
  readonly isLost?: boolean;
  /** The transitions to light. */
  readonly routes?: readonly Route[];
  /** They were taken before the current step, which is another actor's. */
  readonly isEarlier?: boolean;
  readonly onPoint: (part: ChartPart | undefined) => void;
}

/** A chart is never drawn smaller than its natural size, where its type can be read, unless the user asks for that. */
export function Statechart({ chart, ...props }: { chart: ChartState } & Props): VNode {
  const box = layoutOf(chart);
  return (
    <svg
      class={props.isEarlier ? 'statechart earlier' : 'statechart'}
      viewBox={`0 0 ${box.width} ${box.height}`}
      style={{ '--width': `${box.width}px` }}
      // A finger leaves as soon as it has tapped, and what it tapped should stay explained.
      onPointerOut={({ pointerType }) => pointerType === 'mouse' && props.onPoint(undefined)}
    >
      <State box={box} {...props} />
    </svg>
  );
}

function State({ box, ...props }: { box: Box } & Props): VNode {
  const { id: path, state, notes, inside, width, height, isInitial } = box;
  const isRoot = path === '';
  const top = isRoot ? PADDING : TITLE;
  const isActive = isWithin(props.state, path);
  const status = !isActive ? '' : props.isLost ? 'lost' : 'active';
  return (
    <>
      <g
        class={`state ${inside ? 'compound' : 'atomic'} ${status}`}
        aria-current={status === 'active' && !inside ? 'step' : undefined}
        aria-label={path}
        onPointerOver={() => props.onPoint(state)}
      >
        <title>{state.description}</title>
        {!isRoot && <rect width={width} height={height} rx="6" />}
        {state.final && <rect class="final" x="2.5" y="2.5" width={width - 5} height={height - 5} rx="4" />}
        {isInitial && <circle cx={PADDING + 2} cy="13" r="3" />}
        <text class="name" x={PADDING + (isInitial ? 10 : 0)} y="17">
          {keyOf(path)}
        </text>
        {notes.map((labels, line) => (
          <text class="note" x={PADDING} y={top + 8 + line * LINE}>
            {labels.map((label) => (label.transitions.length > 0 ? <Trigger label={label} {...props} /> : label.text))}
          </text>
        ))}
      </g>
      {inside && (
        <g transform={`translate(${(width - inside.width) / 2} ${top + notes.length * LINE})`}>
          <Arrows inside={inside} {...props} />
          {inside.nodes.map((child) => (
            <g transform={`translate(${child.x} ${child.y})`}>
              <State box={child} {...props} />
            </g>
          ))}
        </g>
      )}
    </>
  );
}

/** An arrow from a state to itself goes out on its right, where the layout has left room for the label. */
function loopOf(arrow: Placed<Arrow>, { x, y, width, height }: Placed<Box>): Placed<Arrow> & { path: string } {
  const [right, middle] = [x + width, y + height / 2];
  const path = `M${right} ${middle - 10}c${LOOP * 1.2} -10 ${LOOP * 1.2} 30 0 20`;
  return { ...arrow, path, x: right + 2, y: middle - arrow.height / 2 };
}

function Arrows({ inside: { edges, nodes }, ...props }: { inside: NonNullable<Box['inside']> } & Props): VNode {
  const arrows = edges.map((edge) => {
    const looping = edge.from === edge.to && nodes.find(({ id }) => id === edge.from);
    return looping ? loopOf(edge, looping) : edge;
  });
  const isLit = ({ labels }: Arrow): boolean =>
    tookOneOf(
      props.routes ?? [],
      labels.flatMap(({ transitions }) => transitions),
    );
  return (
    <>
      {arrows.map((arrow) => (
        <path class={isLit(arrow) ? 'arrow lit' : 'arrow'} d={arrow.path} aria-label={`${arrow.from} → ${arrow.to}`} />
      ))}
      {arrows.map(({ labels, x, y, width }) =>
        labels.map((label, line) => (
          <text class="label" x={x + width / 2} y={y + 11 + line * LINE}>
            <Trigger label={label} {...props} />
          </text>
        )),
      )}
    </>
  );
}

function Trigger({ label: { text, transitions }, routes = [], onPoint }: { label: Label } & Props): VNode {
  const tip = ({ description = '', ...transition }: ChartTransition): string =>
    transitions.length > 1 || !description ? `${signatureOf(transition)}: ${description}` : description;
  const point = (event: Event): void => {
    event.stopPropagation();
    onPoint(transitions);
  };
  return (
    <tspan class={tookOneOf(routes, transitions) ? 'trigger lit' : 'trigger'} onPointerOver={point}>
      <title>{transitions.map(tip).join('\n')}</title>
      {text}
    </tspan>
  );
}
