import type { VNode } from 'preact';
import { Command } from '../command.tsx';
import { Timeline } from '../drawings/timeline.tsx';
import { filtered } from '../filter.tsx';
import { count, duration, linkTo } from '../format.ts';
import type { Feed } from '../model/feed.ts';
import type { Job, Model } from '../model/model.ts';
import { progressOfJob, sum } from '../model/progress.ts';
import { Badge, Card, Figures, ProgressBar, RecordsOfJob } from '../parts.tsx';
import { Table } from '../table.tsx';
import { RunningAttempts } from './attempts.tsx';
import { DurableResults } from './durable.tsx';

const RECENT_ATTEMPTS = 2000;
const JOBS_PER_PAGE = 8;

const statusOf = ({ end }: Job): string => end?.outcome ?? 'running';

export function JobsView({ feed }: { feed: Feed }): VNode {
  const { model } = feed;
  const jobs = [...model.jobs.values()];
  const having = (status: string): string => count(jobs.filter((job) => statusOf(job) === status).length);
  return (
    <>
      <Figures
        items={{
          'Jobs running': having('running'),
          Succeeded: having('succeeded'),
          Failed: having('failed'),
          'Slots in use': `${model.running.size} / ${model.slotCount}`,
          Attempts: count(sum(model.executors.values(), ({ running, ended }) => running + ended)),
          Uptime: duration(model.now - model.header!.time),
        }}
      />
      {/* It stays between jobs too, or a loop of short jobs would shake the list below it. */}
      <RunningAttempts feed={feed} attempts={[...model.running]} mostAtOnce={Infinity} />
      <JobTable feed={feed} jobs={jobs} />
      <DurableResults results={model.durableResults} />
      <Timeline title="Latest attempts" model={model} attempts={[...model.attempts.values()].slice(-RECENT_ATTEMPTS)} />
    </>
  );
}

function JobTable({ feed, jobs }: { feed: Feed; jobs: readonly Job[] }): VNode {
  const { model } = feed;
  // Running jobs come first, from the oldest, so that a new one does not move their buttons.
  const ordered = [...jobs.filter(({ end }) => !end), ...jobs.filter(({ end }) => end).reverse()];
  const { controls, rows } = filtered(ordered, {
    name: 'jobs',
    hint: 'Number, action, file or group',
    textOf: ({ start }) => `${start.jobId} ${start.name} ${start.group ?? ''}`,
    statusOf,
  });
  return (
    <Card title="Jobs" aside={jobs.length > 0 && controls}>
      <Table<Job>
        name="jobs"
        rows={rows}
        pageSize={JOBS_PER_PAGE}
        keyOf={({ start }) => start.jobId}
        empty={jobs.length > 0 ? 'No job matches.' : 'No action has been called yet.'}
        columns={[
          { title: 'Job', cell: ({ start }) => start.jobId },
          {
            title: 'Action',
            role: 'main',
            cell: ({ start }) => (
              <div class="prose">
                <a href={linkTo('job', start.jobId)}>{start.name}</a> <span class="muted">{start.group}</span>
              </div>
            ),
          },
          { title: 'Status', role: 'main', cell: (job) => <Badge status={statusOf(job)} /> },
          { title: 'Progress', role: 'main', cell: (job) => <JobProgress model={model} job={job} /> },
          { title: 'Stages', cell: (job) => stagesOf(model, job) },
          {
            title: 'Started after',
            value: ({ start }) => start.time,
            cell: ({ start }) => duration(start.time - model.header!.time),
          },
          { title: 'Duration', value: (job) => model.durationOf(job), cell: (job) => duration(model.durationOf(job)) },
          {
            title: '',
            role: 'actions',
            cell: ({ start, end }) => !end && <Command feed={feed} name="cancel" id={start.jobId} />,
          },
        ]}
      />
    </Card>
  );
}

function JobProgress({ model, job }: { model: Model; job: Job }): VNode {
  const progress = progressOfJob(model, job);
  return (
    <>
      <ProgressBar {...progress} />
      {!job.end && (
        <div class="ongoing">
          <RecordsOfJob stages={progress.stages} />
        </div>
      )}
    </>
  );
}

function stagesOf(model: Model, job: Job): string {
  const { stages } = progressOfJob(model, job);
  const having = (wanted: string): number => stages.filter(({ status }) => status === wanted).length;
  const skipped = having('skipped');
  return `${having('succeeded')} / ${stages.length - skipped}${skipped > 0 ? ` (${skipped} skipped)` : ''}`;
}
