import type { ComponentChildren, VNode } from 'preact';
import { useState } from 'preact/hooks';
import { count } from './format.ts';

export interface Column<Row> {
  readonly title: string;
  readonly cell: (row: Row) => ComponentChildren;
  /** Makes it a column of numbers, by which the rows can be sorted. */
  readonly value?: (row: Row) => number;
}

/** A column of amounts, in which 0 is a dash. */
export function amounts<Row>(title: string, value: (row: Row) => number, format = count): Column<Row> {
  return { title, value, cell: (row) => (value(row) === 0 ? <span class="muted">–</span> : format(value(row))) };
}

interface Props<Row> {
  readonly rows: readonly Row[];
  readonly columns: readonly Column<Row>[];
  readonly keyOf: (row: Row) => string | number;
  readonly pageSize?: number;
}

/** Only one page of rows is ever in the document, however many there are. */
export function Table<Row>({ rows, columns, keyOf, pageSize = 25 }: Props<Row>): VNode {
  const [order, setOrder] = useState<{ title: string; sign: number }>();
  const [wantedPage, setPage] = useState(0);
  const value = columns.find(({ title }) => title === order?.title)?.value;
  const sorted = value
    ? rows
        .map((row) => ({ row, rank: order!.sign * value(row) }))
        .sort((a, b) => a.rank - b.rank)
        .map(({ row }) => row)
    : rows;
  const lastPage = Math.max(0, Math.ceil(rows.length / pageSize) - 1);
  const page = Math.min(wantedPage, lastPage);
  const shown = sorted.slice(page * pageSize, (page + 1) * pageSize);
  const sortBy = (title: string): void => {
    setOrder({ title, sign: title === order?.title ? -order.sign : -1 });
    setPage(0);
  };
  return (
    <>
      <div class="scroller">
        <table>
          <thead>
            <tr>
              {columns.map(({ title, value }) => (
                <th
                  class={value && 'number'}
                  aria-sort={title !== order?.title ? undefined : order.sign > 0 ? 'ascending' : 'descending'}
                >
                  {value ? <button onClick={() => sortBy(title)}>{title}</button> : title}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {shown.map((row) => (
              <tr key={keyOf(row)}>
                {columns.map(({ cell, value }) => (
                  <td class={value && 'number'}>{cell(row)}</td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      {lastPage > 0 && (
        <div class="pager">
          {count(page * pageSize + 1)}–{count(page * pageSize + shown.length)} of {count(rows.length)}
          <button disabled={page === 0} onClick={() => setPage(page - 1)}>
            Previous
          </button>
          <button disabled={page === lastPage} onClick={() => setPage(page + 1)}>
            Next
          </button>
        </div>
      )}
    </>
  );
}
