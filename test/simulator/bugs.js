// Bugs to plant in a copy of the source, one at a time. Each edit is [file, text to find, text to put in its place].
// White space and trailing commas do not count in the text to find, and it must be there exactly once.
import { REMOTE_BUGS } from './remote-bugs.js';

export const BUGS = {
  'SPARK-19276: an error that wraps a fetch failure hides it': [
    ['machines/task-attempt.ts', 'hasFetchFailed: ({ context }) => context.fetchFailed,',
      'hasFetchFailed: ({ context }) => context.fetchFailed && /^Cannot read|^The output/.test(context.errors[0]?.message),'],
  ],
  'SPARK-23816: a fetch that a kill broke is reported as a fetch failure': [
    ['src/shuffle/map-outputs.ts', 'const index = await task.wait(', 'const index = await fetching(task, shuffleId, '],
    ['src/shuffle/map-outputs.ts', 'export class MapOutputs {',
      'const fetching = (task, shuffleId, ...args) => task.wait(...args).catch((error) => task.failFetch({ shuffleId }, error));\nexport class MapOutputs {'],
    ['src/executor/attempt.ts', 'error: Error): never { this.check();', 'error: Error): never {'],
    ['machines/task-attempt.ts', 'cleanedUp: [', "cleanedUp: [{ guard: 'hasFetchFailed', target: 'fetchFailed' },"],
  ],
  'SPARK-38916: a kill that overtakes its launch is forgotten': [
    ['src/executor/executor.ts', 'if (this.#ended.some((ended) => ended.has(attemptId))) return;', 'if (!this.attempts.get(attemptId)) return;'],
  ],
  'SPARK-18406: a second release takes away the lock of another reader': [
    ['src/glue/attempt-glue.ts', "release: () => this.tell({ type: 'release', requestId }),",
      "release: () => this.actor.getSnapshot().context.claims.some((claim) => claim.requestId === requestId) ? this.tell({ type: 'release', requestId }) : actor.getSnapshot().status === 'active' && actor.send({ type: 'release', requestId }),"],
    ['machines/block-info.ts', 'readers: context.readers.filter(isOther),',
      'readers: [...context.readers, ...context.queue].every(isOther) ? context.readers.slice(1) : context.readers.filter(isOther),'],
  ],
  'SPARK-12757: eviction takes a block that is being read': [
    ['src/storage/block-store.ts', "this.systemLocks.tryLock(block.actor, 'eviction', 'write')",
      "this.systemLocks.tryLock(block.actor, 'eviction', 'write') ?? (block.actor.getSnapshot().context.writer ? undefined : { release() {}, remove() {} })"],
  ],
  'SPARK-22083: a failed eviction leaves its victims locked': [
    ['src/storage/memory-pool.ts', 'for (const victim of victims) victim.spare();', ''],
  ],
  'SPARK-15736: a lost cache file stays advertised': [
    ['src/storage/block-store.ts', 'this.#report(block); lock.remove();', 'if (!block.isDamaged) this.#report(block); lock.remove();'],
    ['src/storage/block-store.ts', 'async discard(block: Block): Promise<boolean> {', 'async discard(block: Block): Promise<boolean> { block.isDamaged = true;'],
  ],
  'SPARK-41497: a cache hit loses the accumulator updates of the failed attempt that stored it': [
    ['src/executor/computation.ts', 'accumulators.replay(updates)', 'undefined'],
  ],
  'SPARK-23207: only the lost part of a round-robin repartition runs again': [
    ['src/scheduler/jobs/jobs.ts', 'stage.output?.hasLoss && stage.isIndeterminate', 'false'],
  ],
  'SPARK-19263: a late success that is discarded still marks its partition as done': [
    ['src/scheduler/jobs/jobs.ts', 'isUsed ? [...stage.sets] : [set]', '[...stage.sets]'],
  ],
  'SPARK-23433: the current stage attempt is not told of a late success': [
    ['src/scheduler/jobs/jobs.ts', 'isUsed ? [...stage.sets] : [set]', '[set]'],
  ],
  'SPARK-8029: two attempts of one map task write the same file': [
    ['src/shuffle/map-outputs.ts', '-unfinished`', '-${task.description.partitionId}-unfinished`'],
    ['src/storage/scratch.ts', 'newPath(stem: string): string {', "newPath(stem: string): string { if (stem.includes('unfinished')) return this.pathOf(stem.replace(/unfinished.*/, 'unfinished'));"],
  ],
  'SPARK-24589: commits are told apart by attempt number, which two stage attempts share': [
    ['src/scheduler/tasks/attempts.ts', 'stage.commitRights.claim(task.partition, attemptId, answerCommit!);',
      'const { attemptNumber } = this.running.get(attemptId).event; stage.commitRights.claim(task.partition, attemptId, (isGranted) => answerCommit(isGranted ? ((stage.numbers ??= {})[task.partition] = attemptNumber) >= 0 : stage.numbers[task.partition] === attemptNumber));'],
  ],
  'a failed loader does not hand over to a waiter': [
    ['machines/loading-gate.ts', "guard: 'hasWaiter', target: 'loading',", "guard: () => false, target: 'loading',"],
  ],
  'a killed waiter is taken for the loader': [
    ['machines/loading-gate.ts', "guard: 'isNotLoader',", 'guard: () => false,'],
  ],
  'a removal does not wait for readers': [
    ['machines/block-info.ts', "{ guard: 'hasNoReader', target: 'free',", "{ guard: 'hasNoReader', target: 'free' }, { guard: 'hasWaiter', target: 'writing',"],
  ],
  'an attempt that ends keeps its locks': [
    ['machines/task-attempt.ts', "entry: ['releaseAll', 'cleanUp'],", "entry: ['cleanUp'],"],
  ],
  'callbacks run oldest first': [
    ['machines/task-attempt.ts', 'callbacks[kind].slice(0, -1)', 'callbacks[kind].slice(1)'],
    ['machines/task-attempt.ts', 'callbacks[kind].at(-1)!', 'callbacks[kind][0]'],
  ],
  'a decided task does not handle being superseded': [
    ['machines/task.ts', "supersede: { actions: 'ignore',", "unused: { actions: 'ignore',"],
  ],
  'a failed attempt keeps its execution memory': [
    ['src/executor/attempt.ts', 'this.memory.releaseAll();', 'if (this.#product) this.memory.releaseAll();'],
  ],
  'a failed attempt leaves its temporary files': [
    ['src/storage/scratch.ts', 'for (const path of [...this.#temporary]) await this.remove(path);', ''],
  ],
  'a missing map output is read as empty': [
    ['src/shuffle/map-outputs.ts', 'await task.files.open(source.status.path);',
      'await task.files.open(source.status.path).catch(() => undefined); if (!file) return;'],
  ],
  'tasks are sent ahead beyond maxSlots': [
    ['src/scheduler/slots/slots.ts', 'const job = ownerOn(executor, set, 1);', 'const [job] = set.stage.jobs;'],
  ],
  'keys that were spilled come bucket by bucket, not as they arrived': [
    ['src/shuffle/overflow.ts', '(a as number) - (b as number)', '0'],
  ],
  'a batch holds an object that its iterator goes on to change': [
    ['src/pipeline/reuse-guard.ts', 'admit(record: object, batch: unknown[]): unknown {', 'admit(record: object, batch: unknown[]): unknown { return record;'],
  ],
  'a table keeps a key that its iterator goes on to change': [
    ['src/pipeline/loop.ts', 'table.keys[at] = cloneRecord(key);', ';'],
  ],
  'a held attempt starts without a free slot': [
    ['src/executor/executor.ts', 'this.#slotsInUse < settings.slots', 'true'],
  ],
  'the held attempts of a lost executor are taken for running ones': [
    ['src/scheduler/tasks/attempts.ts', 'this.onReturned(attemptId, mayHaveRun);', ';'],
  ],
  'a task that its executor gave back is forgotten': [
    ['machines/task.ts', "actions: ['tellAttempt', 'enqueue']", "actions: 'tellAttempt'"],
  ],
  'the attempts of a lost executor that had not started are forgotten': [
    ['src/scheduler/tasks/attempts.ts', 'for (const record of records) {', 'for (const record of records.filter(mayHaveRunCode)) {'],
  ],
  'a killed attempt has no grace period to outlive': [
    ['machines/task-actions.ts', "startGraceTimer: startTimer('graceMs', overdue),", 'startGraceTimer() {},'],
  ],
  'the timer of an interrupt outlives its attempt': [
    ['machines/driver-attempt.ts', "exit: 'cancelInterruptTimer',", ''],
  ],
  'a killed attempt may commit': [
    ['machines/task.ts', "attempt !== undefined && attemptHasTag(attempt, 'wanted')", 'attempt !== undefined'],
  ],
  'an attempt that cost its executor counts as lost': [
    ['machines/driver-attempt.ts', "actions: 'endKilledAttempt',", "actions: 'endAttempt',"],
  ],
  'a commit right stays with an attempt that failed': [
    ['machines/commit-right.ts', "{ target: 'released',", "{ target: 'used',"],
  ],
  'a stage attempt that is cancelled lets its tasks run on': [
    ['machines/stage-attempt.ts', "actions: ['cancelTasks', 'announceEnd'],", "actions: 'announceEnd',"],
  ],
  'a stage attempt is done while its tasks still run': [
    ['src/scheduler/tasks/task-set.ts', "this.tasks.size === 0 && !this.is('active')", "!this.is('active') && this.#actor.getSnapshot().status === 'active'"],
  ],
  'the attempts of an executor that the driver removed are blamed': [
    ['machines/executor.ts', "exited: { target: 'lost',", "exited: { target: 'crashed',"],
  ],
  'an executor whose worker is leaving gets work': [
    ['machines/executor.ts', "tags: 'draining',", "tags: ['draining', 'hasPlace'],"],
  ],
  ...REMOTE_BUGS,
};
