import type { VNode } from 'preact';
import { Timeline } from '../drawings/timeline.tsx';
import { count, counted, duration, linkTo } from '../format.ts';
import type { Feed } from '../model/feed.ts';
import { type Attempt, hasFailed, type Stage } from '../model/model.ts';
import { progressOfRuns, recordsReadBy, sum, winnersOf } from '../model/progress.ts';
import { quantile, sortedValues } from '../model/quantiles.ts';
import { AttemptLinks, Badge, Card, ErrorReport, ProgressBar, RecordsRead } from '../parts.tsx';
import { Table } from '../table.tsx';
import { AttemptDetail, AttemptTable, describeMetric } from './attempts.tsx';
import { ProfileCard } from './profile.tsx';
import { Skew } from './skew.tsx';

const SUMMARISED = [
  'runTimeMs',
  'cpuTimeMs',
  'waitTimeMs',
  'recordsRead',
  'inputBytes',
  'badRecords',
  'retriedCalls',
  'skippedRecords',
  'substitutedRecords',
  'shuffleReadBytes',
  'shuffleWriteBytes',
  'spilledDiskBytes',
  'peakMemoryBytes',
  'outputBytes',
];
const LISTED = ['waitTimeMs', 'inputBytes', 'shuffleReadBytes', 'shuffleWriteBytes', 'spilledDiskBytes'];
const QUANTILES = { Min: 0, '25%': 0.25, Median: 0.5, '75%': 0.75, Max: 1 };
const MAX_ERRORS = 20;
const MAX_JOBS = 4;

const metricOf = (name: string): ((attempt: Attempt) => number) =>
  name === 'recordsRead' ? recordsReadBy : ({ end }) => end?.metrics[name] ?? 0;

export function StageView({ feed, stage, attemptId }: { feed: Feed; stage: Stage; attemptId?: string }): VNode {
  const { model } = feed;
  const { stageId, name, runs, attempts } = stage;
  const { jobId } = runs.at(-1)!.start;
  // A later job runs the stage again if its output was lost.
  const jobIds = [...new Set(runs.map(({ start }) => start.jobId))].slice(-MAX_JOBS);
  const progress = progressOfRuns(runs, model.jobs.get(jobId));
  const chosen = attempts.find(({ start }) => start.attemptId === attemptId);
  const winners = winnersOf(runs);
  const used = SUMMARISED.filter((metric) => attempts.some(metricOf(metric)));
  return (
    <>
      <div class="title">
        <h1>
          {jobIds.map((id, place) => [place > 0 && ', ', <a href={linkTo('job', id)}>Job {id}</a>])} / Stage {stageId}{' '}
          <span>{name}</span>
        </h1>
        <Badge status={progress.status} />
        <span class="muted">
          {duration(sum(runs, (run) => model.durationOf(run)))}
          {runs.length > 1 && ` in ${runs.length} stage attempts`}
        </span>
        <span class="command wrapping">
          <ProgressBar {...progress} />
          <RecordsRead stages={[progress]} />
          {runs.some(({ isUncounted }) => isUncounted) && (
            <span class="muted">This log has no count of its records</span>
          )}
        </span>
      </div>
      {attemptId && !chosen && (
        <p class="notice" role="status">
          The address names an attempt that this stage does not have.
        </p>
      )}
      <Timeline title="Timeline" model={model} attempts={attempts} chosen={chosen} />
      {chosen && <AttemptDetail key={attemptId} feed={feed} attempt={chosen} />}
      <Errors attempts={attempts} />
      {stage.profile && <ProfileCard stageId={stageId} profile={stage.profile} />}
      {winners.length > 0 && (
        <div class="pair">
          <Skew model={model} winners={winners} running={attempts.filter(({ end }) => !end)} />
          <Metrics attempts={winners} metrics={used} />
        </div>
      )}
      <AttemptTable feed={feed} attempts={attempts} metrics={LISTED.filter((metric) => used.includes(metric))} />
    </>
  );
}

function Errors({ attempts }: { attempts: readonly Attempt[] }): VNode | null {
  const groups = new Map<string, Attempt[]>();
  for (const attempt of attempts) {
    const error = hasFailed(attempt) ? attempt.end!.error : undefined;
    // The frames below the first differ with how the engine happened to get there.
    const key = error && `${error.message} ${/^\s+at .*/m.exec(error.stack)}`;
    if (key && !groups.get(key)?.push(attempt)) groups.set(key, [attempt]);
  }
  if (groups.size === 0) return null;
  const aside = groups.size > MAX_ERRORS && `The first ${MAX_ERRORS} of ${count(groups.size)}. Attempts has them all.`;
  return (
    <Card title="Errors" aside={aside}>
      {[...groups].slice(0, MAX_ERRORS).map(([key, group], place) => (
        <ErrorReport key={key} error={group[0]!.end!.error!} open={place === 0}>
          In {counted(group.length, 'attempt')}: <AttemptLinks attempts={group} />
        </ErrorReport>
      ))}
    </Card>
  );
}

function Metrics({ attempts, metrics }: { attempts: readonly Attempt[]; metrics: readonly string[] }): VNode {
  const rows = metrics.map((name) => ({
    name,
    ...describeMetric(name),
    values: sortedValues(attempts, metricOf(name)),
  }));
  type Row = (typeof rows)[number];
  return (
    <Card title="Metrics" aside={`Over ${counted(attempts.length, 'finished task')}`}>
      <div class="compact">
        <Table
          name="metrics"
          rows={rows}
          empty="These tasks measured nothing."
          keyOf={({ title }) => title}
          columns={[
            { title: '', cell: ({ title }) => title },
            ...Object.entries(QUANTILES).map(([title, share]) => ({
              title,
              cell: ({ format, values }: Row) => format(quantile(values, share)),
            })),
            {
              title: 'Total',
              cell: ({ name, format, values }) => (name.startsWith('peak') ? '' : format(sum(values, Number))),
            },
          ]}
        />
      </div>
    </Card>
  );
}
