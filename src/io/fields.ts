import { fieldOf, isStruct } from './rows.ts';

// A writer leaves a column empty where a record lacks it. A column that every record lacks is more likely misspelt.

/** The keys that lead from a record to a field, through any lists on the way. */
export type FieldPath = readonly string[];

/** What some records say of a field. The findings of two sets of records are merged by taking the greater. */
const NO_OBJECT = 0;
const LACKED = 1;
const FOUND = 2;

function lookFor(path: FieldPath, value: unknown, depth: number): number {
  if (depth === path.length) return value === undefined ? LACKED : FOUND;
  if (isStruct(value)) return lookFor(path, fieldOf(value, path[depth]!), depth + 1);
  // A record that is an array is written by position.
  if (depth === 0 || !Array.isArray(value)) return NO_OBJECT;
  return value.reduce((most: number, item) => Math.max(most, lookFor(path, item, depth)), NO_OBJECT);
}

/** On an executor: updates the finding for each field. One that has been found costs nothing more. */
export function noteFields(findings: number[], fields: readonly FieldPath[], records: readonly unknown[]): void {
  fields.forEach((path, index) => {
    let finding = findings[index] ?? NO_OBJECT;
    for (let at = 0; at < records.length && finding !== FOUND; at++)
      finding = Math.max(finding, lookFor(path, records[at], 0));
    findings[index] = finding;
  });
}

/** On the driver: the fields that no record has, given the findings of each partition. */
export function absentFields(fields: readonly FieldPath[], findings: readonly (readonly number[])[]): FieldPath[] {
  const overall = (index: number): number => findings.reduce((most, one) => Math.max(most, one[index] ?? 0), NO_OBJECT);
  return fields.filter((_, index) => overall(index) === LACKED);
}
