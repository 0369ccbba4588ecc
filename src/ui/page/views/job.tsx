import type { VNode } from 'preact';
import type { LoggedStage } from '../../log.ts';
import { Command } from '../command.tsx';
import { StageGraph } from '../drawings/stage-graph.tsx';
import { Timeline } from '../drawings/timeline.tsx';
import { bytes, duration, linkTo } from '../format.ts';
import type { Feed } from '../model/feed.ts';
import type { Attempt, Job, Model } from '../model/model.ts';
import { attemptsOfRuns, progressOfJob, type StageProgress, sum, winnersOf } from '../model/progress.ts';
import { Badge, Card, ErrorReport, Legend, ProgressBar, RecordsOfJob, RecordsRead } from '../parts.tsx';
import { amounts, amountsIfAny, type Column, Table } from '../table.tsx';
import { RunningAttempts } from './attempts.tsx';
import { DurableResults } from './durable.tsx';

interface Row {
  readonly stage: LoggedStage;
  readonly state: StageProgress;
  readonly winners: readonly Attempt[];
}

export function JobView({ feed, job }: { feed: Feed; job: Job }): VNode {
  const { model } = feed;
  const { start, end } = job;
  const progress = progressOfJob(model, job);
  const rows = progress.stages
    .map((state, place): Row => ({ stage: job.stages[place]!, state, winners: winnersOf(state.runs) }))
    .sort((a, b) => a.stage.stageId - b.stage.stageId);
  const attempts = rows.flatMap(({ state }) => attemptsOfRuns(model, state.runs));
  const troubled = rows.filter(({ state }) => state.failed > 0).map(({ stage }) => stage.stageId);
  return (
    <>
      <div class="title">
        <h1>
          Job {start.jobId} <span>{start.name}</span>
        </h1>
        <Badge status={end?.outcome ?? 'running'} />
        <span class="muted">{duration(model.durationOf(job))}</span>
        <span class="command wrapping">
          <ProgressBar {...progress} />
          {!end && <RecordsOfJob stages={progress.stages} />}
          {!end && <Command feed={feed} name="cancel" id={start.jobId} />}
        </span>
      </div>
      {end?.error && (
        <Card
          title={end.outcome === 'failed' ? 'Why it failed' : 'Why it was cancelled'}
          aside={
            <span class="command">
              {troubled.slice(-3).map((stageId) => (
                <a href={linkTo('stage', stageId)}>Failed attempts of stage {stageId}</a>
              ))}
            </span>
          }
        >
          <ErrorReport error={end.error} open={end.outcome === 'failed'} />
        </Card>
      )}
      <RunningAttempts
        feed={feed}
        attempts={attempts.filter((attempt) => !attempt.end)}
        mostAtOnce={end ? 0 : progress.total}
      />
      <DurableResults results={model.durableResults.filter(({ jobId }) => jobId === start.jobId)} />
      <Card
        title="Stage graph"
        aside={<Legend items={{ good: 'cached', wait: 'not all cached', outline: 'skipped' }} />}
      >
        <StageGraph model={model} job={job} />
      </Card>
      <Timeline title="Timeline" model={model} attempts={attempts} />
      <Stages model={model} rows={rows} />
    </>
  );
}

function Stages({ model, rows }: { model: Model; rows: readonly Row[] }): VNode {
  const total = (title: string, metric: string): Column<Row>[] =>
    amountsIfAny(rows, title, ({ winners }) => sum(winners, ({ end }) => end!.metrics[metric] ?? 0), bytes);
  return (
    <Card title="Stages" aside="A task that ran again counts once">
      <Table<Row>
        name="stages"
        rows={rows}
        keyOf={({ stage }) => stage.stageId}
        columns={[
          { title: 'Stage', cell: ({ stage }) => stage.stageId },
          {
            title: 'Ends with',
            role: 'main',
            cell: ({ stage: { stageId, name } }) => (
              <div class="prose">
                {model.stages.has(stageId) ? <a href={linkTo('stage', stageId)}>{name}</a> : name}
              </div>
            ),
          },
          { title: 'Status', role: 'main', cell: ({ state }) => <Badge status={state.status} /> },
          { title: 'Progress', role: 'main', cell: ({ state }) => state.total > 0 && <ProgressBar {...state} /> },
          { title: 'Read', cell: ({ state }) => <RecordsRead stages={[state]} /> },
          amounts('Duration', ({ state }) => sum(state.runs, (run) => model.durationOf(run)), duration),
          ...total('Input', 'inputBytes'),
          ...total('Shuffle read', 'shuffleReadBytes'),
          ...total('Shuffle write', 'shuffleWriteBytes'),
          ...total('Spilled', 'spilledDiskBytes'),
          ...total('Output', 'outputBytes'),
        ]}
      />
    </Card>
  );
}
