import type { ComponentChildren, VNode } from 'preact';
import { useEffect, useErrorBoundary, useLayoutEffect } from 'preact/hooks';
import { savedScroll } from './address.ts';
import { count, counted, linkTo, withAttemptNames } from './format.ts';
import { MAX_STEPS } from './model/actors.ts';
import type { Feed } from './model/feed.ts';
import { Badge, Empty } from './parts.tsx';
import { ExecutorsView } from './views/executors.tsx';
import { JobView } from './views/job.tsx';
import { JobsView } from './views/jobs.tsx';
import { MachinesView } from './views/machines.tsx';
import { StageView } from './views/stage.tsx';
import { StorageView } from './views/storage.tsx';

const TABS = { jobs: 'Jobs', storage: 'Storage', executors: 'Executors', machines: 'Machines' };

interface Props {
  readonly feed: Feed;
  readonly route: readonly string[];
}

export function App({ feed, route }: Props): VNode {
  const appName = feed.model.header?.appName;
  const tab = Object.hasOwn(TABS, route[0] ?? '') ? route[0] : 'jobs';
  useEffect(() => void (document.title = appName ? `${appName} · stagelet` : 'stagelet'), [appName]);
  return (
    <>
      <header>
        <a class="brand" href={linkTo('jobs')}>
          <svg viewBox="0 0 16 16" width="18" height="18">
            <path d="M1 2h8v3H1zM4 6.5h8v3H4zM7 11h8v3H7z" />
          </svg>
          stagelet
        </a>
        <nav>
          {Object.entries(TABS).map(([name, title]) => (
            <a href={linkTo(name)} aria-current={name === tab ? 'page' : undefined}>
              {title}
            </a>
          ))}
        </nav>
        <span class="app-name">{appName}</span>
        <Badge status={feed.status} />
      </header>
      <main>
        {noticesOf(feed).map((notice) => (
          <p class="notice" role="status">
            {notice}
          </p>
        ))}
        {feed.model.header ? (
          <View key={route.slice(0, route[0] === 'machines' ? 1 : 2).join()} feed={feed} route={route} />
        ) : (
          <Empty>Nothing has been read yet.</Empty>
        )}
      </main>
    </>
  );
}

function View({ feed, route: [view, id, detail] }: Props): VNode {
  const { model } = feed;
  const [error] = useErrorBoundary((thrown) => reportError(thrown)) as [unknown, unknown];
  useLayoutEffect(() => void scrollTo(0, savedScroll()), []);
  if (error) return <Nowhere>This view cannot be drawn, perhaps because the log is damaged.</Nowhere>;
  if (!view || view === 'jobs') return <JobsView feed={feed} />;
  if (view === 'storage') return <StorageView model={model} />;
  if (view === 'executors') return <ExecutorsView model={model} />;
  if (view === 'machines') return <MachinesView model={model} actorId={id} />;
  const number = /^\d+$/.test(id ?? '') ? Number(id) : NaN;
  const job = view === 'job' && model.jobs.get(number);
  if (job) return <JobView feed={feed} job={job} />;
  const stage = view === 'stage' && model.stages.get(number);
  if (stage) return <StageView feed={feed} stage={stage} attemptId={detail} />;
  if (view !== 'job' && view !== 'stage') return <Nowhere>There is no view named “{view}”.</Nowhere>;
  if (Number.isNaN(number))
    return (
      <Nowhere>
        “{id}” is not the number of a {view}.
      </Nowhere>
    );
  if (feed.status === 'loading') return <Empty>The log is still being read.</Empty>;
  return (
    <Nowhere>
      The log has no {view} {id}.
    </Nowhere>
  );
}

function Nowhere({ children }: { children: ComponentChildren }): VNode {
  return (
    <Empty>
      {children} <a href={linkTo('jobs')}>See all jobs</a>
    </Empty>
  );
}

function noticesOf({ model, status, refusal, unreadable }: Feed): string[] {
  const failedCheck = model.actors.notes.findLast((note) => note.failedCheck);
  return [
    failedCheck !== undefined &&
      `A check failed, which ended this simulation: ${withAttemptNames(model, failedCheck.text.split('\n')[0]!)}`,
    status === 'disconnected' &&
      (refusal ?? 'The program does not answer, and may have exited. This is its last news.'),
    status === 'replay' &&
      !model.hasEnded &&
      !failedCheck &&
      'This log stops short: its program crashed, exited without sc.stop(), or is still running.',
    unreadable.length > 0 &&
      `${counted(unreadable.length, 'line')} of this log could not be read. The first is line ${unreadable[0]}.`,
    model.hasGap && "Older history has been dropped, so counts may be too low. The option 'eventLog' keeps it all.",
    model.actors.hasDropped && `Machines shows only the latest messages, ${count(MAX_STEPS)} at most.`,
  ].filter((notice) => notice !== false);
}
