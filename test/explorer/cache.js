// One block on one executor: its lock and gate under the simulator's checkers, and the executor's own use of the lock.
import { GateChecker, LockChecker } from '../../src/testing/checks/locks.ts';
import { fail } from './model.js';

const IN_MEMORY = { contents: { memory: {} } };

/** Keeps what one of the simulator's checkers has learnt in a variable. `use` lends the checker to a function. */
export function checkerIn(model, checkerOf) {
  const facts = model.variable(checkerOf(undefined).facts);
  return {
    get: facts.get.bind(facts),
    reset: facts.reset.bind(facts),
    use: (action) => facts.change((copy) => action(checkerOf(copy))),
  };
}

export function addCache({ model, actors, machines, bounds }, executorId) {
  const blockId = `b@${executorId}`;
  const isStored = model.variable(false);
  const blockOf = () => (isStored.get() ? IN_MEMORY : undefined);
  const lockChecker = checkerIn(model, (facts) => new LockChecker(blockId, { getSnapshot: () => lock.getSnapshot() }, blockOf, fail, facts));
  const gateChecker = checkerIn(model, (facts) => new GateChecker(blockId, fail, facts));
  const watchedBy = (checker) => ({
    onHandled: (event) => checker.use((it) => it.onHandled(event)),
    onSent: (reply) => checker.use((it) => it.onReply(reply)),
    onSettled: () => checker.use((it) => it.afterStep()),
  });

  const lock = actors.add(`blockInfo:${blockId}`, machines.blockInfoMachine, { blockId, level: 'MEMORY_ONLY' }, {
    ...watchedBy(lockChecker),
    onEnded() {
      const { holds, unanswered } = lockChecker.get();
      if (isStored.get() || holds.length + unanswered.length > 0) fail(`The lock of block ${blockId} ended while it was in use.`);
    },
  });
  const gate = actors.add(`loadingGate:${blockId}`, machines.loadingGateMachine, { blockId }, {
    ...watchedBy(gateChecker),
    onEnded: () => gateChecker.get().inside.length === 0 || fail(`The gate of block ${blockId} closed on a waiter.`),
  });

  /** Work that takes the lock to drop the block, as often as it likes. */
  function addDropper(owner, request) {
    const phase = model.variable('idle');
    const requestId = owner;
    const replyTo = actors.addReceiver(`${owner}@${executorId}`, ({ type }) => phase.set(type === 'lockGranted' ? 'holding' : 'idle'));
    const finish = (type) => {
      if (phase.get() !== 'holding') return;
      if (!isStored.get()) fail(`The ${owner} has the lock of block ${blockId}, which has no contents.`);
      if (type === 'remove') isStored.set(false);
      phase.set('idle');
      lock.send({ type, requestId, replyTo });
    };
    model.chance(`The ${owner} on ${executorId} asks for the lock`, () => {
      if (phase.get() !== 'idle' || !lock.isAlive()) return;
      phase.set('waiting');
      lock.send({ type: 'acquire', request: { requestId, owner, replyTo, ...request } });
    });
    model.step(`The ${owner} on ${executorId} drops the block`, () => finish('remove'));
    return { phase, spare: () => finish('release') };
  }

  const evictor = bounds.evictor && addDropper('evictor', { mode: 'write', wait: false });
  if (evictor) model.chance(`The evictor on ${executorId} spares the block`, evictor.spare);
  const remover = bounds.remover && addDropper('remover', { mode: 'remove', wait: true });
  const phases = [evictor, remover].flatMap((dropper) => (dropper ? [dropper.phase] : []));

  model.chance(`A release is repeated on ${executorId}`, () => lock.isAlive() && lock.send({ type: 'release', requestId: 'old' }));

  return {
    blockId,
    lock,
    gate,
    isStored,
    isIdle: () => phases.every((phase) => phase.get() === 'idle'),
    /** The owners that hold the lock or the gate, or wait for either. */
    users: () => [lockChecker.get().holds, lockChecker.get().unanswered, gateChecker.get().inside].flat().map(({ owner }) => owner),
    discard() {
      for (const actor of [lock, gate]) actor.discard();
      for (const variable of [isStored, lockChecker, gateChecker, ...phases]) variable.reset();
    },
  };
}
