// The only folder that knows DuckDB. This file is what running a query needs, and importing it loads DuckDB. Start at
// `chunk.ts`, which is how rows cross, and then `session.ts`. `rdd/sql.ts` builds a query's plan.

export { DuckDbError } from './database.ts';
export { enterFolder } from './folder.ts';
export { filesOf } from './saving.ts';
export { Session } from './session.ts';
export { filesReadBy } from './sources.ts';
