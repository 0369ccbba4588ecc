// The right to commit the one partition that all tasks share, as `CommitRights` runs it.
import { fail } from './model.js';

/** `answer` takes an attempt's id, and whether it may commit. */
export function addCommitRight({ model, actors, machines }, answer) {
  /** The attempt that was allowed to commit, unless it has ended without success. */
  const committer = model.variable();
  const isUsed = model.variable(false);
  const right = actors.add('commitRight', machines.commitRightMachine, undefined, {
    onInstruction({ type, attemptId }) {
      if (type === 'grant' && committer.get() !== null) fail(`Attempts ${committer.get()} and ${attemptId} may both commit.`);
      if (type === 'deny' && committer.get() === null) fail(`Attempt ${attemptId} may not commit, though no other may.`);
      if (type === 'grant') committer.set(attemptId);
      answer(attemptId, type === 'grant');
    },
    onEnded({ value }) {
      if (value === 'used' && committer.get() === null) fail('The right to commit is used up, but no attempt has committed.');
      isUsed.set(value === 'used');
    },
  });

  return {
    isHeldBy: (attemptId) => committer.get() === attemptId,
    claim(attemptId) {
      if (isUsed.get()) return answer(attemptId, false);
      right.startUnlessAlive();
      right.send({ type: 'claim', attemptId });
    },
    onAttemptEnded(attemptId, outcome) {
      if (outcome !== 'succeeded' && committer.get() === attemptId) committer.reset();
      if (right.isAlive()) right.send({ type: 'attemptEnded', attemptId, outcome });
    },
  };
}
