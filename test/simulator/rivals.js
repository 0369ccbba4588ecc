// Two saves to one folder on S3, perhaps over an old output, while others read it. No reader may see a mix, and the folder
// must end up as one of them left it.
import assert from 'node:assert/strict';
import * as fc from 'fast-check';
import { schedules, simulate } from 'stagelet/testing';
import { latch } from './stories.js';

const FOLDER = 's3://bucket/out';

const partitions = fc.integer({ min: 1, max: 5 });
/** A moment: so many requests after the start, or after the first save's job has ended, which is when its commit begins. */
const moment = (isInCommit) => fc.record({ isInCommit, requests: fc.oneof({ withCrossShrink: true }, fc.nat(4), fc.nat(14)) });
const save = { partitions, overwrite: fc.constantFrom(true, true, false), cancelAt: fc.oneof({ weight: 5, arbitrary: fc.constant(null) }, moment(fc.constant(true))) };

export const rivalCases = fc.record({
  schedule: schedules({ faults: true, s3: true, tightMemory: false, speculation: false }),
  rivals: fc.record({
    oldPartitions: fc.option(partitions, { freq: 3 }),
    first: fc.record(save),
    second: fc.option(fc.record({ ...save, startAt: moment(fc.boolean()) }), { freq: 5 }),
    readsAt: fc.array(moment(fc.constant(true)), { maxLength: 3 }),
  }),
});

const linesOf = (name, count) => Array.from({ length: count }, (_, index) => `${name} ${index}`);
const messagesOf = (error) => (error ? `${error.message}\n${messagesOf(error.cause)}` : '');
export const isS3Failure = (error) => /the simulator made this request fail/.test(messagesOf(error));
/** What a save says when it has to leave its marker. */
export const tellsOfMarker = (message) => /_COMMITTING-[\w.]+ (and new parts )?may remain/.test(message);

/** Runs a case, and throws unless every reader and the folder's last state are right. */
export async function checkRivals({ schedule, rivals: { oldPartitions, first, second, readsAt } }, options) {
  const saves = Object.entries({ first, second }).flatMap(([name, each]) => (each ? [{ name, ...each }] : []));
  const outputs = { ...(oldPartitions && { old: linesOf('old', oldPartitions) }) };
  for (const { name, partitions } of saves) outputs[name] = linesOf(name, partitions);
  const nameOf = (lines) => Object.keys(outputs).find((name) => `${outputs[name]}` === `${lines.toSorted()}`);
  const reads = [];

  const run = async (sc) => {
    const write = (name, options) => sc.parallelize(outputs[name], outputs[name].length).saveAsTextFile(FOLDER, options);
    // With the old output in doubt, nothing could be said of what follows.
    if (oldPartitions) await write('old').catch((error) => Promise.reject(isS3Failure(error) ? 'no start' : error));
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
      await write(each.name, { overwrite: each.overwrite, signal: controller.signal }).catch((error) => (each.error = error));
      committing.open();
      await cancelling;
    };
    const read = (at) => reach(at).then(() => sc.textFile(FOLDER).collect().then((lines) => reads.push({ lines }), (error) => reads.push({ error })));
    await Promise.all([...saves.map(runSave), ...readsAt.map(read)]);
  };
  const simulation = await simulate(schedule, (sc) => run(sc).catch((error) => error === 'no start' ? error : Promise.reject(error)), { patience: 0, maxSteps: 100_000, ...options });
  if (simulation.result === 'no start') return simulation;

  for (const { name, error, overwrite, cancelAt } of saves.filter(({ error }) => error)) {
    const isRefusal = /Another save is changing|its upload has ended/.test(error.message) ? second : /exists already/.test(error.message) && !overwrite && (oldPartitions || second);
    if (!isRefusal && !isS3Failure(error) && !(error.name === 'AbortError' && cancelAt)) throw new Error(`The ${name} save failed: ${error.message}`, { cause: error });
  }
  // docs/s3.md owns to this: a save that was overtaken may show some parts until it notices.
  const mayMix = saves.some((each) => each.error && saves.some((other) => other !== each && other.overwrite));
  for (const { lines, error } of reads) {
    if (error && !isS3Failure(error) && !/a save (is changing|changed)|it is not there|has changed since|No (file|such)|nothing/i.test(messagesOf(error))) throw error;
    if (lines && !mayMix) assert.ok(nameOf(lines), `A reader got no whole output.\nIt got: ${lines}`);
  }

  const files = [...simulation.files].filter(([path]) => path.startsWith(`${FOLDER}/`));
  const has = (name) => files.some(([path]) => path.startsWith(`${FOLDER}/${name}`));
  const lines = files.flatMap(([, bytes]) => bytes.toString().split('\n').filter(Boolean));
  const told = [...simulation.warnings, ...saves.map(({ error }) => error?.message ?? '')];
  if (has('_COMMITTING')) {
    assert.ok(told.some(tellsOfMarker), 'A marker stays, and nobody was told.');
    const isWhole = (output) => output.every((line) => lines.includes(line));
    if (oldPartitions) assert.ok(Object.values(outputs).some(isWhole), 'A commit that was cut short has left no output whole.');
    return simulation;
  }
  const winners = saves.filter(({ error }) => !error || /All the new parts are in/.test(error.message));
  const [replacing, creating] = [winners.filter(({ overwrite }) => overwrite), winners.filter(({ overwrite }) => !overwrite)];
  assert.ok(creating.length <= (oldPartitions ? 0 : 1), "A save without 'overwrite' went where there was an output.");
  const expected = winners.length > 0 ? (replacing.length > 0 ? replacing : creating).map(({ name }) => name) : oldPartitions ? ['old'] : [];
  if (expected.length === 0) assert.deepEqual(files.map(([path]) => path), [], 'Saves that failed have left objects.');
  else assert.ok(expected.includes(nameOf(lines)), `The folder holds the wrong output.\nIt has ${lines}, and should be ${expected.join(' or ')}.`);
  assert.equal(has('_SUCCESS'), expected.length > 0, 'A whole output has no _SUCCESS.');
  if (schedule.faults.length === 0 && saves.some(({ overwrite }) => overwrite) && !saves.some(({ cancelAt }) => cancelAt))
    assert.ok(winners.length > 0, 'No save won.');
  return simulation;
}
