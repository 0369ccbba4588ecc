// Composes a driver's tasks and some executors into one model. The machines are the shipped ones. What lies between
// them is modelled here, since the real runtime's state is in promises and closures, which cannot be stored.
import { Actors } from './actors.js';
import { addAttempt } from './attempt.js';
import { addCommitRight } from './commit-right.js';
import { addExecutor } from './executor.js';
import { Model } from './model.js';
import { addTask } from './task.js';

const BUDGETS = ['kills', 'throws', 'losses', 'fetchFailures', 'timers', 'stageEnds'];

/** A task's limits allow for this many attempts. A speculative copy and one that was sent ahead come on top. */
const attemptsPerTask = ({ maxFailures, maxRetries, speculation, sendAhead }) =>
  maxFailures + maxRetries - 1 + (speculation ? 1 : 0) + (sendAhead ? 1 : 0);

export function worldOf(machines, bounds) {
  const model = new Model();
  const world = {
    model,
    machines,
    bounds,
    actors: new Actors(model),
    budgets: Object.fromEntries(BUDGETS.map((name) => [name, model.budget(bounds[name])])),
    executors: [],
    tasks: [],
    /** By attempt: its side on an executor, and the variable with the driver's record of it. */
    attempts: new Map(),
    records: new Map(),
    answerCommit: (attemptId, isAllowed) => executors[records.get(attemptId).get().place].send({ type: 'commitAnswer', attemptId, isAllowed }),
  };
  world.commitRight = addCommitRight(world, world.answerCommit);
  const { executors, tasks, attempts, records } = world;
  for (let index = 0; index < bounds.executors; index++) executors.push(addExecutor(world, index));
  for (const name of 'abcdefgh'.slice(0, bounds.tasks)) {
    const attemptIds = Array.from({ length: attemptsPerTask(bounds) }, (_, number) => `${name}${number + 1}`);
    for (const attemptId of attemptIds) {
      attempts.set(attemptId, addAttempt(world, attemptId));
      records.set(attemptId, model.variable());
    }
    tasks.push(addTask(world, name, attemptIds));
  }
  const taskOf = (attemptId) => tasks.find(({ attemptIds }) => attemptIds.includes(attemptId));
  const tell = (event) => taskOf(event.attemptId).receive(event);

  /** As `Attempts.onExecutorLost` does. */
  function onLost(place, how) {
    const there = (phase) => [...records].filter(([, record]) => record.get()?.place === place && record.get().phase === phase).map(([attemptId]) => attemptId);
    for (const attemptId of there('held')) tell({ type: 'attemptReturned', attemptId, mayHaveRun: how === 'cutOff' });
    const started = there('started');
    const suspects = how === 'crashed' ? started.filter((attemptId) => taskOf(attemptId).mayHaveRunCode(attemptId)) : [];
    for (const attemptId of started) {
      const crashed = suspects.includes(attemptId) ? (suspects.length === 1 ? 'alone' : 'shared') : undefined;
      tell({ type: 'attemptEnded', attemptId, outcome: 'lost', crashed });
    }
    executors[place].restart();
  }

  executors.forEach(({ executorId, toDriver }, place) => {
    model.step(`The driver hears from ${executorId}`, () => {
      if (toDriver.get().length === 0) return;
      const message = toDriver.take(0);
      if (message.type === 'lost') onLost(place, message.how);
      else tell(message);
    });
  });

  model.isEnd = () => tasks.every((task) => task.isOver()) && executors.every((executor) => executor.isIdle());
  return model;
}
