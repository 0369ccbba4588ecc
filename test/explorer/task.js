// One Task actor, with the part of the scheduler around it. It keeps its own books from the instructions alone, and
// holds each instruction to them. Slots are offered in every way that they could be, not by the scheduler's policy.
import { fail } from './model.js';

const TIMERS = { launchMs: 1, timeoutMs: 1, graceMs: 1, interruptMs: 1, backOff: { firstMs: 1, maxMs: 1 } };
/** A grace period and an interrupt's, for an attempt and its copy. */
const MOST_TIMERS = 4;

export function addTask(world, name, attemptIds) {
  const { model, actors, machines, bounds, budgets, executors, records, commitRight, answerCommit, tasks } = world;
  /** `new`, `open` once it has an actor, `closed` once its stage attempt has ended, and then `over`. */
  const phase = model.variable('new');
  const isQueued = model.variable(true);
  const launches = model.variable(0);
  const verdict = model.variable();
  /** The running timers, as the events that they will send, by id. */
  const timers = model.variable({});
  const ownRecords = () => attemptIds.map((attemptId) => records.get(attemptId).get()).filter(Boolean);
  let ending;

  const recordOf = (attemptId) => records.get(attemptId).get() ?? fail(`Task ${name} speaks of ${attemptId}, which is over.`);
  const executorOf = (attemptId) => executors[recordOf(attemptId).place];

  function isBeingKilled(attemptId) {
    const record = records.get(attemptId).get();
    return record?.phase === 'started' && record.isKilled && !executorOf(attemptId).isDead();
  }

  function advance(attemptId, from, to) {
    const record = recordOf(attemptId);
    if (record.phase !== from) fail(`Attempt ${attemptId} is ${record.phase}, but its task takes it for ${from}.`);
    records.get(attemptId).set(to ? { ...record, phase: to } : null);
  }

  function start(attemptId, phase, type) {
    advance(attemptId, 'new', phase);
    executorOf(attemptId).send({ type, attemptId });
  }

  function stop(attemptId, phase) {
    advance(attemptId, phase, phase);
    records.get(attemptId).change((record) => (record.isKilled = true));
    executorOf(attemptId).send({ type: 'kill', attemptId, reason: 'enough' });
  }

  function decide(value) {
    if (verdict.get() !== null) fail(`Task ${name} has ${value}, but it had ${verdict.get()} already.`);
    verdict.set(value);
  }

  const perform = {
    startAttempt: ({ attemptId }) => start(attemptId, 'started', 'launch'),
    sendAhead: ({ attemptId }) => start(attemptId, 'held', 'hold'),
    beginAttempt: ({ attemptId }) => advance(attemptId, 'held', 'started'),
    dropAttempt: ({ attemptId }) => advance(attemptId, 'held', null),
    withdrawAttempt: ({ attemptId }) => stop(attemptId, 'held'),
    killAttempt: ({ attemptId }) => stop(attemptId, 'started'),
    replaceExecutor: ({ attemptId }) => executorOf(attemptId).remove(),
    endAttempt({ attemptId, outcome }) {
      if (outcome === 'lost' && recordOf(attemptId).isKilled) fail(`Attempt ${attemptId} was killed, but counts as lost.`);
      advance(attemptId, 'started', null);
      commitRight.onAttemptEnded(attemptId, outcome);
    },
    claimCommit({ attemptId }) {
      if (recordOf(attemptId).isKilled) fail(`Attempt ${attemptId} is killed, but may claim the right to commit.`);
      commitRight.claim(attemptId);
    },
    denyCommit: ({ attemptId }) => answerCommit(attemptId, false),
    enqueue: () => isQueued.set(true),
    accept({ attemptId }) {
      if (ending?.attemptId !== attemptId || ending.outcome !== 'succeeded') fail(`Task ${name} accepts ${attemptId}, which has not just succeeded.`);
      decide('succeeded');
      if (!bounds.commits) return;
      if (!commitRight.isHeldBy(attemptId)) fail(`Task ${name} accepts ${attemptId}, which has no right to commit.`);
      for (const other of tasks) if (other.name !== name) other.close('cancel');
    },
    fail() {
      decide('failed');
      close('cancel');
    },
    failStageAttempt() {
      phase.set('closed');
      close('supersede');
    },
    startTimer: ({ timerId, event }) => timers.set(Object.fromEntries(Object.entries({ [timerId]: event, ...timers.get() }).sort())),
    cancelTimer: ({ timerId }) => timers.change((running) => delete running[timerId]),
  };

  const { maxFailures, maxRetries } = bounds;
  const input = { kind: 'ResultTask', stageId: 0, partitionId: 0, barrier: bounds.barrier ?? false, maxFailures, maxRetries, timers: TIMERS };
  const actor = actors.add(`task:${name}`, machines.taskMachine, input, {
    onHandled(event) {
      ending = event.type === 'attemptEnded' ? event : undefined;
      if (event.type === 'cancel' || event.type === 'supersede') phase.set('closed');
      if (event.type === 'cancel' && verdict.get() === null) decide('abandoned');
    },
    onInstruction: (instruction) => perform[instruction.type](instruction),
    onSettled(snapshot) {
      if (!snapshot.hasTag('wantsSlot')) isQueued.set(false);
      else if (verdict.get() !== null || phase.get() !== 'open') fail(`Task ${name} wants a slot, but may start no attempt.`);
      if (verdict.get() !== null && ownRecords().some(({ isKilled }) => !isKilled)) fail(`Task ${name} is decided, but lets an attempt run on.`);
      for (const attemptId of attemptIds.filter(isBeingKilled))
        if (!(`graceMs ${attemptId}` in timers.get())) fail(`Attempt ${attemptId} is killed, but may run for ever.`);
    },
    onEnded({ value }) {
      if (value !== (verdict.get() ?? 'abandoned')) fail(`Task ${name} ended as ${value}, but its verdict was ${verdict.get()}.`);
      if (verdict.get() === null && phase.get() === 'open') fail(`Task ${name} gave up, though it was still needed.`);
      if (ownRecords().length > 0) fail(`Task ${name} ended before its attempts.`);
      if (Object.keys(timers.get()).length > 0) fail(`Task ${name} has ended, but left a timer running.`);
      retire();
    },
  });

  function retire() {
    phase.set('over');
    isQueued.set(false);
    for (const variable of [launches, verdict]) variable.reset();
  }

  /** Ends its stage attempt, by `supersede` or `cancel`. */
  function close(type) {
    if (phase.get() === 'new') retire();
    else if (phase.get() !== 'over') actor.send({ type, reason: 'enough' });
  }

  function launch(type, place) {
    const attemptId = attemptIds[launches.get()] ?? fail(`Task ${name} needs more attempts than its limits allow.`);
    launches.set(launches.get() + 1);
    records.get(attemptId).set({ place, phase: 'new', isKilled: false });
    phase.set('open');
    actor.startUnlessAlive();
    actor.send({ type, attemptId, executorId: executors[place].executorId });
  }

  executors.forEach(({ executorId }, place) => {
    const hasRoom = () => [...records.values()].filter((record) => record.get()?.place === place).length < bounds.slots;
    const isCopyBesideOriginal = () => ownRecords().some((record) => record.phase === 'started' && record.place === place);
    model.step(`Task ${name} gets a slot on ${executorId}`, () => isQueued.get() && !isCopyBesideOriginal() && hasRoom() && launch('launch', place));
    if (bounds.sendAhead) model.chance(`Task ${name} is sent ahead to ${executorId}`, () => phase.get() === 'new' && !hasRoom() && launch('sendAhead', place));
  });

  /** A move that sends an event if the task would take it, and if `spend` allows. */
  const mayGet = (move, event, spend = () => true) =>
    model.chance(move, () => actor.isAlive() && actor.getSnapshot().can(event) && spend() && actor.send(event));
  if (bounds.speculation) mayGet(`Task ${name} is found to be slow`, { type: 'speculate' });
  if (bounds.sendAhead) mayGet(`Task ${name} is recalled`, { type: 'recall' });

  for (const type of bounds.stageEnds ? ['supersede', 'cancel'] : [])
    model.chance(`The stage of task ${name} says ${type}`, () => actor.isAlive() && budgets.stageEnds() && close(type));

  for (const attemptId of attemptIds) {
    const record = records.get(attemptId);
    for (const interrupt of bounds.timers ? [false, true] : [false]) {
      const kill = { type: 'kill', attemptId, reason: 'enough', interrupt };
      model.chance(`${attemptId} is ${interrupt ? 'interrupted' : 'killed'}`, () => record.get() && budgets.kills() && actor.send(kill));
    }
    if (!bounds.timers || !bounds.sendAhead) continue;
    const overdue = { type: 'overdue', attemptId };
    model.chance(`The executor that holds ${attemptId} stays silent`, () => record.get()?.phase === 'held' && budgets.timers() && actor.send(overdue));
  }

  function fire(timerId) {
    const event = timers.get()[timerId];
    perform.cancelTimer({ timerId });
    actor.send(event);
  }

  if (bounds.commits) model.step(`The back-off of task ${name} ends`, () => 'backOff' in timers.get() && fire('backOff'));
  // These timers end an attempt by force, which would hide a deadlock. So they count as faults.
  for (let at = 0; bounds.timers && at < MOST_TIMERS; at++) {
    model.chance(`A timer of task ${name} runs out`, () => {
      const timerId = Object.keys(timers.get())[at];
      if (timerId !== undefined && timerId !== 'backOff' && budgets.timers()) fire(timerId);
    });
  }

  return {
    name,
    attemptIds,
    close,
    isOver: () => phase.get() === 'over',
    mayHaveRunCode: (attemptId) =>
      actor.getSnapshot().context.attempts.some((it) => it.attemptId === attemptId && machines.attemptHasTag(it, 'mayHaveRunCode')),
    /** Passes on what an executor has said, or what the driver concludes from its loss. */
    receive(event) {
      const { type, attemptId } = event;
      if (!records.get(attemptId).get()) fail(`Attempt ${attemptId} says '${type}' after its task has forgotten it.`);
      actor.send(event);
      if ((type === 'attemptEnded' || type === 'attemptReturned') && records.get(attemptId).get()) fail(`Task ${name} overlooked the end of ${attemptId}.`);
    },
  };
}
