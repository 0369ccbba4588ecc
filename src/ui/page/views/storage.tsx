import type { VNode } from 'preact';
import { bytes, count, linkTo } from '../format.ts';
import type { TrackedBlock, Model } from '../model/model.ts';
import { sum } from '../model/progress.ts';
import { Badge, Card, Empty, Figures, Meter } from '../parts.tsx';
import { amounts, type Column, Table } from '../table.tsx';

const TIERS = { Memory: 'memoryBytes', 'Off-heap': 'offHeapBytes', Disk: 'diskBytes' } as const;

export function bytesIn(blocks: Iterable<TrackedBlock>, tier: (typeof TIERS)[keyof typeof TIERS]): number {
  return sum(blocks, ({ status }) => status?.[tier] ?? 0);
}

function usage<Row>(blocksOf: (row: Row) => readonly TrackedBlock[]): Column<Row>[] {
  return [
    ...Object.entries(TIERS).map(([title, tier]) => amounts<Row>(title, (row) => bytesIn(blocksOf(row), tier), bytes)),
    amounts('Hits', (row) => sum(blocksOf(row), ({ hits }) => hits)),
    amounts('Evictions', (row) => sum(blocksOf(row), ({ evictions }) => evictions)),
  ];
}

function tierOf({ status }: TrackedBlock): string {
  const tiers = Object.entries(TIERS).flatMap(([title, tier]) => (status![tier] > 0 ? title.toLowerCase() : []));
  return status!.stored ? tiers.join(' and ') || 'empty' : 'gone';
}

export function StorageView({ model }: { model: Model }): VNode {
  const blocks = [...model.blocks.values()]
    .filter(({ status }) => status)
    .sort((a, b) => b.status!.rddId - a.status!.rddId || a.status!.partitionId - b.status!.partitionId);
  const byRdd = new Map<number, TrackedBlock[]>();
  for (const block of blocks) if (!byRdd.get(block.status!.rddId)?.push(block)) byRdd.set(block.status!.rddId, [block]);
  const executors = [...model.executors.values()];
  const lockOf = ({ blockId, executorId }: TrackedBlock): string =>
    linkTo('machines', `blockInfo:${blockId}@${executorId}`);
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
        {blocks.length === 0 ? (
          <Empty>Nothing is cached. An RDD appears here after cache() or persist(), and an action.</Empty>
        ) : (
          <Table
            rows={[...byRdd]}
            pageSize={10}
            keyOf={([rddId]) => rddId}
            columns={[
              { title: 'RDD', cell: ([rddId]) => rddId },
              {
                title: 'Made by',
                cell: ([rddId]) => {
                  const rdd = model.cachedRdds.get(rddId);
                  return (
                    <div class="prose">
                      <b>{rdd?.name}</b> {rdd && `${rdd.method} at ${rdd.callSite}`}
                    </div>
                  );
                },
              },
              { title: 'Level', cell: ([, own]) => <span class="code">{own[0]!.status!.level}</span> },
              {
                title: 'Partitions cached',
                cell: ([rddId, own]) => {
                  const { size } = new Set(own.flatMap(({ status }) => (status!.stored ? status!.partitionId : [])));
                  const total = model.cachedRdds.get(rddId)?.partitionCount;
                  if (total === undefined) return count(size);
                  return (
                    <Meter parts={{ good: size }} total={total}>
                      {count(size)} / {count(total)}
                    </Meter>
                  );
                },
              },
              ...usage<[number, TrackedBlock[]]>(([, own]) => own),
            ]}
          />
        )}
      </Card>
      {blocks.length > 0 && (
        <Card title="Blocks">
          <Table
            rows={blocks}
            keyOf={lockOf}
            columns={[
              { title: 'Block', cell: ({ blockId }) => <span class="code">{blockId}</span> },
              { title: 'Executor', cell: ({ executorId }) => <span class="code">{executorId}</span> },
              { title: 'Tier', cell: (block) => <Badge status={tierOf(block)} /> },
              ...usage<TrackedBlock>((block) => [block]),
              {
                title: '',
                cell: (block) => (
                  <span class="command">
                    <a href={lockOf(block)}>Lock</a>
                  </span>
                ),
              },
            ]}
          />
        </Card>
      )}
    </>
  );
}
