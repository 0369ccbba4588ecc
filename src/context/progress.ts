import { stripVTControlCharacters } from 'node:util';
import type { StageProgressEvent, StageStartEvent } from '../scheduler/events.ts';
import type { Context } from './context.ts';

/** Stages that end sooner than this are never drawn. */
const DELAY_MS = 300;
const REFRESH_MS = 100;
const CLEAR_LINE = '\r\x1b[K';
const MAX_BARS = 3;
/** The least room for a stage's name and its bar. Figures that would leave less are dropped. */
const MIN_NAMED_WIDTH = 24;

interface Bar {
  readonly stage: StageStartEvent;
  readonly since: number;
  readonly done: Set<number>;
  running: number;
  latest?: StageProgressEvent;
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
  context.on('progress', (progress) => {
    const bar = bars.get(keyOf(progress));
    if (bar) bar.latest = progress;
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

/** To three digits, as in `12.3K`. */
function brief(value: number): string {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, Number(value.toPrecision(3)))) / 3));
  return `${Number((value / 1000 ** power).toPrecision(value < 1 ? 1 : 3))}${['', 'K', 'M', 'G', 'T'][power]}`;
}

function roughTime(ms: number): string {
  if (ms < 100_000) return `${Math.ceil(ms / 1000)} s`;
  return ms < 6_000_000 ? `${Math.round(ms / 60_000)} min` : `${(ms / 3_600_000).toFixed(1)} h`;
}

function figuresOf(progress: StageProgressEvent): string[] {
  const { recordsRead, recordsPerSecond, remainingMs, skippedRecords, substitutedRecords } = progress;
  return [
    recordsRead > 0 && `${brief(recordsRead)} records`,
    recordsPerSecond > 0 && `${brief(recordsPerSecond)}/s`,
    remainingMs !== undefined && `${roughTime(remainingMs)} left`,
    skippedRecords + substitutedRecords > 0 && `${brief(skippedRecords + substitutedRecords)} failed`,
  ].filter((figure) => figure !== false);
}

function render({ stage, done, running, latest }: Bar, width: number): string {
  let counts = ` ${done.size}/${stage.taskCount}${running > 0 ? ` +${running}` : ''}`;
  for (const figure of latest ? figuresOf(latest) : [])
    if (counts.length + figure.length + MIN_NAMED_WIDTH < width) counts += `, ${figure}`;
  const name = stripVTControlCharacters(stage.name).replace(/\p{Cc}/gu, ' ');
  const label = `Stage ${stage.stageId}: ${name}`.slice(0, Math.max(0, width - counts.length - 13));
  const length = Math.max(0, Math.min(40, width - label.length - counts.length - 3));
  const filled = Math.floor(length * (latest?.fraction ?? done.size / stage.taskCount));
  return `${label} [${'='.repeat(filled).padEnd(length)}]${counts}`.slice(0, width);
}
