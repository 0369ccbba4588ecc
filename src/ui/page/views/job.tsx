import type { VNode } from 'preact';
import { StageGraph } from '../drawings/stage-graph.tsx';
import { Timeline } from '../drawings/timeline.tsx';
import { bytes, duration, linkTo } from '../format.ts';
import type { Feed } from '../model/feed.ts';
import type { Job } from '../model/model.ts';
import { attemptsOfRuns, progressOfJob, sum } from '../model/progress.ts';
import { Badge, Card, Command, ErrorReport, Legend, ProgressBar, RecordsRead } from '../parts.tsx';
import { amounts, type Column, Table } from '../table.tsx';
import { RunningAttempts } from './attempts.tsx';

export function JobView({ feed, job }: { feed: Feed; job: Job }): VNode {
  const { model } = feed;
  const { start, end } = job;
  const progress = progressOfJob(model, job);
  const rows = job.stages
    .map((stage, place) => {
      const state = progress.stages[place]!;
      return { stage, state, attempts: attemptsOfRuns(model, state.runs) };
    })
    .sort((a, b) => a.stage.stageId - b.stage.stageId);
  const attempts = rows.flatMap((row) => row.attempts);
  const total = (title: string, metric: string): Column<(typeof rows)[number]> =>
    amounts(title, (row) => sum(row.attempts, (attempt) => attempt.end?.metrics[metric] ?? 0), bytes);
  return (
    <>
      <div class="title">
        <h1>
          Job {start.jobId} <span>{start.name}</span>
        </h1>
        <Badge status={end?.outcome ?? 'running'} />
        <span class="muted">{duration(model.durationOf(job))}</span>
        <ProgressBar {...progress} />
        {!end && <Command feed={feed} name="cancel" id={start.jobId} />}
      </div>
      {end?.error && (
        <Card title={end.outcome === 'failed' ? 'Why it failed' : 'Why it was cancelled'}>
          <ErrorReport error={end.error} open={end.outcome === 'failed'} />
        </Card>
      )}
      <Card title="Stage graph" aside={<Legend items={{ good: 'cached', outline: 'skipped' }} />}>
        <StageGraph model={model} job={job} />
      </Card>
      <RunningAttempts feed={feed} attempts={attempts.filter((attempt) => !attempt.end)} />
      <Timeline title="Timeline" model={model} attempts={attempts} />
      <Card title="Stages">
        <Table<(typeof rows)[number]>
          rows={rows}
          keyOf={({ stage }) => stage.stageId}
          columns={[
            { title: 'Stage', cell: ({ stage }) => stage.stageId },
            {
              title: 'Ends with',
              cell: ({ stage: { stageId, name } }) =>
                model.stages.has(stageId) ? <a href={linkTo('stage', stageId)}>{name}</a> : name,
            },
            { title: 'Status', cell: ({ state }) => <Badge status={state.status} /> },
            { title: 'Tasks', cell: ({ state }) => state.total > 0 && <ProgressBar {...state} /> },
            { title: 'Read', cell: ({ state }) => <RecordsRead runs={state.runs} /> },
            amounts('Duration', ({ state }) => sum(state.runs, (run) => model.durationOf(run)), duration),
            total('Input', 'inputBytes'),
            total('Shuffle read', 'shuffleReadBytes'),
            total('Shuffle write', 'shuffleWriteBytes'),
            total('Spilled', 'spilledDiskBytes'),
            total('Output', 'outputBytes'),
          ]}
        />
      </Card>
    </>
  );
}
