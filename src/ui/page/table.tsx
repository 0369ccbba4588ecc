import type { ComponentChildren, VNode } from 'preact';
import { parameter, setParameters, wholeParameter } from './address.ts';
import { count } from './format.ts';
import { Empty } from './parts.tsx';

export interface Column<Row> {
  readonly title: string;
  readonly cell: (row: Row) => ComponentChildren;
  /** Makes it a column of numbers, by which the rows can be sorted. */
  readonly value?: (row: Row) => number;
  /**
   * `main` says what the row is, and needs no label in a narrow window. `actions` holds buttons and links, and stays in
   * view when the table scrolls sideways.
   */
  readonly role?: 'main' | 'actions';
}

/** A column of amounts, in which 0 is a dash. */
export function amounts<Row>(title: string, value: (row: Row) => number, format = count): Column<Row> {
  return { title, value, cell: (row) => (value(row) === 0 ? <span class="none">–</span> : format(value(row))) };
}

/** The same, but left out if it would hold only dashes. */
export function amountsIfAny<Row>(rows: readonly Row[], ...column: Parameters<typeof amounts<Row>>): Column<Row>[] {
  return rows.some((row) => column[1](row) !== 0) ? [amounts(...column)] : [];
}

interface Props<Row> {
  /** Names its parameters in the address: `jobs` has `jobs.page` and `jobs.sort`. */
  readonly name: string;
  readonly rows: readonly Row[];
  readonly columns: readonly Column<Row>[];
  readonly keyOf: (row: Row) => string | number;
  /** What is said in place of a table without rows. */
  readonly empty?: ComponentChildren;
  readonly pageSize?: number;
}

const slugOf = (title: string): string => title.toLowerCase().replace(/\W+/g, '-');

/** Only one page of rows is ever in the document, however many there are. */
export function Table<Row>({ name, rows, columns, keyOf, empty = 'There is none.', pageSize = 25 }: Props<Row>): VNode {
  if (rows.length === 0) return <Empty>{empty}</Empty>;
  // Such as `duration`, or `-duration` for the largest first.
  const order = parameter(`${name}.sort`) ?? '';
  const sign = order.startsWith('-') ? -1 : 1;
  const sortedBy = columns.find(({ title, value }) => value && slugOf(title) === order.replace(/^-/, ''));
  const sorted = sortedBy
    ? rows
        .map((row) => ({ row, rank: sign * sortedBy.value!(row) }))
        .sort((a, b) => a.rank - b.rank)
        .map(({ row }) => row)
    : rows;
  const sortBy = (column: Column<Row>): void => {
    const slug = slugOf(column.title);
    const next = column !== sortedBy ? `-${slug}` : sign < 0 ? slug : undefined;
    setParameters({ [`${name}.sort`]: next, [`${name}.page`]: undefined });
  };
  const lastPage = Math.ceil(rows.length / pageSize);
  const page = Math.max(1, Math.min(wholeParameter(`${name}.page`) ?? 1, lastPage));
  const skipped = (page - 1) * pageSize;
  const shown = sorted.slice(skipped, skipped + pageSize);
  const turnTo = (to: number): void => setParameters({ [`${name}.page`]: to > 1 ? to : undefined });
  const classOf = ({ value, role }: Column<Row>): string | undefined => role ?? (value && 'number');
  return (
    <>
      <div class="scroller">
        <table>
          <thead>
            <tr>
              {columns.map((column) => (
                <th
                  key={column.title}
                  class={classOf(column)}
                  aria-sort={column !== sortedBy ? undefined : sign > 0 ? 'ascending' : 'descending'}
                >
                  {column.value ? <button onClick={() => sortBy(column)}>{column.title}</button> : column.title}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {shown.map((row) => (
              <tr key={keyOf(row)}>
                {columns.map((column) => (
                  <td key={column.title} class={classOf(column)} data-title={column.role ? undefined : column.title}>
                    {column.cell(row)}
                  </td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      {lastPage > 1 && (
        <div class="pager">
          {count(skipped + 1)}–{count(skipped + shown.length)} of {count(rows.length)}
          <button disabled={page === 1} onClick={() => turnTo(page - 1)}>
            Previous
          </button>
          <button disabled={page === lastPage} onClick={() => turnTo(page + 1)}>
            Next
          </button>
        </div>
      )}
    </>
  );
}
