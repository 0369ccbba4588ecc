// What an attempt's code does, from each `await` to the next. A line gives the name of the next line, which runs in a
// later move, once its request has been answered. The use of the cache follows `Gates.getOrLoad` and `BlockManager`.
import { fail } from './model.js';

/** The lines that run inside the `try` whose `finally` leaves the gate. */
const BEHIND_GATE = ['afterSecondLookUp', 'compute', 'install', 'leaveGate'];

/** `tell` sends an event to the attempt's actor, and `ask` sends a message to the driver. */
export function bodyOf(bounds, attemptId, { tell, ask }) {
  const [lockId, gateId, commitId] = ['lock', 'gate', 'commit'].map((name) => `${attemptId}-${name}`);
  const afterCache = bounds.commits ? 'askCommit' : 'return';
  const afterCallbacks = bounds.block ? 'lookUp' : afterCache;

  function lock(cache, mode, next) {
    cache.lock.startUnlessAlive();
    tell({ type: 'lock', requestId: lockId, subject: cache.blockId, actor: cache.lock.ref, mode });
    return next;
  }

  function enterGate(cache) {
    cache.gate.startUnlessAlive();
    tell({ type: 'enterGate', requestId: gateId, subject: cache.blockId, actor: cache.gate.ref });
    return 'afterGate';
  }

  function leaveGate(cache, next) {
    tell({ type: 'release', requestId: gateId, stored: cache.isStored.get() });
    return next;
  }

  function release(next) {
    tell({ type: 'release', requestId: lockId });
    return next;
  }

  /** Goes on in the way that an answer calls for. */
  const branch = (answer, ways) => ways[answer]?.() ?? fail(`Attempt ${attemptId} got the answer '${answer}', which its code cannot use.`);

  const lines = {
    addCallbacks() {
      ['completion', 'failure', 'completion'].forEach((kind, callbackId) => tell({ type: 'addCallback', kind, callbackId }));
      return afterCallbacks;
    },
    lookUp: (cache) => (cache.lock.isAlive() ? lock(cache, 'read', 'afterLookUp') : 'miss'),
    afterLookUp: (cache, answer) => branch(answer, { read: () => release(afterCache), missing: () => enterGate(cache), removing: () => afterCache }),
    miss: enterGate,
    afterGate: (cache, answer) =>
      branch(answer, {
        loaded: () => lines.lookUp(cache),
        load: () => (cache.lock.isAlive() ? lock(cache, 'read', 'afterSecondLookUp') : 'compute'),
      }),
    afterSecondLookUp: (cache, answer) =>
      branch(answer, { read: () => leaveGate(cache, 'read'), missing: () => 'compute', removing: () => leaveGate(cache, afterCache) }),
    compute: (cache) => lock(cache, 'create', 'install'),
    // Only a loader creates the block here, so nothing else can have got there first.
    install(cache, answer) {
      if (answer !== 'write' || cache.isStored.get()) fail(`Attempt ${attemptId} computed block ${cache.blockId}, which was there.`);
      cache.isStored.set(true);
      tell({ type: 'downgrade', requestId: lockId, size: 1 });
      return 'leaveGate';
    },
    leaveGate: (cache) => leaveGate(cache, 'read'),
    read: () => release(afterCache),
    askCommit() {
      tell({ type: 'wait', requestId: commitId, subject: 'permission to commit', kind: 'driver' });
      ask({ type: 'askCommit', attemptId });
      return 'return';
    },
    commitDenied() {
      tell({ type: 'commitDenied' });
      return 'throw';
    },
  };

  return {
    first: bounds.callbacks ? 'addCallbacks' : afterCallbacks,
    commitId,
    /** Gives the next line. After 'return' and 'throw', the body is over. */
    run: (line, cache, answer) => lines[line](cache, answer),
    /** Runs the `finally` blocks around a line that has thrown. */
    unwind(line, cache) {
      if (BEHIND_GATE.includes(line)) leaveGate(cache);
      if (line === 'read') release();
    },
  };
}
