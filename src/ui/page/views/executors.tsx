import type { VNode } from 'preact';
import { bytes, duration } from '../format.ts';
import type { TrackedBlock, Executor, Model } from '../model/model.ts';
import { Badge, Card, Meter } from '../parts.tsx';
import { amounts, type Column, Table } from '../table.tsx';
import { bytesIn } from './storage.tsx';

export function ExecutorsView({ model }: { model: Model }): VNode {
  const header = model.header!;
  const { slots } = header;
  const executors = [...model.executors.values()].sort((a, b) => Number(!b.lost) - Number(!a.lost));
  const blocks = new Map<string, TrackedBlock[]>(executors.map(({ executorId }) => [executorId, []]));
  for (const block of model.blocks.values()) blocks.get(block.executorId)?.push(block);

  const name: Column<Executor> = {
    title: 'Executor',
    cell: ({ executorId }) => <span class="code">{executorId}</span>,
  };
  const total = (title: string, metric: string, format = bytes): Column<Executor> =>
    amounts(title, ({ totals }) => totals[metric] ?? 0, format);
  const cached = (title: string, tier: 'memoryBytes' | 'offHeapBytes'): Column<Executor> => ({
    title,
    cell({ executorId, worker }) {
      const budget = (worker ?? header)[tier === 'memoryBytes' ? 'heapBytes' : tier];
      const used = bytesIn(blocks.get(executorId)!, tier);
      return (
        <Meter parts={{ busy: used }} total={budget}>
          {bytes(used)} / {bytes(budget)}
        </Meter>
      );
    },
  });
  const status = ({ lost }: Executor): VNode => (
    <div class="prose">
      <Badge status={lost ? 'lost' : model.hasEnded ? 'stopped' : 'alive'} /> {lost && `It ${lost}.`}
    </div>
  );
  return (
    <>
      <Card title="Executors">
        <Table<Executor>
          rows={executors}
          keyOf={({ executorId }) => executorId}
          columns={[
            name,
            { title: 'Process', cell: ({ pid, worker }) => (worker ? `${pid} on ${worker.name}` : pid) },
            { title: 'Status', cell: status },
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
      <Card title="Memory" aside="Shuffle buffers share the heap's budget with the cache">
        <Table<Executor>
          rows={executors}
          keyOf={({ executorId }) => executorId}
          columns={[
            name,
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
    </>
  );
}
