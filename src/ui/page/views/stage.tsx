import type { VNode } from 'preact';
import { SkewChart } from '../drawings/skew-chart.tsx';
import { Timeline } from '../drawings/timeline.tsx';
import { count, counted, duration, linkTo } from '../format.ts';
import type { Feed } from '../model/feed.ts';
import { type Attempt, hasFailed, type Model, recordsReadBy, type Stage } from '../model/model.ts';
import { progressOfRuns, sum } from '../model/progress.ts';
import { AttemptLink, Badge, Card, ErrorReport, ProgressBar, RecordsRead } from '../parts.tsx';
import { Table } from '../table.tsx';
import { AttemptDetail, AttemptTable, describeMetric } from './attempts.tsx';
import { ProfileCard } from './profile.tsx';

const SUMMARISED = [
  'runTimeMs',
  'cpuTimeMs',
  'waitTimeMs',
  'inputBytes',
  'inputRecords',
  'badRecords',
  'retriedCalls',
  'skippedRecords',
  'substitutedRecords',
  'shuffleReadBytes',
  'shuffleReadRecords',
  'shuffleWriteBytes',
  'spilledDiskBytes',
  'peakMemoryBytes',
  'outputBytes',
];
const LISTED = ['waitTimeMs', 'inputBytes', 'shuffleReadBytes', 'shuffleWriteBytes', 'spilledDiskBytes'];
const QUANTILES = { Min: 0, '25%': 0.25, Median: 0.5, '75%': 0.75, Max: 1 };
/** An attempt stands out when it takes this many times the median, and longer than mere noise would explain. */
const SKEW_RATIO = 2;
const NOISE_MS = 100;
const MAX_ERRORS = 20;
const MAX_LINKS = 8;

const metricOf = (name: string) => (attempt: Attempt) => attempt.end?.metrics[name] ?? 0;
const quantile = (sorted: Float64Array, share: number): number => sorted[Math.floor((sorted.length - 1) * share)]!;
const sortedValues = (attempts: readonly Attempt[], valueOf: (attempt: Attempt) => number): Float64Array =>
  new Float64Array(attempts.map(valueOf)).sort();

export function StageView({ feed, stage, attemptId }: { feed: Feed; stage: Stage; attemptId?: string }): VNode {
  const { model } = feed;
  const { stageId, name, runs, attempts } = stage;
  const { jobId } = runs.at(-1)!.start;
  const progress = progressOfRuns(runs);
  const chosen = model.attempts.get(attemptId ?? '');
  const succeeded = attempts.filter(({ end }) => end?.outcome === 'succeeded');
  const used = SUMMARISED.filter((metric) => attempts.some(metricOf(metric)));
  return (
    <>
      <div class="title">
        <h1>
          <a href={linkTo('job', jobId)}>Job {jobId}</a> / Stage {stageId} <span>{name}</span>
        </h1>
        <Badge status={progress.status} />
        <span class="muted">
          {duration(sum(runs, (run) => model.durationOf(run)))}
          {runs.length > 1 && ` in ${runs.length} stage attempts`}
        </span>
        <ProgressBar {...progress} />
        <RecordsRead runs={runs} />
      </div>
      <Timeline title="Timeline" model={model} attempts={attempts} chosen={chosen} />
      {chosen && <AttemptDetail key={attemptId} feed={feed} attempt={chosen} />}
      <Errors attempts={attempts} />
      {stage.profile && <ProfileCard stageId={stageId} profile={stage.profile} />}
      {succeeded.length > 0 && (
        <div class="pair">
          <Skew model={model} attempts={succeeded} />
          <Metrics attempts={succeeded} metrics={used} />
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
          In {counted(group.length, 'attempt')}:{' '}
          {group.slice(0, MAX_LINKS).map((attempt, link) => [link > 0 && ', ', <AttemptLink attempt={attempt} />])}
          {group.length > MAX_LINKS && ', …'}
        </ErrorReport>
      ))}
    </Card>
  );
}

function Skew({ model, attempts }: { model: Model; attempts: readonly Attempt[] }): VNode {
  const timeOf = (attempt: Attempt): number => model.durationOf(attempt);
  const slowest = attempts.reduce((a, b) => (timeOf(b) > timeOf(a) ? b : a));
  const medianMs = quantile(sortedValues(attempts, timeOf), 0.5);
  const medianRecords = quantile(sortedValues(attempts, recordsReadBy), 0.5);
  const limitMs = Math.max(SKEW_RATIO * medianMs, medianMs + NOISE_MS);
  const isSkewed = timeOf(slowest) > limitMs;
  return (
    <Card title="Skew" aside="Duration by partition">
      <SkewChart model={model} attempts={attempts} medianMs={medianMs} limitMs={limitMs} />
      <p class="caption">
        {isSkewed ? 'Uneven' : 'Even'}: the slowest, <AttemptLink attempt={slowest} />, took {duration(timeOf(slowest))}{' '}
        against a median of {duration(medianMs)}.
        {recordsReadBy(slowest) > 0 &&
          ` It read ${counted(recordsReadBy(slowest), 'record')} against ${count(medianRecords)}.`}
      </p>
    </Card>
  );
}

function Metrics({ attempts, metrics }: { attempts: readonly Attempt[]; metrics: readonly string[] }): VNode {
  const rows = metrics.map((name) => ({ ...describeMetric(name), values: sortedValues(attempts, metricOf(name)) }));
  type Row = (typeof rows)[number];
  return (
    <Card title="Metrics" aside={`Over ${counted(attempts.length, 'successful attempt')}`}>
      <div class="compact">
        <Table
          rows={rows}
          keyOf={({ title }) => title}
          columns={[
            { title: '', cell: ({ title }) => title },
            ...Object.entries(QUANTILES).map(([title, share]) => ({
              title,
              cell: ({ format, values }: Row) => format(quantile(values, share)),
            })),
            { title: 'Total', cell: ({ format, values }) => format(sum(values, (value) => value)) },
          ]}
        />
      </div>
    </Card>
  );
}
