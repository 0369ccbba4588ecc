import type { VNode } from 'preact';
import { filtered } from '../filter.tsx';
import { bytes, count, linkTo } from '../format.ts';
import type { Model } from '../model/model.ts';
import { sum } from '../model/progress.ts';
import { absencesOf, type Cache, type Storage, type TrackedBlock } from '../model/storage.ts';
import { Badge, Card, Figures, Meter } from '../parts.tsx';
import { amounts, type Column, Table } from '../table.tsx';
import { DurableResults } from './durable.tsx';

const TIERS = { Memory: 'memoryBytes', 'Off-heap': 'offHeapBytes', Disk: 'diskBytes' } as const;

export function bytesIn(blocks: Iterable<TrackedBlock>, tier: (typeof TIERS)[keyof typeof TIERS]): number {
  return sum(blocks, ({ status }) => status?.[tier] ?? 0);
}

function sizes<Row>(blocksOf: (row: Row) => Iterable<TrackedBlock>): Column<Row>[] {
  return Object.entries(TIERS).map(([title, tier]) => amounts(title, (row) => bytesIn(blocksOf(row), tier), bytes));
}

/** Its partitions are computed again at every use, unless the program or its memory changes. */
const lacksRoom = (cache: Cache): boolean => ['did not fit', 'evicted'].some((fate) => absencesOf(cache).has(fate));

export function StorageView({ model }: { model: Model }): VNode {
  const { storage } = model;
  const blocks = [...storage.blocks.values()].filter(({ status }) => status);
  const caches = [...storage.caches.values()].reverse();
  const held = caches.filter(({ copies }) => copies.size > 0);
  const absent = caches.filter((cache) => cache.copies.size === 0 && absencesOf(cache).size > 0);
  const executors = [...model.executors.values()];
  const advice = caches.length === 0 ? 'An RDD appears here after cache() or persist(), and an action.' : '';
  return (
    <>
      <Figures
        items={{
          ...Object.fromEntries(Object.entries(TIERS).map(([title, tier]) => [title, bytes(bytesIn(blocks, tier))])),
          Hits: count(sum(executors, ({ hits }) => hits)),
          Misses: count(sum(executors, ({ misses }) => misses)),
          Evictions: count(sum(executors, ({ evictions }) => evictions)),
          Spilled: bytes(sum(executors, ({ totals }) => totals.spilledDiskBytes ?? 0)),
        }}
      />
      <Card title="Cached RDDs">
        <Table
          name="cached"
          rows={held}
          pageSize={10}
          keyOf={({ cacheId }) => cacheId}
          empty={`Nothing is cached${caches.length > 0 ? ' now' : ''}. ${advice}`}
          columns={[...described(storage), ...sizes<Cache>(({ blocks }) => blocks), ...USES]}
        />
        {held.some(lacksRoom) && <RoomAdvice />}
      </Card>
      {absent.length > 0 && (
        <Card title="Not in the cache" aside="An RDD is removed by unpersist(), or when the program lets go of it">
          <Table
            name="absent"
            rows={absent.toSorted((a, b) => Number(lacksRoom(b)) - Number(lacksRoom(a)))}
            pageSize={5}
            keyOf={({ cacheId }) => cacheId}
            columns={[...described(storage), ...USES]}
          />
          {absent.some(lacksRoom) && <RoomAdvice />}
        </Card>
      )}
      <DurableResults results={model.durableResults} />
      {blocks.length > 0 && <Blocks blocks={blocks} />}
    </>
  );
}

function RoomAdvice(): VNode {
  return (
    <p class="caption advice">
      A partition that did not fit, or was evicted, is computed again at its next use. Persist its RDD as{' '}
      <code>MEMORY_AND_DISK</code>, or give the executors more memory.
    </p>
  );
}

const USES: Column<Cache>[] = [
  amounts('Hits', ({ blocks }) => sum(blocks, ({ hits }) => hits)),
  amounts('Misses', ({ misses }) => misses),
  amounts('Evictions', ({ blocks }) => sum(blocks, ({ evictions }) => evictions)),
];

function described({ rdds }: Storage): Column<Cache>[] {
  return [
    { title: 'RDD', cell: ({ rddId }) => rddId },
    {
      title: 'Made by',
      role: 'main',
      cell({ rddId }) {
        const rdd = rdds.get(rddId);
        return (
          <div class="prose">
            <b>{rdd?.name}</b> {rdd && `${rdd.method} at ${rdd.callSite}`}
          </div>
        );
      },
    },
    { title: 'Level', cell: ({ level }) => <span class="code">{level}</span> },
    {
      title: 'Partitions',
      cell: (cache) => <Partitions cache={cache} total={rdds.get(cache.rddId)?.partitionCount} />,
    },
  ];
}

function Partitions({ cache, total }: { cache: Cache; total: number | undefined }): VNode {
  const { size } = cache.copies;
  const absences = [...absencesOf(cache)].map(([fate, amount]) => `${count(amount)} ${fate}`).join(', ');
  if (size === 0) return <span class={lacksRoom(cache) ? 'warning' : undefined}>{absences}</span>;
  return (
    <Meter parts={{ good: size }} total={total ?? size}>
      {count(size)}
      {total !== undefined && ` / ${count(total)}`}
      {absences && <span class="warning">, {absences}</span>}
    </Meter>
  );
}

function placeOf({ status, fate }: TrackedBlock): string {
  const tiers = Object.entries(TIERS).flatMap(([title, tier]) => (status![tier] > 0 ? title.toLowerCase() : []));
  return fate ?? (tiers.join(' and ') || 'empty');
}

function Blocks({ blocks }: { blocks: readonly TrackedBlock[] }): VNode {
  const lockOf = ({ blockId, executorId }: TrackedBlock): string =>
    linkTo('machines', `blockInfo:${blockId}@${executorId}`);
  const ordered = blocks.toSorted(
    ({ status: a }, { status: b }) =>
      Number(b!.stored) - Number(a!.stored) || b!.rddId - a!.rddId || a!.partitionId - b!.partitionId,
  );
  const { controls, rows } = filtered(ordered, {
    name: 'blocks',
    hint: 'Block or executor',
    textOf: ({ blockId, executorId }) => `${blockId} ${executorId}`,
    statusOf: placeOf,
  });
  return (
    <Card title="Blocks" aside={controls}>
      <Table<TrackedBlock>
        name="blocks"
        rows={rows}
        pageSize={15}
        keyOf={lockOf}
        empty="No block matches."
        columns={[
          { title: 'Block', role: 'main', cell: ({ blockId }) => <span class="code">{blockId}</span> },
          { title: 'Executor', role: 'main', cell: ({ executorId }) => <span class="code">{executorId}</span> },
          { title: 'Status', role: 'main', cell: (block) => <Badge status={placeOf(block)} /> },
          ...sizes<TrackedBlock>((block) => [block]),
          amounts('Hits', ({ hits }) => hits),
          amounts('Evictions', ({ evictions }) => evictions),
          { title: '', role: 'actions', cell: (block) => <a href={lockOf(block)}>Lock</a> },
        ]}
      />
    </Card>
  );
}
