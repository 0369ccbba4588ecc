// One attempt on an executor: its TaskAttempt actor under the simulator's checker, with the part of `Attempt` around it.
import { AttemptHistory } from '../../src/testing/checks/attempt.ts';
import { bodyOf } from './body.js';
import { checkerIn } from './cache.js';
import { fail } from './model.js';

const ERROR = { message: 'thrown' };
/** The lines after the body. */
const AFTER_BODY = ['callback', 'cleanUp'];

export function addAttempt({ model, actors, machines, bounds, budgets, executors }, attemptId) {
  /** The index of the executor that has its actor. */
  const place = model.variable();
  /** The line that its code runs next. */
  const line = model.variable();
  /** The answer to its latest request, until its code has seen that. */
  const answer = model.variable();
  const history = checkerIn(model, (facts) => new AttemptHistory(attemptId, fail, facts));
  const executor = () => executors[place.get()];
  const report = (message) => executor().toDriver.send(message);

  const perform = {
    setUp: () => actor.send({ type: 'ready' }),
    runBody() {
      history.use((it) => it.onStarted());
      report({ type: 'attemptBegan', attemptId });
      line.set(body.first);
    },
    abort() {},
    resume(instruction) {
      if (answer.get() !== 'awaited') fail(`Attempt ${attemptId} got an answer that it did not wait for.`);
      answer.set(instruction.answer);
    },
    runCallback: () => line.set('callback'),
    cleanUp: () => line.set('cleanUp'),
  };

  const actor = actors.add(`taskAttempt:${attemptId}`, machines.taskAttemptMachine, { attemptId }, {
    onHandled(event) {
      history.use((it) => it.onHandled(event));
      if (['lock', 'enterGate', 'wait'].includes(event.type)) answer.set('awaited');
    },
    onInstruction(instruction) {
      history.use((it) => it.onInstruction(instruction));
      perform[instruction.type](instruction);
    },
    onSettled() {
      if (isKilled() && answer.get() === 'awaited') fail(`Attempt ${attemptId} is killed, but still waits.`);
    },
    onEnded({ value: outcome }) {
      history.use((it) => it.onEnded(outcome));
      const { cache } = executor();
      if (cache?.users().includes(attemptId)) fail(`Attempt ${attemptId} has ended, but is still at the lock or gate of block ${cache.blockId}.`);
      report(outcome === 'returned' ? { type: 'attemptReturned', attemptId, mayHaveRun: false } : { type: 'attemptEnded', attemptId, outcome });
      discard();
    },
  });
  const body = bodyOf(bounds, attemptId, { tell: actor.send, ask: report });
  const isKilled = () => history.get().seen.kill;
  const isInBody = () => line.get() !== null && !AFTER_BODY.includes(line.get());

  function discard() {
    actor.discard();
    for (const variable of [place, line, answer, history]) variable.reset();
  }

  function endBody(event) {
    if (isKilled()) report({ type: 'attemptStopping', attemptId });
    actor.send(event);
  }

  model.step(`The code of ${attemptId} goes on`, () => {
    const at = line.get();
    if (at === null || (isInBody() && answer.get() === 'awaited')) return;
    model.log(() => `at ${at}`);
    if (at === 'callback') return actor.send({ type: 'callbackReturned' });
    if (at === 'cleanUp') return actor.send({ type: 'cleanedUp' });
    const seen = answer.get();
    answer.reset();
    if (at === 'return') return endBody({ type: 'bodyReturned' });
    if (at === 'throw') return endBody({ type: 'bodyThrew', error: ERROR });
    if (!isKilled()) return line.set(body.run(at, executor().cache, seen));
    body.unwind(at, executor().cache);
    line.set('throw');
  });

  // No `finally` runs, as when the throw comes from beside an iterator that is left open, even one that waits.
  model.chance(`The code of ${attemptId} throws`, () => {
    if ([null, 'throw', 'cleanUp'].includes(line.get()) || !budgets.throws()) return;
    if (line.get() === 'callback') return actor.send({ type: 'callbackThrew', error: ERROR });
    if (answer.get() !== 'awaited') answer.reset();
    endBody({ type: 'bodyThrew', error: ERROR });
  });

  for (const [what, next] of bounds.fetchFailures ? [['throws', 'throw'], ['swallows the error', 'return']] : []) {
    model.chance(`A fetch of ${attemptId} fails, and its code ${what}`, () => {
      if (line.get() !== body.first || isKilled() || !budgets.fetchFailures()) return;
      actor.send({ type: 'fetchFailed' });
      line.set(next);
    });
  }

  if (bounds.sendAhead) {
    const isHeld = () => actor.isAlive() && actor.getSnapshot().value === 'held';
    model.step(`${attemptId} gets a slot`, () => isHeld() && executor().hasFreeSlot() && actor.send({ type: 'launch' }));
    model.chance(`The lease of ${attemptId} runs out`, () => isHeld() && actor.send({ type: 'expire' }));
  }

  return {
    attemptId,
    isOn: (index) => place.get() === index,
    hasSlot: () => history.get().seen.launch,
    discard,
    receive(index, event) {
      place.set(index);
      actor.startUnlessAlive();
      actor.send(event);
    },
    onCommitAnswer(isAllowed) {
      if (answer.get() !== 'awaited' || !actor.getSnapshot().hasTag('live')) return;
      actor.send({ type: 'waitEnded', requestId: body.commitId });
      if (!isAllowed && isInBody()) line.set('commitDenied');
    },
  };
}
