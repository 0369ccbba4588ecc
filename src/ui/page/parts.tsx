import type { ComponentChildren, VNode } from 'preact';
import type { LoggedError } from '../log.ts';
import { linkWithin } from './address.ts';
import { count, counted, duration, linkTo, nameOfAttempt } from './format.ts';
import { attemptName } from './model/attempt-name.ts';
import type { Attempt, Model } from './model/model.ts';
import { type Progress, recordsReadIn, type StageProgress, sum } from './model/progress.ts';
import { waitsOf } from './model/waits.ts';

type Children = { readonly children?: ComponentChildren };

const TONES: Readonly<Record<string, string>> = {
  succeeded: 'good',
  live: 'good',
  alive: 'good',
  running: 'busy',
  loading: 'busy',
  replay: 'busy',
  waiting: 'wait',
  recovering: 'wait',
  evicted: 'wait',
  disconnected: 'wait',
  failed: 'bad',
  lost: 'bad',
  'timed out': 'bad',
  fetchFailed: 'bad',
  retry: 'retry',
  memory: 'good',
  'memory and disk': 'good',
  'off-heap': 'speculative',
  'off-heap and disk': 'speculative',
  disk: 'wait',
  speculative: 'speculative',
};
const MAX_HOLDERS = 5;
const MAX_LINKS = 8;

/** The name of a status's colour, as a class and as a CSS variable. */
export const toneOf = (status: string): string => TONES[status] ?? 'idle';

export function Badge({ status }: { status: string }): VNode {
  return <span class={`badge ${toneOf(status)}`}>{status}</span>;
}

export function Empty({ children }: Children): VNode {
  return <p class="empty">{children}</p>;
}

export function Card({ title, aside, children }: { title: string; aside?: ComponentChildren } & Children): VNode {
  return (
    <section class="card" aria-label={title}>
      <div class="card-head">
        <h2>{title}</h2>
        {aside}
      </div>
      {children}
    </section>
  );
}

export function Figures({ items }: { items: Record<string, ComponentChildren> }): VNode {
  return (
    <dl class="figures">
      {Object.entries(items).map(([name, value]) => (
        <div>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

/** By tone, what each colour means. */
export function Legend({ items }: { items: Record<string, string> }): VNode {
  return (
    <span class="legend">
      {Object.entries(items).map(([tone, meaning]) => (
        <span>
          <i class={tone} />
          {meaning}
        </span>
      ))}
    </span>
  );
}

/** `parts` has an amount for each tone. */
export function Meter({ parts, total, children }: { parts: Record<string, number>; total: number } & Children): VNode {
  return (
    <div class="meter">
      <div class="track">
        {Object.entries(parts).map(([tone, amount]) => (
          <i class={tone} style={{ width: `${total > 0 ? (100 * amount) / total : 0}%` }} />
        ))}
      </div>
      <span>{children}</span>
    </div>
  );
}

export function ProgressBar({ total, done, running, failed, reached }: Progress): VNode {
  const parts =
    reached === undefined
      ? { good: done, busy: Math.min(running, total - done) }
      : { good: Math.min(done, reached), busy: Math.max(0, reached - done) };
  return (
    <Meter parts={parts} total={total}>
      {count(done)} / {counted(total, 'task')}
      {failed > 0 && <b class="bad">, {counted(failed, 'failed attempt')}</b>}
    </Meter>
  );
}

/** The records that some stages have read. While they run, also their rate and the time that they have left. */
export function RecordsRead({ stages, label }: { stages: readonly StageProgress[]; label?: string }): VNode | null {
  const read = sum(stages, ({ runs }) => recordsReadIn(runs));
  if (read === 0) return null;
  const reports = stages.flatMap(({ runs }) => runs).flatMap(({ end, progress }) => (end ? [] : [progress]));
  const rate = sum(reports, (report) => report?.recordsPerSecond ?? 0);
  const remainingMs = Math.max(...reports.map((report) => report?.remainingMs ?? Infinity));
  // A stage that has read all its input is estimated to have no time left, however long its code goes on.
  const hasEstimate = remainingMs > 0 && remainingMs < Infinity;
  return (
    <span class="records">
      {label}
      {counted(read, 'record')}
      {rate > 0 && `, ${rate < 10 ? rate.toPrecision(2) : count(rate)} a second`}
      {hasEstimate && `, ${duration(1000 * Math.ceil(remainingMs / 1000))} left`}
    </span>
  );
}

/** Of a job's stages, those that are running. They are named, or their estimate would seem to be the whole job's. */
export function RecordsOfJob({ stages }: { stages: readonly StageProgress[] }): VNode {
  const running = stages.filter(({ status }) => status === 'running');
  const ids = running.map(({ runs }) => runs[0]!.start.stageId);
  const label = stages.length > 1 ? `${ids.length > 1 ? 'Stages' : 'Stage'} ${ids.join(', ')}: ` : '';
  return <RecordsRead stages={running} label={label} />;
}

export function ErrorReport({ error, open, children }: { error: LoggedError; open?: boolean } & Children): VNode {
  return (
    <details class="error" open={open}>
      <summary>{error.message}</summary>
      {children && <p>{children}</p>}
      <pre>{error.stack}</pre>
    </details>
  );
}

export function linkToAttempt({ start }: Attempt): string {
  return linkWithin(linkTo('stage', start.stageId), `/${encodeURIComponent(start.attemptId)}`);
}

export function AttemptLink({ attempt }: { attempt: Attempt }): VNode {
  return (
    <a class="code attempt" href={linkToAttempt(attempt)}>
      {attemptName(attempt)}
    </a>
  );
}

export function AttemptLinks({ attempts }: { attempts: readonly Attempt[] }): VNode {
  return (
    <>
      {attempts.slice(0, MAX_LINKS).map((attempt, place) => [place > 0 && ', ', <AttemptLink attempt={attempt} />])}
      {attempts.length > MAX_LINKS && ` and ${count(attempts.length - MAX_LINKS)} more`}
    </>
  );
}

/** What an attempt waits for, and who holds it. */
export function Waits({ model, attemptId }: { model: Model; attemptId: string }): VNode {
  const holder = (id: string): ComponentChildren => {
    const attempt = model.attempts.get(id);
    return attempt ? ['attempt ', <AttemptLink attempt={attempt} />] : nameOfAttempt(model, id);
  };
  return (
    <>
      {waitsOf(model, attemptId).map(({ what, actorId, relation, holders }) => (
        <div class="waits">
          Waits for {actorId ? <a href={linkTo('machines', actorId)}>{what}</a> : what}
          {holders.slice(0, MAX_HOLDERS).map((id, place) => [place === 0 ? `, ${relation} ` : ', ', holder(id)])}
          {holders.length > MAX_HOLDERS && ` and ${holders.length - MAX_HOLDERS} more`}
        </div>
      ))}
    </>
  );
}
