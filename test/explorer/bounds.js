// What is explored. Each search is complete within its bounds, which are:
//   tasks, executors, slots    how many there are. All tasks want the same block, and commit the same partition
//   maxFailures, maxRetries    a task's limits, which bound its attempts
//   kills, throws, losses      how many of each there may be in a run, at any points
//   fetchFailures, stageEnds   likewise. A stage attempt ends by `supersede` or by `cancel`
//   timers                     how many timeouts and grace periods may run out. With these, a kill may be an interrupt
//   block, evictor, remover    attempts get or compute a cached block, which may be evicted or removed any number of times
//   callbacks, commits         attempts register three callbacks, and ask for the right to commit
//   speculation, sendAhead, barrier   tasks may get copies, may be sent ahead and recalled, or belong to barrier stages

const BASE = { tasks: 2, executors: 1, slots: 2, maxFailures: 2, maxRetries: 2 };
const searches = (all) => Object.entries(all).map(([name, bounds]) => [name, { ...BASE, ...bounds }]);

const CACHE = { block: true, evictor: true };
const FAULTS = { kills: 1, throws: 1, losses: 1 };
const ONE_ATTEMPT = { maxFailures: 1, maxRetries: 1 };

/** For `npm test`, cheapest first. */
export const SMALL = searches({
  callbacks: { tasks: 1, callbacks: true, kills: 2, throws: 3, fetchFailures: 1, stageEnds: 1 },
  'three readers': { ...CACHE, ...ONE_ATTEMPT, tasks: 3, slots: 3, remover: true },
  commits: { commits: true, kills: 1, losses: 1 },
  speculation: { tasks: 1, executors: 2, slots: 1, speculation: true, kills: 1, timers: 1, stageEnds: 1, maxFailures: 1 },
  'sending ahead': { slots: 1, sendAhead: true, kills: 1, losses: 1, stageEnds: 1 },
  cache: { ...CACHE, ...FAULTS },
});

/** For `npm run explore -- --large`. */
export const LARGE = searches({
  'every fault of one task': { tasks: 1, callbacks: true, commits: true, kills: 2, throws: 3, losses: 1, fetchFailures: 1, stageEnds: 2, timers: 1 },
  barrier: { ...FAULTS, barrier: true, timers: 1, stageEnds: 1 },
  'speculation and commits': { ...FAULTS, tasks: 1, executors: 2, slots: 1, speculation: true, commits: true, timers: 1, stageEnds: 1 },
  'sending ahead and speculation': { executors: 2, slots: 1, sendAhead: true, speculation: true, kills: 1, maxFailures: 1 },
  'sending ahead and timers': { ...FAULTS, slots: 1, sendAhead: true, commits: true, timers: 1, stageEnds: 1 },
  'three readers and faults': { ...CACHE, ...ONE_ATTEMPT, tasks: 3, slots: 3, remover: true, kills: 1, throws: 1 },
  'cache and removal': { ...CACHE, ...FAULTS, remover: true },
});

export const describeBounds = (bounds) =>
  Object.entries(bounds).map(([name, value]) => (value === true ? name : `${name} ${value}`)).join(', ');
