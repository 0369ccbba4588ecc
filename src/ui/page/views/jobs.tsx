import type { VNode } from 'preact';
import { count, duration, linkTo } from '../format.ts';
import type { Feed } from '../model/feed.ts';
import type { Job } from '../model/model.ts';
import { progressOfJob, sum } from '../model/progress.ts';
import { Badge, Card, Command, Empty, Figures, ProgressBar, RecordsRead } from '../parts.tsx';
import { Timeline } from '../drawings/timeline.tsx';
import { Table } from '../table.tsx';
import { RunningAttempts } from './attempts.tsx';

const RECENT_ATTEMPTS = 2000;

export function JobsView({ feed }: { feed: Feed }): VNode {
  const { model } = feed;
  const { time: since, slots } = model.header!;
  const jobs = [...model.jobs.values()].reverse().sort((a, b) => Number(!b.end) - Number(!a.end));
  const executors = [...model.executors.values()];
  const ended = (outcome: string | undefined): string =>
    count(jobs.filter(({ end }) => end?.outcome === outcome).length);
  const tasksOf = (job: Job): VNode => {
    const progress = progressOfJob(model, job);
    const running = progress.stages.flatMap(({ runs }) => runs).filter(({ end }) => !end);
    return (
      <>
        <ProgressBar {...progress} />
        {!job.end && <RecordsRead runs={running} />}
      </>
    );
  };
  const stagesOf = (job: Job): string => {
    const { stages } = progressOfJob(model, job);
    const having = (wanted: string): number => stages.filter(({ status }) => status === wanted).length;
    const skipped = having('skipped');
    return `${having('succeeded')} / ${stages.length - skipped}${skipped > 0 ? ` (${skipped} skipped)` : ''}`;
  };
  return (
    <>
      <Figures
        items={{
          'Jobs running': ended(undefined),
          Succeeded: ended('succeeded'),
          Failed: ended('failed'),
          'Slots in use': `${model.running.size} / ${slots * executors.filter(({ pid, lost }) => pid !== undefined && !lost).length}`,
          Attempts: count(sum(executors, ({ running, ended }) => running + ended)),
          Uptime: duration(model.now - since),
        }}
      />
      <Card title="Jobs">
        {jobs.length === 0 ? (
          <Empty>No action has been called yet.</Empty>
        ) : (
          <Table
            rows={jobs}
            pageSize={15}
            keyOf={({ start }) => start.jobId}
            columns={[
              { title: 'Job', cell: ({ start }) => start.jobId },
              {
                title: 'Action',
                cell: ({ start }) => (
                  <div class="prose">
                    <a href={linkTo('job', start.jobId)}>{start.name}</a> <span class="muted">{start.group}</span>
                  </div>
                ),
              },
              { title: 'Status', cell: ({ end }) => <Badge status={end?.outcome ?? 'running'} /> },
              { title: 'Tasks', cell: tasksOf },
              { title: 'Stages', cell: stagesOf },
              {
                title: 'Started after',
                value: ({ start }) => start.time,
                cell: (job) => duration(job.start.time - since),
              },
              {
                title: 'Duration',
                value: (job) => model.durationOf(job),
                cell: (job) => duration(model.durationOf(job)),
              },
              { title: '', cell: ({ start, end }) => !end && <Command feed={feed} name="cancel" id={start.jobId} /> },
            ]}
          />
        )}
      </Card>
      <RunningAttempts feed={feed} attempts={[...model.running]} />
      <Timeline title="Latest attempts" model={model} attempts={[...model.attempts.values()].slice(-RECENT_ATTEMPTS)} />
    </>
  );
}
