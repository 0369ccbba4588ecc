import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { navigate, parameter, setParameters } from '../address.ts';
import { duration } from '../format.ts';
import { attemptName } from '../model/attempt-name.ts';
import type { Attempt, Model } from '../model/model.ts';
import { statusOf } from '../model/progress.ts';
import { Card, Legend, linkToAttempt, toneOf } from '../parts.tsx';
import { type Brush, ticks, useCanvas } from './canvas.ts';

const LEFT = 112;
const RIGHT = 28;
const AXIS = 24;
const GROUP_GAP = 10;
const MAX_HEIGHT = 420;
const MIN_DRAG = 5;
const MIN_SPAN_MS = 0.01;
const LEGEND = {
  busy: 'running',
  wait: 'waiting',
  good: 'succeeded',
  bad: 'failed',
  idle: 'killed',
  'retry stripe': 'retry',
  'speculative stripe': 'speculative',
};

interface Lane {
  readonly attempts: Attempt[];
  top: number;
}

interface Plot {
  readonly groups: { executorId: string; top: number; bottom: number }[];
  readonly lanes: Lane[];
  readonly laneHeight: number;
  readonly height: number;
  readonly start: number;
  readonly end: number;
}

interface Props {
  readonly title: string;
  readonly model: Model;
  readonly attempts: readonly Attempt[];
  readonly chosen?: Attempt;
}

/** Gives each executor as many lanes as it ran attempts at once. */
function plotOf(attempts: readonly Attempt[], now: number): Plot {
  const byExecutor = new Map<string, Lane[]>();
  const ordered = attempts.toSorted((a, b) => a.start.time - b.start.time);
  let end = -Infinity;
  for (const attempt of ordered) {
    const { executorId, time } = attempt.start;
    if (!byExecutor.has(executorId)) byExecutor.set(executorId, []);
    const lanes = byExecutor.get(executorId)!;
    const free = lanes.find((lane) => (lane.attempts.at(-1)!.end?.time ?? Infinity) <= time);
    if (!free?.attempts.push(attempt)) lanes.push({ attempts: [attempt], top: 0 });
    end = Math.max(end, attempt.end?.time ?? now);
  }
  const lanes = [...byExecutor.values()].flat();
  const laneHeight = Math.max(2, Math.min(26, Math.floor(MAX_HEIGHT / lanes.length)));
  let y = 0;
  const groups = [...byExecutor].map(([executorId, own]) => {
    const top = y;
    own.forEach((lane, place) => (lane.top = top + GROUP_GAP / 2 + place * laneHeight));
    y += own.length * laneHeight + GROUP_GAP;
    return { executorId, top, bottom: y };
  });
  const start = ordered[0]!.start.time;
  return { groups, lanes, laneHeight, height: y + AXIS, start, end: Math.max(end, start + MIN_SPAN_MS) };
}

function paintFrame({ pen, width, colour }: Brush, plot: Plot, from: number, to: number): void {
  const bottom = plot.height - AXIS;
  for (const { executorId, top, bottom: end } of plot.groups) {
    pen.fillStyle = colour('line');
    pen.fillRect(0, end, width, 1);
    pen.fillStyle = colour('muted');
    pen.fillText(executorId, 14, (top + end) / 2, LEFT - 20);
  }
  pen.textAlign = 'center';
  const marks = ticks(from - plot.start, to - plot.start, (width - LEFT - RIGHT) / 80);
  for (const mark of marks) {
    const x = Math.round(LEFT + ((mark + plot.start - from) / (to - from)) * (width - LEFT - RIGHT));
    pen.fillStyle = colour('line');
    pen.fillRect(x, 0, 1, bottom + 4);
    pen.fillStyle = colour('muted');
    // Not rounded as durations are, since close marks far from the start would then read the same.
    const [amount, unit] = marks.at(-1)! >= 1000 ? [mark / 1000, 's'] : [mark, 'ms'];
    pen.fillText(`${Number(amount.toFixed(6))} ${unit}`, x, bottom + 14);
  }
}

function paintAttempts({ pen, width, colour }: Brush, plot: Plot, from: number, to: number, props: Props): void {
  const xOf = (time: number): number =>
    Math.round(LEFT + Math.max(0, Math.min(1, (time - from) / (to - from))) * (width - LEFT - RIGHT));
  const height = plot.laneHeight - (plot.laneHeight > 8 ? 3 : 0);
  const fill = (tone: string, x: number, y: number, length: number, depth: number): void => {
    pen.fillStyle = colour(tone);
    pen.fillRect(x, y, length, depth);
  };
  for (const { attempts, top } of plot.lanes) {
    let painted = 0;
    for (const attempt of attempts) {
      const { start, end, waits } = attempt;
      const until = end?.time ?? props.model.now;
      if (until < from || start.time > to) continue;
      const [x, right] = [xOf(start.time), xOf(until)];
      const isOrdinary = end?.outcome === 'succeeded' && !attempt.isRepeat && attempt !== props.chosen;
      // Thousands of attempts may share a pixel. One is enough, and it must not hide a failure.
      if (isOrdinary && Math.max(right, x + 1) <= painted) continue;
      const left = isOrdinary ? Math.max(x, painted) : x;
      const length = Math.max(isOrdinary ? 1 : 2, right - left - (right - left > 4 ? 1 : 0));
      painted = left + length;
      fill(toneOf(end ? statusOf(attempt) : 'running'), left, top, length, height);
      for (const wait of waits) {
        const waitX = Math.max(left, xOf(wait.from));
        fill('wait', waitX, top, Math.max(0, Math.min(painted, xOf(wait.to ?? until)) - waitX), height);
      }
      if (attempt.isRepeat) fill(start.speculative ? 'speculative' : 'retry', left, top, length, height / 4);
      if (length > 52 && height > 14) {
        pen.textAlign = 'left';
        pen.fillStyle = colour('on-fill');
        pen.fillText(attemptName(attempt), left + 5, top + height / 2 + 2, length - 8);
      }
      if (attempt !== props.chosen) continue;
      pen.strokeStyle = colour('text');
      pen.lineWidth = 2;
      pen.strokeRect(left, top, length, height);
    }
  }
}

export function Timeline(props: Props): VNode | null {
  return props.attempts.length > 0 ? <Chart {...props} /> : null;
}

/** The address has it as `FROM_TO`, in milliseconds since the log began. */
function zoomInAddress(origin: number): readonly [number, number] | undefined {
  const [from = NaN, to = NaN] = (parameter('zoom') ?? '').split('_').map((text) => origin + Number(text));
  return Number.isFinite(to - from) && to - from >= MIN_SPAN_MS ? [from, to] : undefined;
}

function Chart(props: Props): VNode {
  const { title, model, attempts } = props;
  const origin = model.header!.time;
  const zoom = zoomInAddress(origin);
  const plot = plotOf(attempts, model.now);
  const [from, to] = zoom ?? [plot.start, plot.end];
  const ref = useCanvas(plot.height, (brush) => {
    paintFrame(brush, plot, from, to);
    paintAttempts(brush, plot, from, to, props);
  });
  const timeAt = (x: number): number => from + ((x - LEFT) / (ref.current!.clientWidth - LEFT - RIGHT)) * (to - from);
  const attemptAt = (x: number, y: number): Attempt | undefined => {
    const [early, late] = [timeAt(x - 1), timeAt(x + 1)];
    const lane = x < LEFT - 1 ? undefined : plot.lanes.find(({ top }) => y >= top && y < top + plot.laneHeight);
    return lane?.attempts.find(({ start, end }) => start.time <= late && (end?.time ?? model.now) >= early);
  };
  const zoomTo = (a: number, b: number): void => {
    const left = Math.max(plot.start, timeAt(Math.min(a, b)));
    const right = Math.max(left + 2 * MIN_SPAN_MS, timeAt(Math.max(a, b)));
    setParameters({ zoom: [left, right].map((time) => (time - origin).toFixed(3)).join('_') });
  };
  const aside = (
    <span class="command wrapping">
      <Legend items={LEGEND} />
      {zoom ? <button onClick={() => setParameters({ zoom: undefined })}>Zoom out</button> : <i>Drag to zoom</i>}
    </span>
  );
  return (
    <Card title={title} aside={aside}>
      <div class="timeline">
        <canvas ref={ref} role="img" aria-label={`${attempts.length} attempts over time, by executor`} />
        <Pointer model={model} attemptAt={attemptAt} zoomTo={zoomTo} />
      </div>
    </Card>
  );
}

interface PointerProps {
  readonly model: Model;
  readonly attemptAt: (x: number, y: number) => Attempt | undefined;
  readonly zoomTo: (a: number, b: number) => void;
}

/** Lies over the canvas, so that following the pointer does not paint it again. */
function Pointer({ model, attemptAt, zoomTo }: PointerProps): VNode {
  const [at, setAt] = useState<{ x: number; y: number; flip: boolean }>();
  const [anchor, setAnchor] = useState<number>();
  const under = at && anchor === undefined ? attemptAt(at.x, at.y) : undefined;
  const release = ({ offsetX, offsetY }: PointerEvent): void => {
    setAnchor(undefined);
    if (anchor !== undefined && Math.abs(offsetX - anchor) >= MIN_DRAG) return zoomTo(anchor, offsetX);
    const attempt = attemptAt(offsetX, offsetY);
    if (attempt) navigate(linkToAttempt(attempt));
  };
  return (
    <div
      class="pointer"
      style={{ cursor: under ? 'pointer' : 'crosshair' }}
      onPointerDown={({ offsetX, currentTarget, pointerId }) => {
        currentTarget.setPointerCapture(pointerId);
        setAnchor(offsetX);
      }}
      onPointerMove={({ offsetX: x, offsetY: y, currentTarget }) =>
        setAt({ x, y, flip: x > currentTarget.clientWidth / 2 })
      }
      onPointerUp={release}
      onPointerCancel={() => setAnchor(undefined)}
      onPointerLeave={() => setAt(undefined)}
    >
      {at && anchor !== undefined && (
        <div class="drag" style={{ left: `${Math.min(anchor, at.x)}px`, width: `${Math.abs(at.x - anchor)}px` }} />
      )}
      {under && (
        <div class={at!.flip ? 'tip flipped' : 'tip'} role="tooltip" style={{ left: `${at!.x}px`, top: `${at!.y}px` }}>
          <b>Attempt {attemptName(under)}</b> {statusOf(under)}, {duration(model.durationOf(under))}
          <br />
          {model.stages.get(under.start.stageId)?.name}
        </div>
      )}
    </div>
  );
}
