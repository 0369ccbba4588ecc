import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import type { Activity } from '../../log.ts';
import { duration } from '../format.ts';
import { type Cost, costsOf, cpuProfileOf, type StageProfile } from '../model/profile.ts';
import { sum } from '../model/progress.ts';
import { Card, Legend, Meter } from '../parts.tsx';
import { amounts, Table } from '../table.tsx';

const ACTIVITIES: Partial<Record<Activity, readonly [name: string, meaning: string]>> = {
  reading: ['Reading', 'decoding input files'],
  writing: ['Writing', 'encoding output files'],
  shuffle: ['Shuffle', 'grouping, sorting, and moving records between stages'],
  storage: ['Storage', 'cached and durable records'],
  sql: ['SQL', 'rows to and from DuckDB'],
  garbage: ['Garbage collection', 'freeing objects'],
  waiting: ['Waiting', "for timers, the network, locks or other threads, such as DuckDB's"],
  engine: ['Engine', 'all else, such as passing records on'],
};

function download(stageId: number, { root }: StageProfile): void {
  const link = document.createElement('a');
  link.href = URL.createObjectURL(new Blob([JSON.stringify(cpuProfileOf(root))], { type: 'application/json' }));
  link.download = `stage-${stageId}.cpuprofile`;
  link.click();
  URL.revokeObjectURL(link.href);
}

function Subject({ activity, call }: Cost): VNode {
  const [name, meaning] = ACTIVITIES[activity] ?? [activity, ''];
  if (!call) {
    return (
      <>
        {name} <small>{meaning}</small>
      </>
    );
  }
  const file = /.*node_modules[\\/](.*)/.exec(call.file)?.[1] ?? call.file.split(/[\\/]/).at(-1);
  return (
    <>
      <span class="code">{call.name || '(anonymous)'}</span>{' '}
      <small title={`${call.file}:${call.line}:${call.column}`}>{call.line > 0 ? `${file}:${call.line}` : file}</small>
    </>
  );
}

/** Where a stage's time went, by the samples that the option `profile` takes. */
export function ProfileCard({ stageId, profile }: { stageId: number; profile: StageProfile }): VNode {
  const costs = useMemo(() => costsOf(profile.root), [profile]);
  const sampledMs = sum(costs, ({ ownMs }) => ownMs);
  const aside = (
    <>
      <Legend items={{ busy: 'your code', idle: 'the rest' }} />
      <button onClick={() => download(stageId, profile)}>Download .cpuprofile</button>
    </>
  );
  const share = ({ ownMs, call }: Cost): VNode => (
    <Meter parts={{ [call ? 'busy' : 'idle']: ownMs }} total={sampledMs}>
      {Math.round((100 * ownMs) / sampledMs)}%
    </Meter>
  );
  return (
    <Card title="Where the time went" aside={aside}>
      <Table<Cost>
        name="profile"
        rows={costs}
        keyOf={({ key }) => key}
        pageSize={12}
        columns={[
          { title: 'What', role: 'main', cell: (cost) => <Subject {...cost} /> },
          { title: 'Share', cell: share },
          amounts<Cost>('Own time', ({ ownMs }) => ownMs, duration),
          amounts<Cost>('With its calls', ({ call, totalMs }) => (call ? totalMs : 0), duration),
        ]}
      />
      <p class="caption">
        {duration(sampledMs)} sampled over all attempts. A function's own time includes the packages and built-ins that
        it calls, but not your other functions.
        {profile.sharedMs > 0 &&
          ` For ${duration(profile.sharedMs)} of that, another stage ran on the same thread, and its work is counted here too.`}
      </p>
    </Card>
  );
}
