import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import * as fc from 'fast-check';
import { TaskContext } from 'stagelet';
import { schedules, simulate } from 'stagelet/testing';
import { expect, test } from 'vitest';
import { folder, launch, project, rejection, ROOT, start } from '../support/index.js';
import { addressFrom, card, click, command, describeInBrowser, go, GOLDEN, linesOf, PATIENT, rows, shows, textOf } from './support.js';

const MARKUP = '<img src="x" onerror="throw 1">';

const lit = (page) => page.locator('.statechart [aria-current]').getAttribute('aria-label');

/** What the page tells of the run in the first test, whether it watched it or replays it. */
async function checkTheRun(page) {
  await click(page, 'Jobs');
  await shows(rows(card(page, 'Jobs'))).toMatch(
    /^4 .*cancelled.* 3 .*succeeded.* 2 .*succeeded.* 1 .*\(1 skipped\).* 0 count at page.test.js:\d+ <img.* 4 \/ 4 tasks, 1 failed attempt/,
  );
  await go(page, 'job/1');
  await shows(page.locator('.stage.skipped')).toMatch(/^Stage 0 skipped range page.test.js:\d+ map .* reduceByKey/);
  await page.locator('.stage.skipped').click();
  await shows(card(page, 'Errors')).toMatch(/In 1 attempt: 0.0.1 #0 .* at .*page.test.js:\d+/);
  await shows(card(page, 'Errors').locator('summary')).toBe(`RangeError: ${MARKUP}`);
  await shows(rows(card(page, 'Attempts'))).toMatch(/0.0.1 #0 failed .*0.0.1 #1 succeeded retry/);
  await shows(card(page, 'Metrics')).toMatch(/Over 2 finished tasks .* Shuffle write/);
  expect(await page.locator('img').count()).toBe(0);

  await go(page, 'job/2');
  await shows(page.locator('.rdd.cached')).toMatch(/^mapAsync <img/);
  await go(page, 'stage/3');
  await shows(rows(card(page, 'Attempts'))).toMatch(/3.0.0 #0 killed .*from the live page.* 3.0.0 #1 succeeded retry/);
  await click(page, 'Storage');
  await shows(page.locator('.figures')).toMatch(/Hits 1 Misses 2 Evictions 0/);
  await shows(rows(card(page, 'Blocks'))).toMatch(/^rdd_\d+_0 \w+ memory \d+/);
  await click(page, 'Lock');
  expect(await lit(page)).toBe('free');
  await click(page, 'Executors');
  await shows(rows(card(page, 'Executors'))).toMatch(/stopped \d+ 0 \/ 2 11 1 /);

  await click(page, 'Machines');
  await page.getByRole('searchbox').fill('attempt 4.0.0');
  await click(page.getByLabel('Actors'), 'Attempt 4.0.0 #0 succeeded');
  await shows(page.locator('.lanes')).toMatch(/Task 4.0.0 Attempt 3.0.0 #0 Attempt 4.0.0 #0 Attempt 3.0.0 #1 Gate/);
  expect(await lit(page)).toBe('succeeded');
  await page.locator('.step', { hasText: 'kill' }).first().click();
  await shows(page.locator('.waits')).toMatch(/^Waits for the loading gate of rdd_\d+_0, held by 3.0.0 #0$/);
  expect(await lit(page)).toBe('live.running.waiting');
  while ((await lit(page)) === 'live.running.waiting') await click(page, 'Forward', 'button');
  expect(await page.locator('.step.current .event').textContent()).toBe('load');
  await click(page, 'Back', 'button');
  expect(await lit(page)).toBe('live.running.waiting');
}

describeInBrowser('the page', (open, replay) => {
  test('follows a retry, a meeting at a gate, a kill and a cancel, live and then replayed', async () => {
    const dir = folder();
    const [eventLog, loading, release] = ['run.jsonl', 'loading', 'release'].map((name) => join(dir, name));
    const { sc } = start({ executors: 1, slots: 2, ui: true, eventLog, appName: MARKUP });
    const page = await open(await sc.uiUrl());
    await shows(page.locator('header')).toContain(`${MARKUP} live`);

    const sums = sc
      .range(0, 4, 1, 2)
      .map((x) => {
        if (x === 3 && TaskContext.get().attemptNumber === 0) throw new RangeError(MARKUP);
        return [x % 2, x];
      })
      .reduceByKey((a, b) => a + b, 2);
    expect([await sums.count({ group: MARKUP }), await sums.count()]).toEqual([2, 2]);

    const held = sc
      .range(0, 3, 1, 1)
      .mapAsync(async (x) => {
        writeFileSync(loading, '');
        while (!existsSync(release)) await sleep(20, undefined, { signal: TaskContext.get().signal });
        return x;
      })
      .setName(MARKUP)
      .cache();
    const first = held.count();
    await expect.poll(() => existsSync(loading), PATIENT).toBe(true);
    const second = held.count();
    const running = rows(card(page, 'Running now'));
    await shows(running).toMatch(/4.0.0 #0 waiting .* Waits for the loading gate of rdd_\d+_0, held by attempt 3.0.0 #0/);
    await command(running, 'Kill');
    await shows(running).toMatch(/3.0.0 #1 waiting retry .* held by attempt 4.0.0 #0/);
    writeFileSync(release, '');
    expect([await first, await second]).toEqual([3, 3]);

    const endless = rejection(sc.range(0, 1, 1, 1).forEach(() => sleep(1e6, 0, { signal: TaskContext.get().signal })));
    await shows(running).toMatch(/^5.0.0 #0 running/);
    const onlooker = await open(new URL('/', page.url()).href);
    await command(onlooker, 'Cancel');
    await shows(onlooker.getByRole('alert')).toMatch(/open the whole address .* with its token/);
    await command(page, 'Cancel');
    expect(await endless).toMatchObject({ name: 'AbortError', message: 'The job was cancelled from the live page.' });
    await sc.stop();
    await shows(page.locator('header .badge')).toBe('stopped');

    await checkTheRun(page);
    await checkTheRun(await replay(readFileSync(eventLog)));
  });

  test("draws every state of every machine, and beneath a task's chart that of its attempt", async () => {
    const calm = { executors: 1, slots: 1, speculation: false, seed: 0, order: [], faults: [] };
    const [header] = (await simulate(calm, () => {})).trace;
    const pathsIn = ({ path, states }) => [path, ...states.flatMap(pathsIn)];
    const { driverAttempt, ...charts } = header.machines;
    const lines = Object.entries(charts).flatMap(([id, { initial }]) => {
      const context = id === 'task' ? { attempts: [{ attemptId: 'a', state: 'killed.overdue' }] } : {};
      const line = { time: header.time, actorId: `${id}:x` };
      return [{ type: 'actor', ...line }, { type: 'transition', ...line, eventType: 'xstate.init', state: initial, context }];
    });
    const page = await replay(textOf([header, ...lines]));
    const labels = (selector) => page.locator(selector).evaluateAll((all) => all.map((each) => each.getAttribute('aria-label')).sort());
    for (const [id, chart] of Object.entries(charts)) {
      await go(page, `machines/${id}:x`);
      await expect.poll(() => labels('.statechart .state'), PATIENT).toEqual([chart, id === 'task' ? driverAttempt : []].flat().flatMap(pathsIn).sort());
      if (id === 'task') expect(await labels('.statechart [aria-current]')).toEqual(['killed.overdue', 'pending']);
    }
  });

  test('V1: shows the records of a running stage, and those of a finished one', async () => {
    const { sc } = start({ backend: 'inline', executors: 1, ui: true });
    const page = await open(await sc.uiUrl());
    const release = join(folder(), 'release');
    const job = sc.range(0, 2000, 1, 1).forEach(() => existsSync(release) || sleep(50));
    await shows(rows(card(page, 'Jobs'))).toMatch(/running 0 \/ 1 task \d+ records, [\d.]+ a second, [\d.]+ (s|min) left/);
    writeFileSync(release, '');
    await job;
    await go(page, 'job/0');
    await shows(rows(card(page, 'Stages'))).toMatch(/1 \/ 1 task 2,000 records \d/);
  });

  test('replays a stored log of version 1, with a BOM, CRLF and lines of a kind that it does not know', async () => {
    const page = await replay(`\uFEFF${textOf(linesOf(GOLDEN).toSpliced(5, 0, { type: 'novel' })).replaceAll('\n', '\r\n')}`);
    expect(await page.getByRole('status').count()).toBe(0);
    await checkTheRun(page);
    await go(page, 'stage/0');
    await shows(page.locator('.title')).toMatch(/1 failed attempt This log has no count of its records$/);
  });

  test('replays a log that was cut in the middle of a line, and names a damaged line', async () => {
    const lines = linesOf(GOLDEN);
    const kill = lines.findIndex(({ event }) => event?.type === 'kill');
    const page = await replay(`${textOf(lines.slice(0, 3))}}{\n${textOf(lines.slice(3, kill))}{"type":"mess`);
    await shows(page.getByRole('status')).toMatch(/stops short.* 1 line of this log could not be read. The first is line 4/);
    await shows(card(page, 'Running at the last line')).toMatch(/4.0.0 #0 waiting .* held by attempt 3.0.0 #0/);
    expect(await page.getByRole('button', { name: /Kill|Cancel/ }).count()).toBe(0);
  });

  test("steps through a simulator's trace, faults included", async () => {
    let trace = [];
    for (const schedule of fc.sample(schedules({ faults: true }), { seed: 1, numRuns: 50 })) {
      ({ trace } = await simulate(schedule, (sc) => sc.range(0, 40, 1, 4).cache().distinct(2).count()));
      if (trace.some(({ type }) => type === 'note')) break;
    }
    const page = await replay(textOf(trace));
    await shows(rows(card(page, 'Jobs'))).toMatch(/^0 count .* succeeded/);
    await click(page, 'Machines');
    await click(page, 'Next fault', 'button');
    // The page calls an attempt by its name, where the note has its id.
    for (const words of trace.find(({ type }) => type === 'note').text.split(/\bn\d+\b/)) await shows(card(page, 'This step')).toContain(words.trim());
    await page.getByRole('slider').fill('4');
    await shows(page.locator('output')).toMatch(/^Step 5 of/);
    await click(page, 'First', 'button');
    await shows(page.locator('output')).toMatch(/^Step 1 of/);
    await click(page, 'Forward', 'button');
    await shows(page.locator('output')).toMatch(/^Step 2 of/);
  });

  test('names an attempt that was held and returned, and does not call the first run of its task a retry', async () => {
    const stage = { jobId: 0, stageId: 0, stageAttemptId: 0, name: 'count at short.js:1', taskCount: 1 };
    const step = (eventType, state) => ({ type: 'transition', actorId: 'taskAttempt:a0', eventType, state, context: {} });
    const run = (attemptNumber, outcome) => [
      { ...stage, type: 'attemptStart', attemptId: `a${attemptNumber}`, partitionId: 0, attemptNumber, executorId: 'e1' },
      { type: 'attemptEnd', attemptId: `a${attemptNumber}`, outcome, metrics: {} },
    ];
    const lines = [
      linesOf(GOLDEN)[0],
      { ...stage, type: 'stageStart' },
      { type: 'actor', actorId: 'taskAttempt:a0', parentId: 'task:0.0.0', executorId: 'e0' },
      step('hold', 'held'),
      { ...step('expire', 'returned'), done: true },
      ...run(1, 'failed'),
      ...run(2, 'succeeded'),
    ];
    const page = await replay(textOf(lines.map((line, time) => ({ ...line, time }))));
    await go(page, 'stage/0');
    await shows(rows(card(page, 'Attempts'))).toMatch(/0.0.0 #1 failed e1 .*0.0.0 #2 succeeded retry/);
    await click(page, 'Machines');
    await page.getByRole('searchbox').click();
    await click(page.getByLabel('Actors'), 'Attempt 0.0.0 ahead returned');
    await click(page, 'Back', 'button');
    await shows(page.locator('.waits')).toBe('Waits for a free slot');
  });

  test('shows 50,000 attempts in a small document, and finds the one straggler', async () => {
    const stage = { jobId: 0, stageId: 0, stageAttemptId: 0, name: 'count at big.js:1', taskCount: 50_000 };
    const lines = [{ ...linesOf(GOLDEN)[0], time: 0 }, { ...stage, type: 'stageStart', time: 0 }];
    for (let partitionId = 0; partitionId < 50_000; partitionId++) {
      const attempt = { attemptId: `a${partitionId}`, stageId: 0, stageAttemptId: 0, partitionId, attemptNumber: 0 };
      const runTimeMs = partitionId === 31_337 ? 20_000 : 3;
      lines.push(
        { ...attempt, type: 'attemptStart', time: partitionId, executorId: runTimeMs > 3 ? 'slow' : `e${partitionId % 4}` },
        { type: 'attemptEnd', time: partitionId + runTimeMs, attemptId: attempt.attemptId, outcome: 'succeeded', metrics: { runTimeMs } },
      );
    }
    const page = await replay(textOf(lines));
    await go(page, 'stage/0');
    await shows(card(page, 'Skew')).toMatch(/Uneven: the slowest, 0.0.31337 #0, took 20 s against a median of 3 ms/);
    await click(card(page, 'Attempts'), 'Duration', 'button');
    await shows(card(page, 'Attempts')).toMatch(/Why 0.0.31337 #0 .* 1–25 of 50,000/);
    expect(await page.locator('*').count()).toBeLessThan(1000);

    const timeline = page.locator('.pointer');
    const { width, height } = await timeline.boundingBox();
    await timeline.click({ position: { x: width - 60, y: height - 42 } });
    await shows(card(page, 'Attempt 0.0.31337 #0')).toMatch(/Executor slow Duration 20 s/);
  });

  test("the manual's bridge gives every actor to a viewer that opens after the job", async () => {
    // It stands in for the hosted viewer, and speaks the same protocol.
    const viewer = `<script>events = []; onmessage = ({ data }) => events.push(data);
      parent.postMessage({ type: '@statelyai.connected' }, '*')</script>`;
    const bridge = /```js\n(import[^`]*createInspector\b[^]*?)```/.exec(readFileSync(join(ROOT, 'docs/ui.md'), 'utf8'))[1];
    const program = `
      const standIn = createServer((_, response) => response.setHeader('content-type', 'text/html').end(${JSON.stringify(viewer)}));
      await new Promise((resolve) => standIn.listen(0, '127.0.0.1', resolve));
      ${bridge
        .replace("'https://stately.ai/inspect'", "'http://127.0.0.1:' + standIn.address().port")
        .replace("'@statelyai/inspect'", JSON.stringify(join(ROOT, 'node_modules/@statelyai/inspect/dist/index.mjs')))
        .replace('8080', '0')}
      await sc.range(0, 30, 1, 30).count();
      console.log('http://127.0.0.1:' + bridge.address().port);`;
    expect(program).not.toContain('stately.ai');
    const env = { ...process.env, STAGELET_BACKEND: 'inline' };
    const page = await open(await addressFrom(launch(process.execPath, ['main.mjs'], { cwd: project({ 'main.mjs': program }), env })));
    // A task that was sent ahead and given back has two attempts' actors, so attempts are counted by their parents.
    const announced = async () => {
      const actors = await page.frames()[1].evaluate(() => globalThis.events.filter(({ definition }) => definition));
      const of = (machine) => actors.filter(({ sessionId }) => sessionId.startsWith(`${machine}:`));
      return [of('task').length, new Set(of('taskAttempt').map(({ parentId }) => parentId)).size];
    };
    await expect.poll(announced, PATIENT).toEqual([30, 30]);
  });
});
