// What `stagelet/machines` exports. It uses nothing of Node.
export * from '../machines/index.ts';
export { TaskFailedError } from './runner/errors.ts';
export { createTaskRunner } from './runner/index.ts';
export type { RunnerAttempt, RunnerTask, RunOptions, TaskRunner, TaskRunnerOptions } from './runner/types.ts';
