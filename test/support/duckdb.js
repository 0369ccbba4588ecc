import { DuckDBInstance } from '@duckdb/node-api';

/** The rows of a query as objects, from a DuckDB of its own that installs nothing. */
export async function duckdb(query) {
  const instance = await DuckDBInstance.create(':memory:', { threads: '1', autoinstall_known_extensions: 'false' });
  const connection = await instance.connect();
  try {
    return (await connection.runAndReadAll(query)).getRowObjectsJS();
  } finally {
    connection.closeSync();
    instance.closeSync();
  }
}
