import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { folder, launch, project, rejection, start } from '../support/index.js';
import { GOLDEN, linesOf, PATIENT, stagelet, textOf } from './support.js';

test("a log has each job's graph and errors, every field of version 1, and no records or captured values", async () => {
  const eventLog = join(folder(), 'new/folder/run.jsonl');
  const { sc } = start({ backend: 'inline', eventLog });
  const captured = 'hidden value';
  const pairs = sc.parallelize(['hidden record'], 2).map((x) => [x, captured]).cache();
  await pairs.count({ group: 'first' });
  const failing = pairs.groupByKey(3).map((record) => {
    throw Object.assign(new Error('outer', { cause: new Error('inner') }), { record });
  });
  await rejection(failing.count());
  await sc.stop();

  expect(readFileSync(eventLog, 'utf8')).not.toContain('hidden');
  const lines = linesOf(eventLog);
  const last = (wanted) => lines.findLast(({ type }) => type === wanted);
  expect(lines[0]).toMatchObject({ type: 'stagelet-event-log', version: 1, appId: sc.appId });
  expect(lines.at(-1).type).toBe('end');
  expect(last('jobStart').stages).toMatchObject([
    { stageId: 2, taskCount: 3, parentStageIds: [1] },
    { stageId: 1, taskCount: 2, rdds: [{ method: 'parallelize', skipped: true }, { level: 'MEMORY_ONLY', cachedCount: 2 }] },
  ]);
  expect(last('jobEnd').error.stack).toMatch(/^JobFailedError[^]*Caused by: Error: outer[^]*Caused by: Error: inner/);
  const fieldsOf = (log) => [...new Set(log.flatMap((line) => Object.keys(line).map((name) => `${line.type}.${name}`)))];
  expect(fieldsOf(lines)).toEqual(expect.arrayContaining(fieldsOf(linesOf(GOLDEN))));
});

test('an attempt that is stuck in its own code after a wait is not left waiting in the log', async () => {
  const eventLog = join(folder(), 'run.jsonl');
  const { sc } = start({ backend: 'process', executors: 1, killGrace: 1, eventLog });
  const stuck = sc.range(0, 1, 1, 1).map(() => {
    writeFileSync(`${eventLog}.stuck`, '');
    for (;;);
  });
  stuck.cache().count().catch(() => {});
  await expect.poll(() => existsSync(`${eventLog}.stuck`), PATIENT).toBe(true);
  const states = () => linesOf(eventLog).flatMap(({ actorId, state }) => (actorId?.startsWith('taskAttempt') && state) || []);
  await expect.poll(() => states().at(-1), PATIENT).toBe('live.running.computing');
});

test('a long lineage is logged in part', async () => {
  const eventLog = join(folder(), 'run.jsonl');
  const { sc } = start({ backend: 'inline', eventLog });
  let rdd = sc.parallelize([1], 1);
  for (let round = 0; round < 70; round++) rdd = rdd.repartition(1);
  for (let round = 0; round < 30; round++) rdd = rdd.map((x) => x);
  await rdd.count();
  const { stages } = linesOf(eventLog).find(({ type }) => type === 'jobStart');
  expect([stages.length, stages[0].rdds.length, stages[0].omittedRdds > 18]).toEqual([64, 12, true]);
});

test('a program that is killed leaves all that it did', async () => {
  const cwd = project({
    'main.mjs': `import { createContext } from 'stagelet';
      await createContext({ backend: 'inline', eventLog: 'run.jsonl' }).range(0, 4).count();
      process.kill(process.pid, 'SIGKILL');`,
  });
  await launch(process.execPath, ['main.mjs'], { cwd }).ended;
  expect(linesOf(join(cwd, 'run.jsonl'))).toContainEqual(expect.objectContaining({ type: 'jobEnd', outcome: 'succeeded' }));
});

test.for(['a folder', 'a full disk'])('a log on %s is named once, and jobs go on', async (place, { skip }) => {
  const eventLog = place === 'a folder' ? folder() : '/dev/full';
  skip(!existsSync(eventLog));
  const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  onTestFinished(() => warn.mockRestore());
  const { sc } = start({ backend: 'inline', eventLog });
  expect(await sc.range(0, 4).count()).toBe(4);
  await sc.stop();
  expect(warn).toHaveBeenCalledExactlyOnceWith(expect.stringContaining(`Cannot write the event log ${eventLog}`), 'StageletWarning');
});

test.for([
  ['missing', /Cannot read .*missing.*ENOENT/],
  ['empty', /is not an event log/],
  ['records', /is not an event log/],
  ['later', /version 2, and this stagelet reads version 1. Update stagelet/],
])('stagelet ui refuses a file that is %s', async ([name, message]) => {
  const dir = folder({ empty: '', records: '{"a":1}\n', later: textOf([{ ...linesOf(GOLDEN)[0], version: 2 }]) });
  expect(await stagelet('ui', join(dir, name)).ended).toMatchObject({ code: 1, stderr: expect.stringMatching(message) });
});
