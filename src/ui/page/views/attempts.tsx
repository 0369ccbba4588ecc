import type { VNode } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import { Command } from '../command.tsx';
import { filtered } from '../filter.tsx';
import { focusOn } from '../focus.ts';
import { bytes, count, counted, duration, linkTo, shorten } from '../format.ts';
import { attemptName, taskIdOf } from '../model/attempt-name.ts';
import type { Feed } from '../model/feed.ts';
import type { Attempt } from '../model/model.ts';
import { recordsReadBy, statusOf } from '../model/progress.ts';
import { AttemptLink, Badge, Card, ErrorReport, Waits } from '../parts.tsx';
import { amounts, type Column, Table } from '../table.tsx';

const RUNNING_PER_PAGE = 5;

interface Props {
  readonly feed: Feed;
  readonly attempts: readonly Attempt[];
}

/** A metric's name gives its title and unit: `shuffleReadBytes` is "Shuffle read", in bytes. */
export function describeMetric(name: string): { title: string; format: (value: number) => string } {
  const words = name.replace(/(Ms|Bytes)$/, '').replace(/[A-Z]/g, (capital) => ` ${capital.toLowerCase()}`);
  const title = (words.charAt(0).toUpperCase() + words.slice(1)).replace(/\bcpu\b/i, 'CPU');
  return { title, format: name.endsWith('Ms') ? duration : name.endsWith('Bytes') ? bytes : count };
}

function Status({ attempt }: { attempt: Attempt }): VNode {
  const { speculative } = attempt.start;
  return (
    <>
      <Badge status={statusOf(attempt)} />{' '}
      {attempt.isRepeat && <Badge status={speculative ? 'speculative' : 'retry'} />}
    </>
  );
}

function columnsFor(feed: Feed, metrics: readonly string[]): Column<Attempt>[] {
  const { model } = feed;
  return [
    { title: 'Attempt', role: 'main', cell: (attempt) => <AttemptLink attempt={attempt} /> },
    { title: 'Status', role: 'main', cell: (attempt) => <Status attempt={attempt} /> },
    { title: 'Executor', cell: ({ start }) => <span class="code">{start.executorId}</span> },
    amounts('Duration', (attempt) => model.durationOf(attempt), duration),
    amounts('Records read', recordsReadBy),
    ...metrics.map((name) => {
      const { title, format } = describeMetric(name);
      return amounts<Attempt>(title, ({ end }) => end?.metrics[name] ?? 0, format);
    }),
    {
      title: 'Why',
      role: 'main',
      cell: ({ start, end }) => (
        <div class="prose">
          {end ? shorten(end.error?.message ?? '', 120) : <Waits model={model} attemptId={start.attemptId} />}
        </div>
      ),
    },
    {
      title: '',
      role: 'actions',
      cell: ({ start: { attemptId }, end }) => (
        <span class="command">
          <a href={linkTo('machines', `taskAttempt:${attemptId}`)}>Machine</a>
          {!end && <Command feed={feed} name="kill" id={attemptId} />}
        </span>
      ),
    },
  ];
}

const keyOf = ({ start }: Attempt): string => start.attemptId;

/** Room is kept for `mostAtOnce` rows, if there are so many slots, so that the page does not jump as attempts come and go. */
export function RunningAttempts({ feed, attempts, mostAtOnce }: Props & { mostAtOnce: number }): VNode | null {
  const isLive = feed.status === 'live';
  // The pager takes about one more row.
  const rowCount = isLive ? Math.min(mostAtOnce, feed.model.slotCount, RUNNING_PER_PAGE + 1) : 0;
  if (attempts.length === 0 && rowCount === 0) return null;
  return (
    <Card title={isLive ? 'Running now' : 'Running at the last line'} aside={counted(attempts.length, 'attempt')}>
      <div class={isLive ? 'reserved' : undefined} style={{ '--rows': rowCount }}>
        <Table
          name="running"
          rows={attempts}
          pageSize={RUNNING_PER_PAGE}
          keyOf={keyOf}
          empty="No attempt has a slot at this moment."
          columns={columnsFor(feed, [])}
        />
      </div>
    </Card>
  );
}

export function AttemptTable({ feed, attempts, metrics }: Props & { metrics: readonly string[] }): VNode {
  const { controls, rows } = filtered(attempts, {
    name: 'attempts',
    hint: 'Attempt, executor or error',
    // The id is there for those who have it from an event or a TaskContext.
    textOf: (attempt) => {
      const { start, end } = attempt;
      return `${attemptName(attempt)} ${start.partitionId} ${start.executorId} ${start.attemptId} ${end?.error?.message ?? ''}`;
    },
    statusOf,
  });
  return (
    <Card title="Attempts" aside={controls}>
      <Table
        name="attempts"
        rows={rows}
        keyOf={keyOf}
        empty={attempts.length > 0 ? 'No attempt matches.' : 'No attempt has begun.'}
        columns={columnsFor(feed, metrics)}
      />
    </Card>
  );
}

export function AttemptDetail({ feed, attempt }: { feed: Feed; attempt: Attempt }): VNode {
  const { start, end } = attempt;
  const facts = useRef<HTMLDListElement>(null);
  useEffect(() => {
    const card = facts.current!.parentElement!;
    card.scrollIntoView({ block: 'nearest' });
    focusOn(card);
  }, []);
  const metrics = Object.entries(end?.metrics ?? {}).map(([name, value]) => {
    const { title, format } = describeMetric(name);
    return [title, format(value)];
  });
  const aside = (
    <span class="command">
      <Status attempt={attempt} />
      <a href={linkTo('machines', `task:${taskIdOf(attempt)}`)}>Task's machine</a>
      <a href={linkTo('machines', `taskAttempt:${start.attemptId}`)}>Attempt's machine</a>
      {!end && <Command feed={feed} name="kill" id={start.attemptId} />}
    </span>
  );
  const basics = [
    ['Executor', start.executorId],
    ['Duration', duration(feed.model.durationOf(attempt))],
  ];
  return (
    <Card title={`Attempt ${attemptName(attempt)}`} aside={aside}>
      {!end && <Waits model={feed.model} attemptId={start.attemptId} />}
      <dl class="facts" ref={facts}>
        {[...basics, ...metrics].map(([name, value]) => (
          <div>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
      </dl>
      {end?.error && <ErrorReport error={end.error} open />}
    </Card>
  );
}
