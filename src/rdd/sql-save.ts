import type { Operator } from '../plan/operators/index.ts';
import type { Receipt } from '../protocol/plan.ts';
import type { ActionRun } from '../scheduler/jobs/action-run.ts';
import type { Saving } from '../sql/saving.ts';
import type { Dataset } from './dataset.ts';
import { askedFor } from './sql.ts';
import { type Output, writeFolder } from './write-folder.ts';

/** Stops a commit before it has changed anything. */
class NothingWritten extends Error {}

/**
 * Has DuckDB write the part files, if the RDD is a query. It says whether it did. Whether DuckDB can depends on the types
 * of the columns, which only the query's own attempt learns.
 */
export async function writeQuery(
  dataset: Dataset,
  run: ActionRun,
  output: Output,
  beforeCommit: () => Promise<void>,
): Promise<boolean> {
  const { format, options } = output;
  const operator: Operator = dataset.node.plan.operator;
  if (operator.kind !== 'sqlRows' || !['parquet', 'csv', 'jsonLines'].includes(format)) return false;
  // These options ask for other values or types than the query's own.
  if (Object.values(operator.options).includes('string') || (options as { schema?: object }).schema) return false;
  const query = askedFor(dataset, { kind: 'files', saving: { format, options } as Saving });
  if (!query) return false;
  const unlessEmpty = (receipts: readonly Receipt[]): Promise<void> =>
    receipts.length > 0 ? beforeCommit() : Promise.reject(new NothingWritten());
  try {
    await writeFolder(query, run, { ...output, isEncoded: true }, unlessEmpty);
    return true;
  } catch (error) {
    if (error instanceof NothingWritten) return false;
    throw error;
  }
}
