import type { VNode } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import { attemptName, bytes, count, duration, linkTo, shorten, taskIdOf } from '../format.ts';
import type { Feed } from '../model/feed.ts';
import type { Attempt } from '../model/model.ts';
import { statusOf } from '../model/progress.ts';
import { AttemptLink, Badge, Card, Command, ErrorReport, Waits } from '../parts.tsx';
import { amounts, type Column, Table } from '../table.tsx';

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
    { title: 'Attempt', cell: (attempt) => <AttemptLink attempt={attempt} /> },
    { title: 'Status', cell: (attempt) => <Status attempt={attempt} /> },
    { title: 'Executor', cell: ({ start }) => <span class="code">{start.executorId}</span> },
    amounts('Duration', (attempt) => model.durationOf(attempt), duration),
    ...metrics.map((name) => {
      const { title, format } = describeMetric(name);
      return amounts<Attempt>(title, ({ end }) => end?.metrics[name] ?? 0, format);
    }),
    {
      title: 'Why',
      cell: ({ start, end }) => (
        <div class="prose">
          {end ? shorten(end.error?.message ?? '', 120) : <Waits model={model} attemptId={start.attemptId} />}
        </div>
      ),
    },
    {
      title: '',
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

export function RunningAttempts({ feed, attempts }: Props): VNode | null {
  if (attempts.length === 0) return null;
  return (
    <Card title={feed.status === 'live' ? 'Running now' : 'Running at the last line'}>
      <Table rows={attempts} pageSize={10} keyOf={keyOf} columns={columnsFor(feed, [])} />
    </Card>
  );
}

export function AttemptTable({ feed, attempts, metrics }: Props & { metrics: readonly string[] }): VNode {
  const [wanted, setWanted] = useState('all');
  const statuses = new Set(['all', wanted, ...attempts.map(statusOf)]);
  const filter = (
    <select aria-label="Status" value={wanted} onChange={(event) => setWanted(event.currentTarget.value)}>
      {[...statuses].map((status) => (
        <option key={status}>{status}</option>
      ))}
    </select>
  );
  const rows = wanted === 'all' ? attempts : attempts.filter((attempt) => statusOf(attempt) === wanted);
  return (
    <Card title="Attempts" aside={filter}>
      <Table rows={rows} keyOf={keyOf} columns={columnsFor(feed, metrics)} />
    </Card>
  );
}

export function AttemptDetail({ feed, attempt }: { feed: Feed; attempt: Attempt }): VNode {
  const { start, end } = attempt;
  const facts = useRef<HTMLDListElement>(null);
  useEffect(() => void facts.current!.parentElement!.scrollIntoView({ block: 'nearest' }), [start.attemptId]);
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
  const ids = [
    ['Id', start.attemptId],
    ['Executor', start.executorId],
    ['Duration', duration(feed.model.durationOf(attempt))],
  ];
  return (
    <Card title={`Attempt ${attemptName(attempt)}`} aside={aside}>
      {!end && <Waits model={feed.model} attemptId={start.attemptId} />}
      <dl class="facts" ref={facts}>
        {[...ids, ...metrics].map(([name, value]) => (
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
