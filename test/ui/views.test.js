import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { TaskContext } from 'stagelet';
import { expect, test } from 'vitest';
import { folder, rejection, start } from '../support/index.js';
import {
  card, click, command, describeInBrowser, go, GOLDEN, LAPTOP, linesOf, overflowing, PATIENT, PHONE, rows, shows, textOf,
} from './support.js';

const SCRIPT = 'nightly-report-of-all-orders-by-customer-and-by-region.mjs';
const INLINE = { backend: 'inline', executors: 1, ui: true };

const untilKilled = () => sleep(1e6, 0, { signal: TaskContext.get().signal });
const focused = (page) => expect.poll(() => page.evaluate(() => globalThis.document.activeElement.ariaLabel ?? globalThis.document.activeElement.localName), PATIENT);

function logOf(lines) {
  const [header] = linesOf(GOLDEN);
  return textOf([header, ...lines].map((line, at) => ({ ...line, time: header.time + at })));
}

function attempt(stageId, stageAttemptId, partitionId, outcome, metrics = {}, executorId = 'e0') {
  const attemptId = `a${stageId}x${stageAttemptId}x${partitionId}`;
  const begun = { type: 'attemptStart', attemptId, stageId, stageAttemptId, partitionId, attemptNumber: 0, executorId };
  return outcome ? [begun, { type: 'attemptEnd', attemptId, outcome, metrics }] : [begun];
}

function stageOf(stageId, taskCount, parentStageIds = []) {
  const rdds = [{ rddId: stageId, method: 'mapPartitionsWithIndex', callSite: `${SCRIPT}:1234`, partitionCount: taskCount }];
  return { stageId, name: `count at ${SCRIPT}:1235`, taskCount, parentStageIds, rdds, omittedRdds: 0 };
}

/** One stage attempt of job 0. */
const run = (stageId, stageAttemptId, taskCount, attempts, outcome) => [
  { type: 'stageStart', jobId: 0, stageId, stageAttemptId, name: stageOf(stageId).name, taskCount },
  ...attempts.flat(),
  ...(outcome ? [{ type: 'stageEnd', jobId: 0, stageId, stageAttemptId, outcome }] : []),
];

describeInBrowser('the views', (open, replay) => {
  test.for(['Cancel', 'Kill'])('a second click on %s does not fall on the row that has moved under the pointer', async (name) => {
    const { sc, events } = start({ ...INLINE, slots: 2 });
    const page = await open(await sc.uiUrl());
    for (let job = 0; job < 2; job++) {
      sc.range(0, 1, 1, 1).forEach(untilKilled).catch(() => {});
      await shows(rows(card(page, 'Running now'))).toContain(`${job}.0.0 #0`);
    }
    const table = rows(card(page, name === 'Kill' ? 'Running now' : 'Jobs'));
    const { x, y } = await table.first().getByRole('button').boundingBox();
    // The page's clock stands still, so that the two clicks are a moment apart however busy the machine is.
    await page.evaluate((now = performance.now()) => void (performance.now = () => now));
    await page.mouse.click(x + 20, y + 10);
    await shows(table.first()).toMatch(/^1\b/);
    await page.mouse.click(x + 20, y + 10);
    await shows(table.first().getByRole('alert')).toBe('Not done: the rows had just moved.');
    expect(events.attemptEnd.map(({ stageId }) => stageId)).toEqual([0]);

    await page.evaluate(() => delete performance.now);
    await command(table, name);
    await expect.poll(() => events.attemptEnd.map(({ stageId }) => stageId), PATIENT).toEqual([0, 1]);
    await focused(page).toBe(name === 'Kill' ? 'Running now' : 'Jobs');
  });

  test('Kill says at once that it is at work, and "Running now" and the buttons are in view', async () => {
    const { sc } = start({ ...INLINE, killGrace: 600_000 });
    const page = await open(await sc.uiUrl());
    await shows(card(page, 'Jobs')).toBe('Jobs No action has been called yet.');
    await click(page, 'Storage');
    await shows(card(page, 'Cached RDDs')).toMatch(/Nothing is cached. .* after cache\(\)/);
    for (let job = 0; job < 20; job++) await sc.range(0, 1, 1, 1).count();
    const release = join(folder(), 'release');
    const deaf = sc.range(0, 1, 1, 1).forEach(async () => {
      while (!existsSync(release)) await sleep(20);
    });
    const kill = card(page, 'Running now').getByRole('button', { name: /^Kill/ });
    for (const route of ['job/20', 'jobs']) {
      await go(page, route);
      await shows(card(page, route === 'jobs' ? 'Jobs' : 'Stages')).toContain('running');
      const { y, height } = await kill.boundingBox();
      expect(y + height).toBeLessThan(LAPTOP.height);
    }
    await page.setViewportSize(PHONE);
    await expect.poll(() => overflowing(page), PATIENT).toEqual([]);
    for (const button of [kill, page.getByRole('button', { name: 'Cancel' })]) {
      const { x, y, width, height } = await button.boundingBox();
      expect([x + width < PHONE.width, y + height < PHONE.height]).toEqual([true, true]);
    }
    const topOfJobs = async () => (await card(page, 'Jobs').boundingBox()).y;
    const whileRunning = await topOfJobs();
    await kill.click();
    await shows(kill).toBe('Killing…');
    await focused(page).toBe('button');
    writeFileSync(release, '');
    await deaf;
    await shows(card(page, 'Running now')).toContain('No attempt has a slot');
    expect(await topOfJobs()).toBe(whileRunning);
  });

  test('Skew names a task that is still running, with its records, and a stalled stage loses its estimate', async () => {
    const { sc } = start({ ...INLINE, slots: 4 });
    const page = await open(await sc.uiUrl());
    const parts = [100, 100, 2000, 100].map((length) => sc.parallelize(Array.from({ length }, (_, at) => at), 1));
    sc.union(parts).forEach((at) => at === 1999 && untilKilled()).catch(() => {});
    await go(page, 'stage/0');
    await shows(card(page, 'Skew')).toMatch(/Uneven: the slowest, 0.0.2 #0, is still running after .* It has read 2,000 records so far, against a median of 100\./);
    await shows(rows(card(page, 'Attempts'))).toMatch(/^0.0.0 #0 succeeded \w+ [\d.]+ m?s 100 .* 0.0.2 #0 running \w+ [\d.]+ m?s 2,000 /);
    await shows(card(page, 'Metrics')).toMatch(/Records read( 100){5} 300/);
    await shows(page.locator('.title .records')).toBe('2,300 records');
  });

  test('Storage tells what is cached from what was unpersisted or did not fit', async () => {
    const { sc } = start({ ...INLINE, memory: '64MB' });
    const page = await open(await sc.uiUrl());
    const large = sc.range(0, 100, 1, 1).map(() => new Uint8Array(2 ** 20)).setName('large').cache();
    await large.count();
    await go(page, 'job/0');
    await shows(page.locator('.rdd.partial')).toMatch(/^map large 0 of 1 cached/);
    await click(page, 'Storage');
    await shows(card(page, 'Cached RDDs')).toBe('Cached RDDs Nothing is cached now.');
    await shows(card(page, 'Not in the cache')).toMatch(/large map at .* MEMORY_ONLY 1 did not fit – 1 – .* Persist its RDD as MEMORY_AND_DISK/);

    const kept = sc.range(0, 6, 1, 3).setName('kept').cache();
    await kept.count();
    await kept.unpersist();
    await kept.persist('DISK_ONLY').count();
    for (let round = 0; round < 15; round++) {
      const passing = kept.map((x) => x + round).cache();
      await passing.count();
      await passing.unpersist();
    }
    await shows(card(page, 'Not in the cache')).toMatch(/Evictions \d+ large .* 3 removed .* 1–5 of 17/);
    await shows(rows(card(page, 'Cached RDDs'))).toMatch(/^\d+ kept range at \S+ DISK_ONLY 3 \/ 3 – – \d+ B 45 3 –$/);
  });

  test('an attempt that timed out counts as failed, even in a log that does not say what was charged', async () => {
    const eventLog = join(folder(), 'run.jsonl');
    const { sc } = start({ ...INLINE, eventLog, taskTimeout: 50, maxFailures: 2 });
    const live = await open(await sc.uiUrl());
    await rejection(sc.range(0, 1, 1, 1).forEach(untilKilled));
    await sc.stop();
    const text = readFileSync(eventLog, 'utf8');
    expect(text).toContain('"charged":true,');
    for (const page of [live, await replay(text.replaceAll('"charged":true,', ''))]) {
      await shows(rows(card(page, 'Jobs'))).toMatch(/failed 0 \/ 1 task, 2 failed attempts/);
      await go(page, 'job/0');
      await click(page, 'Failed attempts of stage 0');
      await shows(card(page, 'Errors')).toMatch(/timed out.* In 2 attempts: 0.0.0 #0, 0.0.0 #1/);
      await shows(rows(card(page, 'Attempts'))).toMatch(/^0.0.0 #0 timed out .* 0.0.0 #1 timed out retry/);
    }
  });

  test('shows what durable() reused, and why not the rest', async () => {
    const files = folder({ 'a.txt': '1\n', 'b.txt': '2\n' });
    const { sc } = start({ ...INLINE, checkpointDir: folder() });
    const enrich = (rate) => sc.textFile(join(files, '*.txt')).map((line) => line * rate).durable('enriched').count();
    await enrich(1);
    writeFileSync(join(files, 'c.txt'), '3\n');
    await enrich(1);
    await enrich(2);
    const page = await open(await sc.uiUrl());
    await shows(rows(card(page, 'Durable results'))).toMatch(
      /^enriched 0 of 3 files rate changed. Job 2 enriched 2 of 3 files Its input .* Job 1 enriched 0 of 2 files Nothing was stored yet. Job 0$/,
    );
    await click(page, 'Job 1');
    await shows(rows(card(page, 'Durable results'))).toMatch(/^enriched 2 of 3 files [^.]*\. Job 1$/);
  });

  test('after an executor is lost, a stage is recovering, records count once, and every view fits its window', async () => {
    const written = { inputRecords: 100, inputBytes: 2 ** 20, shuffleWriteBytes: 1024, runTimeMs: 123_456, waitTimeMs: 12_345 };
    const reason = 'was replaced, because attempt a1x0x1 of ResultTask(1, 1) did not stop when killed';
    const page = await replay(logOf([
      ...['e0', 'e1'].map((executorId) => ({ type: 'executorAdded', executorId, pid: 1234567, worker: { name: 'worker-17.eu-west.example.test', heapBytes: 2 ** 33, offHeapBytes: 2 ** 31 } })),
      { type: 'jobStart', jobId: 0, name: stageOf(1).name, stages: [stageOf(1, 2, [0]), stageOf(0, 2)] },
      ...run(0, 0, 2, [attempt(0, 0, 0, 'succeeded', written), attempt(0, 0, 1, 'succeeded', written, 'e1')], 'succeeded'),
      ...run(1, 0, 2, [
        attempt(1, 0, 1, undefined, {}, 'e1'),
        { type: 'executorLost', executorId: 'e1', reason },
        { type: 'attemptEnd', attemptId: 'a1x0x1', outcome: 'lost', metrics: {}, error: { message: `The executor ${reason}`, stack: '' } },
        attempt(1, 0, 0, 'fetchFailed'),
      ], 'failed'),
      ...run(0, 1, 1, [attempt(0, 1, 1, 'succeeded', written)], 'succeeded'),
    ]));
    await click(page, 'Executors');
    await shows(rows(card(page, 'Lost executors'))).toMatch(/^e1 \d\d:\d\d:\d\d, after 12 ms The executor was replaced, because attempt 1.0.1 #0 of .* 1.0.1 #0 of job 0$/);
    await click(page, 'job 0');
    await shows(rows(card(page, 'Stages'))).toMatch(/succeeded 2 \/ 2 tasks 200 records \S+ ms 2 MB 2 KB 1 .* recovering 0 \/ 2 tasks, 2 failed attempts/);
    await go(page, 'stage/0');
    await shows(card(page, 'Metrics')).toMatch(/Over 2 finished tasks .* Records read( 100){5} 200/);
    await go(page, 'stage/1/a1x0x1');
    await shows(page.locator('.title .badge')).toBe('recovering');
    await shows(page.locator('main')).not.toContain('a1x0x1');

    const titles = { jobs: 'Jobs', 'stage/0': 'Skew', 'stage/1/a1x0x1': 'Errors', storage: 'Cached RDDs', executors: 'Memory', 'job/0': 'Stages' };
    for (const size of [{ width: 1280, height: 768 }, PHONE]) {
      await page.setViewportSize(size);
      for (const [route, title] of Object.entries(titles)) {
        await go(page, route);
        await card(page, title).waitFor();
        expect([route, await overflowing(page)]).toEqual([route, []]);
      }
      const isLineInView = (site) => {
        const range = new globalThis.Range();
        range.selectNode(site.lastChild);
        return /^:\d+$/.test(range) && range.getBoundingClientRect().right <= site.getBoundingClientRect().right + 1;
      };
      for (const site of await page.locator('.site').all()) expect(await site.evaluate(isLineInView)).toBe(true);
      expect(await page.locator('.site').count()).toBe(4);
    }
  });

  test('a stage names each job that ran it, compares no lone task, and gives no estimate of no time', async () => {
    const job = (jobId) => ({ type: 'jobStart', jobId, name: 'count', stages: [stageOf(0, 1)] });
    const page = await replay(logOf([
      job(0),
      ...run(0, 0, 1, [attempt(0, 0, 0, 'succeeded')], 'succeeded'),
      { type: 'jobEnd', jobId: 0, outcome: 'succeeded' },
      job(1),
      ...run(0, 1, 1, [attempt(0, 1, 0)]).map((line) => ({ ...line, jobId: 1 })),
      { type: 'progress', stageId: 0, stageAttemptId: 1, recordsRead: 50, recordsPerSecond: 25, fraction: 1, remainingMs: 0 },
    ]));
    await go(page, 'stage/0');
    await shows(page.locator('h1')).toMatch(/^Job 0, Job 1 \/ Stage 0 /);
    await shows(card(page, 'Skew')).toMatch(/nothing to compare/);
    await shows(page.locator('.title .records')).toBe('50 records, 25 a second');
  });

  test('the address holds the page, the order and the filter, and a bad one is explained', async () => {
    const jobs = Array.from({ length: 300 }, (_, jobId) => [
      { type: 'jobStart', jobId, name: `count at main.js:${jobId % 20}`, group: jobId % 2 ? 'odd' : 'even', stages: [stageOf(jobId, 1)] },
      { type: 'jobEnd', jobId, outcome: jobId % 100 === 7 ? 'failed' : 'succeeded' },
    ]);
    const attempts = Array.from({ length: 2000 }, (_, partitionId) => attempt(0, 0, partitionId, 'succeeded'));
    const page = await replay(logOf([...jobs.flat(), ...run(0, 0, 2000, attempts, 'succeeded')]));
    const ids = card(page, 'Jobs').locator('td:first-child');
    await click(page, 'Started after', 'button');
    await click(page, 'Started after', 'button');
    await page.getByRole('searchbox').fill('odd');
    await click(page, 'Next', 'button');
    await click(page, 'count at main.js:17');
    await shows(page.locator('h1')).toMatch(/^Job 17 /);
    await focused(page).toBe('main');
    await page.goBack();
    await shows(ids).toBe('17 19 21 23 25 27 29 31');
    expect(new URL(page.url()).hash).toBe('#/?jobs.sort=started-after&jobs.find=odd&jobs.page=2');
    await page.reload();
    await shows(ids).toBe('17 19 21 23 25 27 29 31');
    await page.getByLabel('Status').selectOption('failed');
    await shows(ids).toBe('7 107 207');
    await page.getByRole('searchbox').fill('7');
    await shows(ids).toBe('7');
    await page.getByRole('searchbox').fill('nothing');
    await shows(card(page, 'Jobs').locator('.empty')).toBe('No job matches.');

    await go(page, 'stage/0');
    const timeline = page.locator('.pointer');
    await timeline.dragTo(timeline, { sourcePosition: { x: 300, y: 10 }, targetPosition: { x: 400, y: 10 } });
    await expect.poll(() => page.url(), PATIENT).toMatch(/#\/stage\/0\?zoom=[\d.]+_[\d.]+$/);
    await click(page, 'Zoom out', 'button');
    const scrolled = () => page.evaluate(() => globalThis.scrollY);
    const lastLink = card(page, 'Attempts').getByRole('link', { name: 'Machine' }).last();
    await lastLink.scrollIntoViewIfNeeded();
    const depth = await scrolled();
    await lastLink.click();
    await expect.poll(scrolled, PATIENT).toBe(0);
    await page.goBack();
    await expect.poll(scrolled, PATIENT).toBe(depth);
    expect(depth).toBeGreaterThan(500);
    await page.getByRole('searchbox').fill('0.0.7');
    await click(card(page, 'Attempts'), '0.0.7 #0');
    await focused(page).toBe('Attempt 0.0.7 #0');
    await shows(card(page, 'Attempts').locator('td:first-child')).toBe('0.0.7 #0');

    const explained = {
      'stage/3%': '“3%” is not the number of a stage.',
      'job/': '“” is not the number of a job.',
      'job/300': 'The log has no job 300.',
      nonsense: 'There is no view named “nonsense”.',
      'stage/0/nobody': 'The address names an attempt that this stage does not have.',
      'jobs?jobs.page=999&jobs.sort=%&zoom=9_1': '297–300 of 300',
      'jobs?jobs.page=-1&jobs.status=constructor&zoom=x': 'No job matches.',
    };
    for (const [route, text] of Object.entries(explained)) {
      await go(page, route);
      await shows(page.locator('main')).toContain(text);
    }
  });
});
