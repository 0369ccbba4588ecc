import type { VNode } from 'preact';
import { useEffect } from 'preact/hooks';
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
        {feed.model.header && (
          <View key={route.slice(0, route[0] === 'machines' ? 1 : 2).join()} feed={feed} route={route} />
        )}
      </main>
    </>
  );
}

function View({ feed, route: [view, id, detail] }: Props): VNode {
  const { model } = feed;
  if (view === 'storage') return <StorageView model={model} />;
  if (view === 'executors') return <ExecutorsView model={model} />;
  if (view === 'machines') return <MachinesView model={model} actorId={id} />;
  if (view === 'job') {
    const job = model.jobs.get(Number(id));
    return job ? <JobView feed={feed} job={job} /> : <Empty>The log has no job {id}.</Empty>;
  }
  if (view === 'stage') {
    const stage = model.stages.get(Number(id));
    return stage ? <StageView feed={feed} stage={stage} attemptId={detail} /> : <Empty>Stage {id} has not run.</Empty>;
  }
  return <JobsView feed={feed} />;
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
