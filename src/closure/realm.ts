import { runInThisContext } from 'node:vm';

/** Node's own global object, which is not `globalThis` where a test runner has loaded stagelet into a `vm` context. */
export const mainGlobal = runInThisContext('globalThis') as typeof globalThis;

/** Jest gives each test file a context of its own, with its own `Object`, `Array`, `process.env` and modules. */
export const isSandboxed = mainGlobal !== globalThis;
