import type { VNode } from 'preact';
import { duration } from '../format.ts';
import type { Attempt, Model } from '../model/model.ts';
import { ticks, useCanvas } from './canvas.ts';

const HEIGHT = 170;
const [LEFT, RIGHT, TOP, BOTTOM] = [64, 16, 14, 22];

interface Props {
  readonly model: Model;
  readonly attempts: readonly Attempt[];
  readonly medianMs: number;
  /** Bars above this are marked. */
  readonly limitMs: number;
}

/** A bar for each partition or, where they outnumber the pixels, for the slowest of its neighbours. */
export function SkewChart({ model, attempts, medianMs, limitMs }: Props): VNode {
  const ref = useCanvas(HEIGHT, ({ pen, width, colour }) => {
    const partitions = attempts.reduce((most, { start }) => Math.max(most, start.partitionId + 1), 0);
    const room = Math.max(2, width - LEFT - RIGHT);
    const bars = new Float64Array(Math.min(partitions, Math.floor(room / 2)));
    for (const attempt of attempts) {
      const bar = Math.floor((attempt.start.partitionId * bars.length) / partitions);
      bars[bar] = Math.max(bars[bar]!, model.durationOf(attempt));
    }
    const most = Math.max(0.01, ...bars);
    const yOf = (ms: number): number => Math.round(HEIGHT - BOTTOM - (ms / most) * (HEIGHT - TOP - BOTTOM));
    const pitch = room / bars.length;
    const thickness = Math.min(48, pitch > 4 ? pitch * 0.75 : pitch);

    pen.textAlign = 'right';
    for (const mark of ticks(0, most, 4)) {
      pen.fillStyle = colour('line');
      pen.fillRect(LEFT, yOf(mark), room, 1);
      pen.fillStyle = colour('muted');
      pen.fillText(duration(mark), LEFT - 8, yOf(mark));
    }
    pen.textAlign = 'center';
    for (const mark of ticks(0, partitions - 0.5, Math.min(10, room / 50)).filter(Number.isInteger)) {
      pen.fillText(String(mark), LEFT + ((mark + 0.5) / partitions) * room, HEIGHT - 10);
    }
    bars.forEach((ms, bar) => {
      pen.fillStyle = colour(ms > limitMs ? 'wait' : 'busy');
      pen.fillRect(LEFT + (bar + 0.5) * pitch - thickness / 2, yOf(ms), thickness, yOf(0) - yOf(ms));
    });
    pen.fillStyle = colour('text');
    for (let x = 0; x < room - 4; x += 8) pen.fillRect(LEFT + x, yOf(medianMs), 4, 1);
  });
  return <canvas ref={ref} role="img" aria-label="The duration of each partition's task, with the median dashed" />;
}
