import type { VNode } from 'preact';
import { bytes, count, duration, linkTo, timeOfDay } from '../format.ts';
import type { Attempt, Executor, Model } from '../model/model.ts';
import type { TrackedBlock } from '../model/storage.ts';
import { AttemptLinks, Badge, Card, Meter } from '../parts.tsx';
import { amounts, type Column, Table } from '../table.tsx';
import { bytesIn } from './storage.tsx';

const NONE = 'No executor has started yet.';

const keyOf = ({ executorId }: Executor): string => executorId;
const NAME: Column<Executor> = {
  title: 'Executor',
  role: 'main',
  cell: ({ executorId }) => <span class="code">{executorId}</span>,
};
const total = (title: string, metric: string, format = bytes): Column<Executor> =>
  amounts(title, ({ totals }) => totals[metric] ?? 0, format);

interface Props {
  readonly model: Model;
  readonly executors: readonly Executor[];
}

export function ExecutorsView({ model }: { model: Model }): VNode {
  const all = [...model.executors.values()];
  const gone = all.filter(({ lost }) => lost).sort((a, b) => b.lost!.time - a.lost!.time);
  const executors = [...all.filter(({ lost }) => !lost), ...gone];
  return (
    <>
      <Work model={model} executors={executors} />
      {gone.length > 0 && <Losses model={model} executors={gone} />}
      <Memory model={model} executors={executors} />
    </>
  );
}

function Work({ model, executors }: Props): VNode {
  const { slots } = model.header!;
  return (
    <Card title="Executors" aside="Over all attempts, those that failed or ran again included">
      <Table<Executor>
        name="executors"
        rows={executors}
        pageSize={16}
        keyOf={keyOf}
        empty={NONE}
        columns={[
          NAME,
          {
            title: 'Status',
            role: 'main',
            cell: ({ lost }) => <Badge status={lost ? 'lost' : model.hasEnded ? 'stopped' : 'alive'} />,
          },
          {
            title: 'Process',
            cell: ({ pid, worker }) => <div class="prose">{worker ? `${pid} on ${worker.name}` : pid}</div>,
          },
          {
            title: 'Slots in use',
            cell: ({ running }) => (
              <Meter parts={{ busy: running }} total={slots}>
                {running} / {slots}
              </Meter>
            ),
          },
          amounts('Attempts', ({ running, ended }) => running + ended),
          amounts('Failed', ({ failed }) => failed),
          total('Run time', 'runTimeMs', duration),
          total('Wait time', 'waitTimeMs', duration),
          total('Input', 'inputBytes'),
          total('Shuffle read', 'shuffleReadBytes'),
          total('Shuffle write', 'shuffleWriteBytes'),
        ]}
      />
    </Card>
  );
}

function Losses({ model, executors }: Props): VNode {
  const when = (time: number): string => {
    const after = `after ${duration(time - model.header!.time)}`;
    // A simulation's clock starts at 0, and has no time of day.
    return model.header!.time > 1e12 ? `${timeOfDay(time)}, ${after}` : after;
  };
  return (
    <Card title="Lost executors" aside={`${count(executors.length)} in all`}>
      <Table<Executor>
        name="lost"
        rows={executors}
        pageSize={8}
        keyOf={keyOf}
        columns={[
          NAME,
          { title: 'When', cell: ({ lost }) => when(lost!.time) },
          { title: 'Why', cell: ({ lost }) => <div class="prose">The executor {lost!.reason}.</div> },
          { title: 'It was running', cell: ({ lost }) => <Interrupted attempts={lost!.attempts} /> },
        ]}
      />
    </Card>
  );
}

function Interrupted({ attempts }: { attempts: readonly Attempt[] }): VNode {
  const jobIds = new Set(attempts.flatMap(({ run }) => run?.start.jobId ?? []));
  return (
    <div class="prose">
      {attempts.length === 0 ? 'Nothing' : <AttemptLinks attempts={attempts} />}
      {[...jobIds].map((jobId, place) => [place === 0 ? ' of ' : ', ', <a href={linkTo('job', jobId)}>job {jobId}</a>])}
    </div>
  );
}

function Memory({ model, executors }: Props): VNode {
  const blocks = new Map<string, TrackedBlock[]>(executors.map(({ executorId }) => [executorId, []]));
  for (const block of model.storage.blocks.values()) blocks.get(block.executorId)?.push(block);
  const cached = (title: string, tier: 'memoryBytes' | 'offHeapBytes'): Column<Executor> => ({
    title,
    cell({ executorId, worker }) {
      const budget = (worker ?? model.header!)[tier === 'memoryBytes' ? 'heapBytes' : tier];
      const used = bytesIn(blocks.get(executorId)!, tier);
      return (
        <Meter parts={{ busy: used }} total={budget}>
          {bytes(used)} / {bytes(budget)}
        </Meter>
      );
    },
  });
  return (
    <Card title="Memory" aside="Shuffle buffers share the heap's budget with the cache">
      <Table<Executor>
        name="memory"
        rows={executors}
        pageSize={16}
        keyOf={keyOf}
        empty={NONE}
        columns={[
          NAME,
          cached('Cached on the heap', 'memoryBytes'),
          cached('Cached off the heap', 'offHeapBytes'),
          amounts('Cached on disk', ({ executorId }) => bytesIn(blocks.get(executorId)!, 'diskBytes'), bytes),
          amounts('Hits', ({ hits }) => hits),
          amounts('Misses', ({ misses }) => misses),
          amounts('Evictions', ({ evictions }) => evictions),
          amounts("An attempt's peak", ({ peakMemoryBytes }) => peakMemoryBytes, bytes),
          total('Spilled', 'spilledDiskBytes'),
        ]}
      />
    </Card>
  );
}
