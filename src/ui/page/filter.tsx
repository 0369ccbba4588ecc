import type { VNode } from 'preact';
import { parameter, setParameters } from './address.ts';

interface Filter<Row> {
  /** That of the table. The address holds the filter as `NAME.find` and `NAME.status`. */
  readonly name: string;
  /** Says what can be searched for. */
  readonly hint: string;
  readonly textOf: (row: Row) => string;
  readonly statusOf: (row: Row) => string;
}

/** The rows that have all the words. Whole words win, or `7` would be lost among 17, 27 and 70. */
function search<Row>(rows: readonly Row[], query: string, textOf: (row: Row) => string): readonly Row[] {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  if (words.length === 0) return rows;
  const texts = rows.map((row) => ` ${textOf(row).toLowerCase()} `);
  const wanted = words.map((word) => {
    const isWhole = /\d/.test(word) && texts.some((text) => text.includes(` ${word} `));
    return isWhole ? ` ${word} ` : word;
  });
  return rows.filter((_, place) => wanted.every((word) => texts[place]!.includes(word)));
}

/** A search box and a choice of status for a table, and the rows that pass both. */
export function filtered<Row>(
  all: readonly Row[],
  { name, hint, textOf, statusOf }: Filter<Row>,
): { controls: VNode; rows: readonly Row[] } {
  const [query = '', status = ''] = [parameter(`${name}.find`), parameter(`${name}.status`)];
  const change = (what: string, value: string): void =>
    setParameters({ [`${name}.${what}`]: value, [`${name}.page`]: undefined });
  const statuses = [...new Set(all.map(statusOf)).add(status)].filter(Boolean).sort();
  const controls = (
    <span class="filter">
      <input
        type="search"
        aria-label={`Find ${name}`}
        placeholder={hint}
        value={query}
        onInput={({ currentTarget }) => change('find', currentTarget.value)}
      />
      <select
        aria-label="Status"
        value={status}
        onChange={({ currentTarget }) => change('status', currentTarget.value)}
      >
        <option value="">Any status</option>
        {statuses.map((each) => (
          <option key={each}>{each}</option>
        ))}
      </select>
    </span>
  );
  const found = search(all, query, textOf);
  return { controls, rows: status ? found.filter((row) => statusOf(row) === status) : found };
}
