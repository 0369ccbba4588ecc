import { stripVTControlCharacters } from 'node:util';
import type { StageStartEvent } from '../scheduler/events.ts';
import type { Context } from './context.ts';

/** Stages that end sooner than this are never drawn. */
const DELAY_MS = 300;
const REFRESH_MS = 100;
const CLEAR_LINE = '\r\x1b[K';
const MAX_BARS = 3;

interface Bar {
  readonly stage: StageStartEvent;
  readonly since: number;
  readonly done: Set<number>;
  running: number;
}

const keyOf = ({ stageId, stageAttemptId }: { stageId: number; stageAttemptId: number }): string =>
  `${stageId}.${stageAttemptId}`;

/**
 * Draws the running stages on one line. The cursor is left at the line's start and the line is cleared before a job
 * resolves, so that the program's own output takes its place.
 */
export function showProgress(context: Context, stream: NodeJS.WriteStream): void {
  const bars = new Map<string, Bar>();
  let timer: NodeJS.Timeout | undefined;
  let drawn = '';
  const draw = (line: string): void => {
    if (line !== drawn) stream.write(line ? `${CLEAR_LINE}${line}\r` : CLEAR_LINE);
    drawn = line;
  };
  const refresh = (): void => {
    const shown = [...bars.values()].filter(({ since }) => performance.now() - since >= DELAY_MS).slice(0, MAX_BARS);
    const width = Math.floor((stream.columns || 80) / Math.max(1, shown.length)) - 1;
    draw(shown.map((bar) => render(bar, width)).join(' '));
  };
  const erase = (): void => draw('');

  context.on('stageStart', (stage) => {
    bars.set(keyOf(stage), { stage, since: performance.now(), done: new Set(), running: 0 });
    if (timer) return;
    timer = setInterval(refresh, REFRESH_MS).unref();
    process.on('exit', erase);
  });
  context.on('attemptStart', (attempt) => {
    const bar = bars.get(keyOf(attempt));
    if (bar) bar.running++;
  });
  context.on('attemptEnd', (attempt) => {
    const bar = bars.get(keyOf(attempt));
    if (bar) bar.running--;
    if (attempt.outcome === 'succeeded') bar?.done.add(attempt.partitionId);
  });
  context.on('stageEnd', (stage) => {
    bars.delete(keyOf(stage));
    erase();
    if (bars.size > 0) return;
    clearInterval(timer);
    timer = undefined;
    process.off('exit', erase);
  });
}

function render({ stage, done, running }: Bar, width: number): string {
  const counts = ` ${done.size}/${stage.taskCount}${running > 0 ? ` +${running}` : ''}`;
  const name = stripVTControlCharacters(stage.name).replace(/\p{Cc}/gu, ' ');
  const label = `Stage ${stage.stageId}: ${name}`.slice(0, Math.max(0, width - counts.length - 13));
  const length = Math.max(0, Math.min(40, width - label.length - counts.length - 3));
  const filled = Math.floor((length * done.size) / stage.taskCount);
  return `${label} [${'='.repeat(filled).padEnd(length)}]${counts}`.slice(0, width);
}
