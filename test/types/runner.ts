// Compiled against the built package, and never run.
import { createTaskRunner, TaskFailedError } from 'stagelet/machines';
import type { RunnerAttempt, RunnerTask } from 'stagelet/machines';

const runner = createTaskRunner({ maxFailures: 3, inspect: (event) => event.actorRef.sessionId });
const loadRates = async (signal: AbortSignal) => new Map([['EUR', Number(signal.aborted)]]);
const getRates = ({ getOrCompute, signal }: RunnerAttempt) => getOrCompute('rates', () => loadRates(signal));

const task = runner.run(async (attempt) => (await getRates(attempt)).get('EUR'), { signal: AbortSignal.timeout(1) });
task satisfies RunnerTask<number | undefined>;
task.actor.getSnapshot().context.failures satisfies number;
(await runner.run(({ attemptNumber }) => attemptNumber).result) satisfies number;
await task.result.catch((error: unknown) => error instanceof TaskFailedError && error.suppressed.length);

// @ts-expect-error The result has the body's type.
(await task.result) satisfies string;
// @ts-expect-error Anything may be thrown.
runner.run((attempt) => attempt.onFailure((error) => error.message));
// @ts-expect-error A promise has started already, so it would load once for each caller.
runner.run((attempt) => attempt.getOrCompute('rates', loadRates(attempt.signal)));
// @ts-expect-error The Task has no such event.
task.actor.send({ type: 'restart' });
// @ts-expect-error There is no such option.
createTaskRunner({ retries: 3 });
