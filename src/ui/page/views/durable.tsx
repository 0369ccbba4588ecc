import type { VNode } from 'preact';
import { count, counted, linkTo } from '../format.ts';
import type { DurableResult } from '../model/model.ts';
import { Card, Meter } from '../parts.tsx';
import { Table } from '../table.tsx';

function Reused({ found: { unit, total, reused, resumed } }: DurableResult): VNode {
  return (
    <Meter parts={{ good: reused, wait: resumed }} total={total}>
      {count(reused)} of {counted(total, unit)}
      {resumed > 0 && `, and part of ${count(resumed)} more`}
    </Meter>
  );
}

function Reason({ found: { reason } }: DurableResult): VNode | null {
  if (reason === undefined) return null;
  // The names of the user's variables come between backticks.
  const pieces = `${reason.charAt(0).toUpperCase()}${reason.slice(1)}.`.split('`');
  return <div class="prose">{pieces.map((piece, place) => (place % 2 ? <code>{piece}</code> : piece))}</div>;
}

/** What each `durable()` found stored, the latest first. */
export function DurableResults({ results }: { results: readonly DurableResult[] }): VNode | null {
  if (results.length === 0) return null;
  return (
    <Card title="Durable results" aside="What durable() found stored">
      <Table<DurableResult>
        name="durable"
        rows={results.toReversed()}
        pageSize={5}
        keyOf={({ found }) => `${found.rddId} ${found.time}`}
        columns={[
          { title: 'Name', role: 'main', cell: ({ found }) => <b class="prose">{found.name}</b> },
          { title: 'Reused', cell: Reused },
          { title: 'Why not the rest', cell: Reason },
          {
            title: 'First used by',
            cell: ({ jobId }) => jobId !== undefined && <a href={linkTo('job', jobId)}>Job {jobId}</a>,
          },
        ]}
      />
    </Card>
  );
}
