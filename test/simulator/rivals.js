// Two saves to one folder on S3, perhaps over an old output, while others read it. Readers must see, and the folder must end
// up with, what the saves would have made of it one after the other.
import assert from 'node:assert/strict';
import * as fc from 'fast-check';
import { schedules, simulate } from 'stagelet/testing';
import { latch } from './stories.js';

const FOLDER = 's3://bucket/out';
/** A commit that stands still for this long may be taken for dead. */
const DEAD_AFTER_MS = 3000;
const DELAYS = ['slow', 'repeat', 'late'];

const partitions = fc.integer({ min: 1, max: 5 });
/** A moment: so many requests after the start, or after the first save's job has ended, which is when its commit begins. */
const moment = (isInCommit) => fc.record({ isInCommit, requests: fc.oneof({ withCrossShrink: true }, fc.nat(3), fc.nat(10)) });
const cancelAt = fc.oneof({ weight: 5, arbitrary: fc.constant(null) }, moment(fc.constant(true)));
const save = { partitions, mode: fc.constantFrom('overwrite', 'overwrite', 'append', 'error'), cancelAt };

/** Most races need one request of the commit to stand still or to fail, and the schedule's own faults seldom hit one. */
const stall = fc.record({
  request: fc.constantFrom('complete', 'complete', 'list', 'list', 'put', 'remove'),
  skip: fc.oneof({ withCrossShrink: true }, fc.nat(1), fc.nat(6)),
  how: fc.constantFrom('slow', 'slow', 'slow', 'fail', 'loseReply'),
  ms: fc.constantFrom(40, 200, 4000),
});

const rivals = (isPartitioned, save) =>
  fc.record({
    isPartitioned: fc.constant(isPartitioned),
    oldPartitions: fc.option(partitions, { freq: 3 }),
    first: fc.record(save),
    second: fc.option(fc.record({ ...save, startAt: moment(fc.boolean()) }), { freq: 5 }),
    readsAt: fc.array(moment(fc.boolean()), { maxLength: 3 }),
  });
const partitionedSave = { ...save, mode: fc.constantFrom('overwritePartitions', 'overwritePartitions', 'append', 'append', 'overwrite', 'error') };

export const rivalCases = fc
  .tuple(
    schedules({ faults: true, s3: true, tightMemory: false, speculation: false }),
    fc.oneof({ weight: 2, arbitrary: rivals(false, save) }, { weight: 1, arbitrary: rivals(true, partitionedSave) }),
    fc.option(stall, { freq: 4 }),
  )
  .map(([schedule, rivals, stall]) => {
    // A partitioned save has a shuffle, and so twice the attempts.
    const attempt = (rivals.oldPartitions ?? 0) * (rivals.isPartitioned ? 2 : 1);
    const more = stall ? [{ kind: 'badS3Request', attempt, after: 0, ...stall }] : [];
    return { schedule: { ...schedule, faults: [...schedule.faults, ...more] }, rivals };
  });

const messagesOf = (error) => (error ? `${error.message}\n${messagesOf(error.cause)}` : '');
export const isS3Failure = (error) => /the simulator made this request fail/.test(messagesOf(error));
/** What a save says when it has to leave its marker. */
export const tellsOfMarker = (message) => /_COMMITTING-[\w.*]+ (and new parts )?may remain/.test(message);

const linesOf = (name, count) => Array.from({ length: count ?? 0 }, (_, index) => `${name} ${index}`);
const textOf = (lines) => lines.toSorted().join();
/** In a partitioned output. Two saves may have all, some or none of their folders in common. */
const folderOf = (line) => (line.length + Number(line.at(-1))) % 3;
const lineIn = (text) => (text.startsWith('{') ? JSON.parse(text).line : text);

/** The earlier lines that a save leaves in place. */
function keptBy({ mode, lines: own }, lines) {
  if (mode === 'overwritePartitions') return lines.filter((line) => !own.map(folderOf).includes(folderOf(line)));
  return mode === 'append' ? lines : [];
}

/** What these saves leave, in each order in which all of them can succeed. */
function outcomesOf(lines, saves) {
  if (saves.length === 0) return [textOf(lines)];
  return saves.flatMap((next) => {
    if (next.mode === 'error' && lines.length > 0) return [];
    return outcomesOf([...keptBy(next, lines), ...next.lines], saves.filter((other) => other !== next));
  });
}

/** Whether these lines are an output's, each once, with perhaps some of `strays` beside them. */
const isOutputWith = (strays, output, lines) => textOf(lines.filter((line) => output.split(',').includes(line) || !strays.includes(line))) === output;

const subsetsOf = (items) => items.reduce((subsets, item) => subsets.flatMap((subset) => [subset, [...subset, item]]), [[]]);

/** Runs the saves and the readers, and notes each save's error in it. Gives the reads, or nothing if the old output failed. */
async function race(sc, old, saves, { readsAt, isPartitioned }) {
  const write = (lines, options) =>
    isPartitioned
      ? sc.parallelize(lines.map((line) => ({ line, folder: folderOf(line) })), lines.length).saveAsJsonLines(FOLDER, { ...options, partitionBy: ['folder'] })
      : sc.parallelize(lines, lines.length).saveAsTextFile(FOLDER, options);
  try {
    if (old.length > 0) await write(old);
  } catch (error) {
    if (isS3Failure(error)) return undefined;
    throw error;
  }
  const committing = latch();
  sc.on('jobEnd', committing.open);
  const reach = async ({ isInCommit, requests }) => {
    if (isInCommit) await committing.opened;
    for (let count = 0; count < requests; count++) await sc.textFile('s3://bucket/nothing/').count().catch(() => {});
  };
  const runSave = async (each) => {
    const controller = new AbortController();
    if (each.startAt) await reach(each.startAt);
    const cancelling = each.cancelAt && reach(each.cancelAt).then(() => controller.abort());
    await write(each.lines, { mode: each.mode, signal: controller.signal }).catch((error) => (each.error = error));
    committing.open();
    await cancelling;
  };
  const read = (at) => reach(at).then(() => sc.textFile(FOLDER).collect().then((lines) => ({ lines: lines.map(lineIn) }), (error) => ({ error })));
  return (await Promise.all([Promise.all(readsAt.map(read)), ...saves.map(runSave)]))[0];
}

/** Runs a case, and throws unless every reader and the folder's last state are right. */
export async function checkRivals({ schedule, rivals }, options) {
  const { oldPartitions, first, second } = rivals;
  const old = linesOf('old', oldPartitions);
  const saves = Object.entries({ first, second }).flatMap(([name, each]) => (each ? [{ name, ...each, lines: linesOf(name, each.partitions) }] : []));
  const simulation = await simulate(schedule, (sc) => race(sc, old, saves, rivals), { patience: 0, maxSteps: 100_000, ...options });
  const { result: reads, warnings } = simulation;
  if (!reads) return simulation;

  const failed = saves.filter(({ error }) => error);
  for (const { name, error, mode, cancelAt } of failed) {
    const isRefusal = /exists already/.test(error.message)
      ? mode === 'error' && (oldPartitions || second)
      : second && /Another save is changing|its upload has ended|cannot be told from the others/.test(error.message);
    if (!isRefusal && !isS3Failure(error) && !(error.name === 'AbortError' && cancelAt))
      throw new Error(`The ${name} save failed: ${error.message}`, { cause: error });
  }

  // The manual owns to this: a save that was taken for dead, but goes on, may show some parts until it notices.
  const stalledMs = schedule.faults.reduce((sum, { kind, how, ms }) => sum + (kind === 'badS3Request' && DELAYS.includes(how) ? ms : 0), 0);
  const strays = second && stalledMs >= DEAD_AFTER_MS ? failed.flatMap(({ lines }) => lines) : [];
  const readable = subsetsOf(saves).flatMap((some) => outcomesOf(old, some));
  for (const { lines, error } of reads) {
    if (error && !isS3Failure(error) && !/a save (is changing|changed)|it is not there|has changed since|No file matches|holds no files/.test(messagesOf(error))) throw error;
    if (lines) assert.ok(readable.some((output) => isOutputWith(strays, output, lines)), `A reader got no whole output.\nIt got: ${lines}`);
  }

  const files = [...simulation.files].filter(([path]) => path.startsWith(`${FOLDER}/`));
  const has = (name) => files.some(([path]) => path.startsWith(`${FOLDER}/${name}`));
  const lines = files.flatMap(([, bytes]) => bytes.toString().split('\n').filter(Boolean).map(lineIn));
  if (has('_COMMITTING')) {
    assert.ok([...warnings, ...failed.map(({ error }) => error.message)].some(tellsOfMarker), 'A marker stays, and nobody was told.');
    const outputs = subsetsOf(saves.filter(({ mode }) => mode.startsWith('overwrite'))).flatMap((some) => outcomesOf(old, some));
    assert.ok(outputs.some((output) => output.split(',').every((line) => !line || lines.includes(line))), 'A commit that was cut short has left no output whole.');
    return simulation;
  }
  // Only a save that stood still can have been undone, and then it takes a failed request as well for it not to notice.
  const isUnchecked = ({ mode, error }) => !error && mode === 'append' && stalledMs >= DEAD_AFTER_MS && warnings.some((text) => /could not be checked/.test(text));
  const winners = saves.filter((each) => (each.error ? /All the new parts are in|has taken effect/.test(each.error.message) : !isUnchecked(each)));
  const doubtful = saves.filter((each) => isUnchecked(each) || /may or may not have taken effect|may have replaced old files/.test(each.error?.message));
  const expected = subsetsOf(doubtful).flatMap((some) => outcomesOf(old, [...winners, ...some]));
  assert.ok(expected.includes(textOf(lines)), `The folder holds the wrong output.\nIt has [${lines}], and should have [${expected.join('] or [')}].`);
  assert.equal(has('_SUCCESS'), lines.length > 0, 'The folder has _SUCCESS without an output, or an output without it.');
  if (schedule.faults.length === 0 && saves.every(({ mode, cancelAt }) => mode !== 'error' && !cancelAt)) assert.deepEqual(failed, [], 'A save failed for no reason.');
  return simulation;
}
