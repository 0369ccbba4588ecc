// Random programs, as plain JSON, with what each should give according to plain arrays. Every RDD holds [key, value]
// pairs of small whole numbers. Most functions capture nothing, which keeps a run cheap.
import assert from 'node:assert/strict';
import * as fc from 'fast-check';
import { BarrierTaskContext, TaskContext } from 'stagelet';
import { schedules, shared, simulate } from 'stagelet/testing';
import { CALL_OPERATORS, hasOnError, serviceFor } from './calls.js';
import { checkRivals, isS3Failure, rivalCases, tellsOfMarker } from './rivals.js';

const sumByKey = (pairs) => [...pairs.reduce((sums, [k, v]) => sums.set(k, (sums.get(k) ?? 0) + v), new Map())];
const sorted = (pairs) => pairs.toSorted((a, b) => a[0] - b[0] || a[1] - b[1]);
const same = (pairs) => pairs;

const rekey = ([k, v]) => [(k + v) % 11, v];
const isKept = ([k, v]) => (k + v) % 4 !== 0;
const twice = ([k, v]) => (v % 3 === 0 ? [[k, v], [k + 1, v + 1]] : [[k, v]]);
const add = (a, b) => a + b;

async function* withCallbacks(records) {
  const task = TaskContext.get();
  task.onCompletion(() => task.onCompletion(() => {}));
  task.onFailure(async () => {});
  try {
    yield* records;
  } catch (cause) {
    throw new Error('The program wraps what it catches.', { cause });
  }
}

/** A shuffle promises no order, and this gives another to each stage attempt. */
async function inAnyOrder(records) {
  const all = await records.toArray();
  return all.concat(all.splice(0, TaskContext.get().stageAttemptId));
}

async function inStep(records) {
  const all = await records.toArray();
  const task = BarrierTaskContext.get();
  const ids = await task.allGather(task.partitionId);
  await task.barrier();
  return ids.every((id, index) => id === index) ? all : [];
}

/** Yields one object for all the records. */
async function* inOneRow(records) {
  const row = { serial: 0 };
  for await (const [k, v] of records) yield Object.assign(row, { k, v, serial: row.serial + 1 });
}

async function* oneByOne(pairs) {
  const pair = [];
  for (const each of pairs) yield Object.assign(pair, each);
}

function* twiceInOneArray([k, v]) {
  const pair = [k, v];
  yield pair;
  pair[1]++;
  yield pair;
  pair.fill(-1);
}

/** A key for each different pair, so long that a few of them spill. */
const underLongKey = ([k, v]) => [`${k} ${v}`.padEnd(150), [v]];

/** Reads a keyed RDD twice, with less memory the second time, and needs both reads to come in one order. */
const zipViews = (keyed) =>
  keyed.keys().cache().zip(keyed.values()).flatMap(([key, values]) => values.flat().map((v) => [parseInt(key), v]));

const FEW = [[0, 1], [3, 2], [3, 3], [5, 4], [50, 5]];
const addHalves = ([a, b]) => (a ?? 100) + (b ?? 200);
/** Puts most pairs under one key, with values so long that it cannot fit in tight memory. */
const underHotKey = ([k, v]) => [k < 5 ? 3 : k, `${v}`.padEnd(150)];
const addParsed = ([a, b]) => parseInt(a ?? 100) + parseInt(b ?? 200);

/** The pairs of a join. `keeps` says for each side whether its values need no match. */
function joinOf(left, right, keeps = []) {
  const valuesOf = (side, key) => side.filter(([k]) => k === key).map(([, v]) => v);
  return [...new Set([...left, ...right].map(([k]) => k))].flatMap((key) => {
    const [lefts, rights] = [left, right].map((side, at) => (valuesOf(side, key).length === 0 && keeps[1 - at] ? [undefined] : valuesOf(side, key)));
    return lefts.flatMap((a) => rights.map((b) => [key, addParsed([a, b])]));
  });
}

/** Each has how to apply it to an RDD, and to an array. */
const OPERATORS = {
  map: [(rdd) => rdd.map(rekey), (pairs) => pairs.map(rekey)],
  filter: [(rdd) => rdd.filter(isKept), (pairs) => pairs.filter(isKept)],
  flatMap: [(rdd) => rdd.flatMap(twice), (pairs) => pairs.flatMap(twice)],
  mapAsync: [(rdd) => rdd.mapAsync(async ([k, v]) => [k, v + 1]), (pairs) => pairs.map(([k, v]) => [k, v + 1])],
  callbacks: [(rdd) => rdd.mapPartitions(withCallbacks), same],
  counted: [(rdd, { total }) => rdd.map((pair) => (total.add(1), pair)), same],
  // A stage makes one union of the two.
  union: [(rdd, { sc, other }) => rdd.union(sc.emptyRDD()).union(other), (pairs, other) => [...pairs, ...other]],
  // It holds two locks on one block at once, if the RDD is persisted.
  zipSelf: [(rdd) => rdd.zip(rdd).map(([a, b]) => [a[0], a[1] + b[1] - b[1]]), same],
  zipReduced: [(rdd, { partitions }) => zipViews(rdd.map(underLongKey).reduceByKey((a, b) => a.concat(b), partitions)), same],
  zipGrouped: [(rdd, { partitions }) => zipViews(rdd.map(underLongKey).groupByKey(partitions)), same],
  reusedRow: [(rdd) => rdd.mapPartitions(inOneRow).map(({ k, v }) => [k, v]), same],
  reusedRowInBatches: [(rdd) => rdd.mapPartitions(inOneRow).mapBatches((rows) => rows.map(({ k, v }) => [k, v])), same],
  reusedPair: [(rdd) => rdd.flatMap(twiceInOneArray), (pairs) => pairs.flatMap(([k, v]) => [[k, v], [k, v + 1]])],
  reduceByKey: [(rdd, { partitions }) => rdd.reduceByKey(add, partitions), sumByKey],
  groupByKey: [(rdd, { partitions }) => rdd.groupByKey(partitions).mapValues((all) => all.reduce((a, b) => a + b)), sumByKey],
  join: [
    (rdd, { other, partitions }) => rdd.join(other.reduceByKey(add, partitions), partitions).mapValues(([a, b]) => a + b),
    (pairs, other) => pairs.flatMap(([k, v]) => sumByKey(other).flatMap(([key, sum]) => (key === k ? [[k, v + sum]] : []))),
  ],
  // Before a count or a sum, these leave the larger side unshuffled, unless the other proves too large.
  joinFew: [(rdd, { sc, partitions }) => rdd.leftOuterJoin(sc.parallelize(FEW, 2), partitions).mapValues(addHalves), (pairs) => joinOf(pairs, FEW, [true])],
  fewJoin: [(rdd, { sc, partitions }) => sc.parallelize(FEW, 1).join(rdd, partitions).mapValues(addHalves), (pairs) => joinOf(FEW, pairs)],
  joinOther: [
    (rdd, { other, partitions }) => rdd.join(other.filter(([, v]) => v % 9 === 0), partitions).mapValues(addHalves),
    (pairs, other) => joinOf(pairs, other.filter(([, v]) => v % 9 === 0)),
  ],
  hotLeft: [
    (rdd, { sc, partitions }) => rdd.map(underHotKey).fullOuterJoin(sc.parallelize(FEW, 1), partitions).mapValues(addParsed),
    (pairs) => joinOf(pairs.map(underHotKey), FEW, [true, true]),
  ],
  hotRight: [
    (rdd, { sc, partitions }) => sc.parallelize(FEW, 1).leftOuterJoin(rdd.map(underHotKey), partitions).mapValues(addParsed),
    (pairs) => joinOf(FEW, pairs.map(underHotKey), [true]),
  ],
  distinct: [(rdd, { partitions }) => rdd.distinct(partitions), (pairs) => [...new Map(pairs.map((pair) => [`${pair}`, pair])).values()]],
  subtractByKey: [
    (rdd, { other, partitions }) => rdd.subtractByKey(other.filter(([k]) => k % 3 === 0), partitions),
    (pairs, other) => pairs.filter(([k]) => k % 3 !== 0 || !other.some(([key]) => key === k)),
  ],
  coalesce: [(rdd, { partitions }) => rdd.coalesce(partitions), same],
  // However the records are numbered, each number is used once.
  zipWithIndex: [(rdd) => rdd.zipWithIndex().map(([, index]) => [index % 7, index]), (pairs) => pairs.map((_, index) => [index % 7, index])],
  sortByKey: [(rdd, { partitions }) => rdd.sortByKey({ partitions }), same],
  repartition: [(rdd, { partitions }) => rdd.repartition(partitions), same],
  reorderAndRepartition: [
    (rdd, { partitions }) => rdd.reduceByKey(add, 2).mapPartitions(inAnyOrder).repartition(partitions),
    sumByKey,
  ],
  barrier: [
    (rdd, { partitions, capacity }) =>
      rdd.reduceByKey(add, Math.min(partitions, capacity)).barrier().mapPartitions(inStep).map(same).reduceByKey(add, partitions),
    sumByKey,
  ],
};

const assertSameRecords = (actual, expected) => assert.deepEqual(sorted(actual), sorted(expected));

/** Each runs an action and checks its answer. Those that compute the whole RDD say so. */
const ACTIONS = {
  async collect({ rdd, pairs, op }, options) {
    const actual = await rdd.collect(options);
    assertSameRecords(actual, pairs);
    if (op === 'sortByKey') assert.deepEqual(actual.map(([k]) => k), sorted(pairs).map(([k]) => k));
    return 'whole';
  },
  async count({ rdd, pairs }, options) {
    assert.equal(await rdd.count(options), pairs.length);
    return 'whole';
  },
  async sum({ rdd, pairs }, options) {
    assert.equal(await rdd.map(([k, v]) => 1000 * k + v).sum(options), pairs.reduce((sum, [k, v]) => sum + 1000 * k + v, 0));
    return 'whole';
  },
  async treeAggregate({ rdd, pairs }, options) {
    assert.equal(await rdd.treeAggregate(0, (sum, [, v]) => sum + v, add, options), pairs.reduce((sum, [, v]) => sum + v, 0));
    return 'whole';
  },
  async take({ rdd, pairs }, options) {
    const actual = await rdd.take(3, options);
    assert.equal(actual.length, Math.min(3, pairs.length));
    for (const pair of actual) assert.ok(pairs.map(String).includes(String(pair)), `take() gave ${pair}`);
  },
  async iterate({ rdd, pairs, isAsync }, { maxSlots }) {
    const actual = [];
    for await (const pair of rdd.toLocalIterator({ maxSlots, ordered: !isAsync })) actual.push(pair);
    assertSameRecords(actual, pairs);
    return 'whole';
  },
  async forEach({ rdd, pairs }, options) {
    const seen = shared(new Set());
    await rdd.forEach((pair) => seen.add(`${pair}`), options);
    assert.deepEqual([...seen].sort(), [...new Set(pairs.map(String))].sort());
    return 'whole';
  },
  async save({ rdd, pairs, outputs }, options, saves) {
    const save = { path: `${outputs}/${saves.length}`, pairs };
    saves.push(save);
    await rdd.saveAsJsonLines(save.path, options).catch((error) => Promise.reject((save.error = error)));
    save.partitions = await rdd.getNumPartitions();
    return 'whole';
  },
  async local({ sc, rdd, pairs, isWide }, options) {
    if (isWide) return;
    const parts = await sc.runJob(rdd, (_, records) => records.toArray(), { ...options, local: true });
    assertSameRecords(parts.flat(), pairs);
  },
  async unpersist({ rdd, mark }) {
    if (mark !== 'localCheckpoint') await rdd.unpersist();
  },
};

const LEVELS = ['MEMORY_ONLY', 'MEMORY_AND_DISK', 'DISK_ONLY', 'MEMORY_ONLY_SER', 'MEMORY_AND_DISK_SER', 'OFF_HEAP'];
const ANY_LEVEL = [...LEVELS, 'MEMORY_ONLY_2', 'MEMORY_AND_DISK_2', 'DISK_ONLY_2'];
const isRepartition = ({ op }) => op === 'repartition' || op === 'reorderAndRepartition';
const isOrderSensitive = (node) => isRepartition(node) || node.op.startsWith('zip');
const SHUFFLES = ['reduceByKey', 'groupByKey', 'zipReduced', 'zipGrouped', 'join', 'joinFew', 'fewJoin', 'joinOther', 'hotLeft', 'hotRight', 'distinct', 'subtractByKey', 'sortByKey', 'repartition', 'reorderAndRepartition', 'barrier'];
const rarely = (oneIn, arbitrary) => fc.oneof({ withCrossShrink: true }, { weight: oneIn - 1, arbitrary: fc.constant(null) }, arbitrary);

/** A program sticks to one theme, since a race needs several things of one kind at once. */
const THEMES = {
  anything: {
    operators: Object.keys(OPERATORS),
    actions: ['collect', ...Object.keys(ACTIONS)],
    level: rarely(3, fc.constantFrom(...ANY_LEVEL)),
    mark: rarely(6, fc.constantFrom('checkpoint', 'localCheckpoint')),
  },
  caches: {
    operators: ['map', 'counted', 'flatMap', 'zipSelf', 'union', 'groupByKey'],
    actions: ['collect', 'collect', 'count', 'take', 'unpersist'],
    level: fc.constantFrom(...ANY_LEVEL),
    mark: fc.constant(null),
    shape: { tightMemory: true },
  },
  evictions: {
    operators: ['map', 'counted', 'flatMap'],
    actions: ['collect', 'count'],
    level: fc.constantFrom('MEMORY_AND_DISK', 'MEMORY_AND_DISK', 'MEMORY_ONLY'),
    mark: fc.constant(null),
    shape: { tightMemory: true, executors: 1 },
    least: 2,
  },
  shuffles: {
    operators: ['reduceByKey', 'groupByKey', 'repartition', 'reorderAndRepartition', 'callbacks'],
    actions: ['collect', 'save'],
    level: fc.constant(null),
    mark: fc.constant(null),
    shape: { tightMemory: false },
    least: 2,
  },
  // One of two workers may have a lasting defect.
  workers: {
    operators: ['map', 'counted', 'reduceByKey', 'groupByKey', 'repartition'],
    actions: ['collect', 'count', 'save'],
    level: fc.constantFrom(null, null, 'MEMORY_ONLY', 'DISK_ONLY'),
    mark: fc.constant(null),
    shape: { workers: 2 },
    least: 2,
    most: 6,
  },
  // Answers that must not depend on what spills, or on where batches end.
  buffers: {
    operators: ['zipReduced', 'zipGrouped', 'reusedRow', 'reusedRowInBatches', 'reusedPair', 'distinct'],
    actions: ['collect', 'collect', 'save'],
    level: fc.constantFrom(null, null, 'MEMORY_ONLY'),
    mark: fc.constant(null),
    shape: { tightMemory: true },
    most: 2,
  },
  joins: {
    operators: ['joinFew', 'fewJoin', 'joinOther', 'hotLeft', 'hotRight', 'subtractByKey', 'map', 'counted', 'repartition'],
    actions: ['sum', 'sum', 'count', 'collect'],
    level: rarely(5, fc.constant('MEMORY_ONLY')),
    mark: rarely(8, fc.constant('checkpoint')),
    least: 2,
    mostNodes: 2,
  },
  // Enough tasks for some to be sent ahead.
  queues: {
    operators: ['map', 'counted', 'callbacks', 'reduceByKey'],
    actions: ['collect', 'count', 'save'],
    level: fc.constantFrom(null, null, 'MEMORY_ONLY'),
    mark: fc.constant(null),
    shape: { tightMemory: false },
    least: 2,
    most: 10,
  },
};

/** Programs for a cluster or S3. They are small, since each message takes more steps there. */
const REMOTE_THEMES = {
  // Map output is read from other workers.
  farShuffles: {
    operators: ['reduceByKey', 'groupByKey', 'repartition', 'counted', 'barrier', 'joinFew'],
    actions: ['collect', 'count', 'save'],
    level: fc.constant(null),
    mark: fc.constant(null),
    shape: { cluster: true, tightMemory: false },
    least: 2,
    most: 3,
    mostNodes: 2,
  },
  farBlocks: {
    operators: ['map', 'counted', 'union'],
    actions: ['collect', 'count', 'take', 'forEach', 'unpersist'],
    level: fc.constantFrom(null, 'MEMORY_ONLY', 'DISK_ONLY', 'MEMORY_ONLY_2', 'DISK_ONLY_2'),
    mark: fc.constant(null),
    shape: { cluster: true },
    mostNodes: 1,
  },
  uploads: {
    operators: ['map', 'counted', 'reduceByKey'],
    actions: ['save', 'save', 'collect'],
    level: fc.constant(null),
    mark: rarely(3, fc.constant('checkpoint')),
    shape: { s3: true, tightMemory: false },
    mostNodes: 1,
  },
};
REMOTE_THEMES.farUploads = { ...REMOTE_THEMES.uploads, shape: { ...REMOTE_THEMES.uploads.shape, cluster: true } };

const CALLS_THEME = {
  operators: [...Object.keys(CALL_OPERATORS), 'counted', 'reduceByKey'],
  actions: ['collect', 'count', 'take', 'save', 'iterate'],
  level: fc.constantFrom(null, null, 'MEMORY_ONLY'),
  mark: fc.constant(null),
  shape: { tightMemory: false },
  least: 2,
  mostNodes: 2,
  // The source is an async iterable, and iteration is unordered.
  isAsync: fc.boolean(),
};

function programsOn({ operators, actions, level, mark, shape, isAsync, least = 1, most = 4, mostNodes = 3 }) {
  const partitions = fc.integer({ min: least, max: most });
  // A node or a job names an earlier node by how far back it is.
  const back = fc.constantFrom(0, 0, 0, 1, 2);
  const job = fc.record({ action: fc.constantFrom(...actions), back, cancelAt: rarely(7, fc.nat(12)), maxSlots: rarely(5, fc.integer({ min: 1, max: 3 })) });
  return fc.record({
    source: fc.record({ records: fc.nat(40), partitions, level }),
    nodes: fc.array(fc.record({ op: fc.constantFrom(...operators), partitions, otherBack: back, level, mark }), { minLength: least - 1, maxLength: mostNodes }),
    // The jobs of one round run at once.
    rounds: fc.array(fc.array(job, { minLength: 1, maxLength: 2 }), { minLength: 1, maxLength: 2 }),
    options: fc.record({ mapIdIsPartitionId: rarely(6, fc.constant(true)), taskTimeout: rarely(6, fc.constant(2500)) }),
    ...(isAsync && { isAsync }),
    ...(shape?.s3 && { store: fc.constant('s3://bucket') }),
  });
}

/** One case in ten has more faults than a job can be expected to survive. */
const casesOn = (theme, share = 1) =>
  [[9, true], [1, 'unlimited']].map(([weight, faults]) => ({
    weight: share * weight,
    arbitrary: fc.record({
      schedule: schedules({ ...theme.shape, faults }),
      program: programsOn(theme),
      isUnlimited: fc.constant(faults === 'unlimited'),
    }),
  }));

export const cases = fc.oneof(...Object.values(THEMES).flatMap((theme) => casesOn(theme)));

const { farShuffles, farBlocks, uploads, farUploads } = REMOTE_THEMES;
export const remoteCases = fc.oneof(...casesOn(farShuffles, 3), ...casesOn(farBlocks, 2), ...casesOn(uploads), ...casesOn(farUploads), { weight: 30, arbitrary: rivalCases });

export const callCases = fc.oneof(...casesOn(CALLS_THEME, 3), ...casesOn({ ...CALLS_THEME, shape: { cluster: true, tightMemory: false } }));

function build(sc, { source, nodes, isAsync, store = '' }, capacity, service) {
  const outputs = `${store}/output`;
  const pairs = Array.from({ length: source.records }, (_, index) => [index % 7, index]);
  const first = isAsync ? sc.fromAsync(oneByOne(pairs), { partitions: source.partitions }) : sc.parallelize(pairs, source.partitions);
  const built = [{ sc, outputs, isAsync, ...source, rdd: first, pairs, lineage: [] }];
  for (const node of nodes) {
    const [parent, other] = [built.at(-1), built.at(-1 - node.otherBack) ?? built[0]];
    const [onRdd, onArray] = OPERATORS[node.op] ?? CALL_OPERATORS[node.op];
    const total = node.op === 'counted' ? sc.accumulator(0) : undefined;
    const rdd = onRdd(parent.rdd, { sc, other: other.rdd, partitions: node.partitions, capacity, total, service });
    const isWide = parent.isWide || SHUFFLES.includes(node.op);
    built.push({ sc, outputs, isAsync, ...node, rdd, total, isWide, pairs: onArray(parent.pairs, other.pairs), lineage: [...parent.lineage, parent] });
  }
  for (const { rdd, level, mark } of built) {
    if (level) rdd.persist(level);
    if (mark) rdd[mark]();
  }
  return built;
}

/** Aborts at the nth start or end of an attempt. */
function abortAt(sc, count) {
  const controller = new AbortController();
  for (const name of ['attemptStart', 'attemptEnd']) sc.on(name, () => count-- === 0 && controller.abort());
  return controller.signal;
}

/** The failures that a rule allows. */
function isExcused(error, { schedule, program, isUnlimited }, { action, maxSlots }, signal) {
  const refused = /each of its (\d+) partitions, but 'maxSlots'/.exec(error.message);
  if (refused) return Boolean(maxSlots) && Number(refused[1]) > maxSlots;
  if (error.name === 'AbortError') return signal?.aborted === true;
  // The driver has no second attempt at a request, once the client has given up on it.
  if (isS3Failure(error) && !/after \d+ attempts/.test(error.message)) return true;
  if (error.name !== 'JobFailedError' || schedule.faults.length === 0) return false;
  const { nodes, options } = program;
  const delivers = !['collect', 'count', 'sum'].includes(action) || nodes.some(({ mark }) => mark) || options.mapIdIsPartitionId;
  if (/indeterminate stage/.test(error.message)) return delivers && nodes.some((node) => isOrderSensitive(node) || hasOnError(node));
  // A program may wrap what the engine throws.
  const messagesOf = (thrown) => (thrown ? `${thrown.message}\n${messagesOf(thrown.cause)}` : '');
  if (/after localCheckpoint\(\)/.test(messagesOf(error))) return nodes.some(({ mark }) => mark === 'localCheckpoint');
  return isUnlimited && /the limit of|after \d+ attempts|the checkpoint file|removed the finished file/.test(error.message);
}

/** A retry gives the right answer, and so would hide an error of the engine's own. Each fault that strikes leaves a note. */
function checkNothingFailedByItself({ trace }, endings) {
  if (trace.some(({ type }) => type === 'note')) return;
  const failed = endings.find(({ outcome, killReason }) => ['failed', 'lost', 'fetchFailed'].includes(outcome) && killReason === undefined);
  assert.ok(!failed, `An attempt failed, though no fault struck.\nIts error: ${failed?.error.message}`);
}

/** Runs a case, and throws unless every answer is right. */
export async function check(testCase, options) {
  if (testCase.rivals) return checkRivals(testCase, options);
  const { schedule, program } = testCase;
  const [saves, endings] = [[], []];
  let service;
  const run = async (sc) => {
    service = serviceFor(sc);
    sc.on('attemptEnd', (ending) => endings.push(ending));
    const built = build(sc, program, schedule.executors * schedule.slots, service);
    const computed = new Set();
    const runJob = async (job) => {
      const node = built.at(-1 - job.back) ?? built[0];
      const signal = job.cancelAt === null ? undefined : abortAt(sc, job.cancelAt);
      try {
        const reach = await ACTIONS[job.action](node, { signal, maxSlots: job.maxSlots ?? undefined }, saves);
        if (reach === 'whole') for (const each of [node, ...node.lineage]) computed.add(each);
      } catch (error) {
        if (!isExcused(error, testCase, job, signal)) throw error;
      }
    };
    for (const round of program.rounds) await Promise.all(round.map(runJob));
    // Partitions that come after a repartition may hold other records in each run, so their counts need not add up.
    for (const node of built.filter(({ total, lineage }) => total && !lineage.some(isRepartition))) {
      const [count, { length }] = [node.total.value, node.pairs];
      assert.ok(computed.has(node) ? count === length : count <= length, `An accumulator counted ${count} of ${length} records.`);
    }
  };
  const chosen = Object.fromEntries(Object.entries(program.options).filter(([, value]) => value !== null));
  if (program.store) chosen.checkpointDir = `${program.store}/checkpoints`;
  const simulation = await simulate(schedule, run, { ...chosen, patience: 0, maxSteps: 100_000, ...options });
  service.checkRate();
  if (schedule.cluster || program.store) checkNothingFailedByItself(simulation, endings);
  for (const { path, pairs, partitions, error } of saves) {
    const files = [...simulation.files].filter(([name]) => name.startsWith(`${path}/`));
    if (partitions === undefined && files.length === 0) continue;
    if (error && files.some(([name]) => name.includes('_COMMITTING')) && [error.message, ...simulation.warnings].some(tellsOfMarker)) continue;
    assert.equal(files.length, (partitions ?? files.length - 1) + 1, 'A save leaves one file for each partition, and _SUCCESS.');
    assert.ok(simulation.files.has(`${path}/_SUCCESS`), 'A save has left parts without _SUCCESS.');
    assertSameRecords(files.flatMap(([, bytes]) => bytes.toString().split('\n').filter(Boolean).map((line) => JSON.parse(line))), pairs);
  }
  return simulation;
}
