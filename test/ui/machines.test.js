import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { simulate } from 'stagelet/testing';
import { expect, test } from 'vitest';
import { CALM } from '../simulator/stories.js';
import { folder, rejection, start } from '../support/index.js';
import { addressFrom, card, click, describeInBrowser, go, GOLDEN, LAPTOP, linesOf, PATIENT, PHONE, shows, stagelet, textOf } from './support.js';

const press = (page, name) => click(page, name, 'button');
const state = (page) => page.getByLabel('State', { exact: true });
const listed = (page) => page.getByLabel('Actors').getByRole('link');
const statesIn = (chart) => [chart, ...chart.states.flatMap(statesIn)];

async function visit(page, query) {
  await page.getByRole('searchbox').fill(query);
  const link = await listed(page).first().getAttribute('href');
  await page.keyboard.press('Enter');
  await expect.poll(() => page.url(), PATIENT).toContain(link);
  await page.locator('.panes').waitFor();
}

/** The labels and the arrows that are lit in the first chart. */
const lit = (page) =>
  page.locator('.statechart').first().evaluate((chart) => ({
    labels: [...chart.querySelectorAll('.trigger.lit')].map(({ lastChild }) => lastChild.data.replace(/,$/, '')).sort(),
    arrows: [...chart.querySelectorAll('.arrow.lit')].map((arrow) => arrow.getAttribute('aria-label')).sort(),
  }));

/** Goes to the first row of the sequence diagram that has this event. */
const pick = (page, event) => page.locator('.step', { has: page.locator(`.event:text-is("${event}")`) }).first().locator('.time').click();

/** Whether an element is within the window, and nothing covers or clips its middle. */
const isInView = (locator) =>
  locator.evaluate((element) => {
    const { x, y, width, height } = element.getBoundingClientRect();
    return element.contains(element.ownerDocument.elementFromPoint(x + width / 2, y + height / 2));
  });

describeInBrowser('the Machines view', (open, replay) => {
  async function machinesOf(lines) {
    const page = await replay(textOf(lines));
    await go(page, 'machines');
    return page;
  }

  test('describes every state and event of every chart before any job has run, and has a legend', async () => {
    const { sc } = start({ backend: 'inline', ui: true });
    const page = await open(`${await sc.uiUrl()}#/machines`);
    await click(page, 'Charts');
    const [{ machines }] = (await simulate(CALM, () => {})).trace;
    const tabs = await page.getByRole('group', { name: 'Charts' }).getByRole('link').all();
    expect(tabs).toHaveLength(Object.keys(machines).length);
    for (const [place, chart] of Object.values(machines).entries()) {
      await tabs[place].click();
      await shows(page.getByLabel('Meaning')).toBe(chart.description);
      const tips = (await page.locator('.statechart title').allTextContents()).join('\n');
      const list = await card(page, 'States and events').textContent();
      for (const { description } of statesIn(chart).flatMap((each) => [each, ...each.transitions])) {
        expect(description).toMatch(/\w.*\.$/);
        expect(tips).toContain(description);
        expect(list).toContain(description);
      }
    }
    await click(page, 'Gate');
    await page.locator('.trigger', { hasText: 'hasWaiter' }).hover();
    await shows(page.getByLabel('Meaning')).toBe('leave [hasWaiter] → loading The oldest waiter takes over, and is not told why.');
    await press(page, 'Legend');
    await shows(card(page, 'Legend')).toMatch(/The state that the actor is in.*An event from one actor to another/);
  });

  test('with no file, tells three races, whose lit state and buttons stay in view in type that can be read', async () => {
    const page = await open(await addressFrom(stagelet('ui')));
    const forward = page.getByRole('button', { name: 'Forward' });
    const stories = [];
    for (const size of [LAPTOP, PHONE, LAPTOP]) {
      await page.setViewportSize(size);
      await press(page, 'Start');
      // On a phone the tour is above the chart, and the step buttons stay at the top as the page scrolls.
      await card(page, 'Tour').evaluate((tour) => globalThis.scrollTo(0, tour.offsetTop + 40));
      const story = [await card(page, 'Tour').locator('[aria-current="true"]').getAttribute('title')];
      for (let isLast = false; !isLast; ) {
        story.push(`${await page.locator('.panes h2').first().innerText()}: ${await state(page).innerText()}`);
        expect([await isInView(page.locator('.statechart [aria-current] .name').first()), await isInView(forward)], story.at(-1)).toEqual([true, true]);
        const typeSize = await page.locator('.label').first().evaluate((label) => parseFloat(globalThis.getComputedStyle(label).fontSize) * label.getScreenCTM().a);
        expect(typeSize).toBeGreaterThan(10.99);
        expect(await page.evaluate(() => globalThis.document.documentElement.scrollWidth)).toBe(size.width);
        if (size === LAPTOP) expect(await page.locator('.charts').evaluate((pane) => pane.scrollWidth - pane.clientWidth), story.at(-1)).toBe(0);
        isLast = (await page.locator('.primary').innerText()) !== 'Next';
        await page.locator('.primary').click();
      }
      stories.push(story);
      await page.getByRole('button', { name: 'Start' }).waitFor();
    }
    expect(stories).toEqual([
      [
        'A loader is killed and hands over', 'Gate rdd_0_0: loading', 'Gate rdd_0_0: loading', 'Task 0.0.0: running.stopping',
        'Attempt 0.0.0 #0: live.unwinding.inBody', 'Gate rdd_0_0: loading', 'Attempt 1.0.0 #0: live.running.computing',
        'Task 0.0.0: pending', 'Gate rdd_0_0: loading', 'Gate rdd_0_0: closed', 'Task 0.0.0: succeeded',
      ],
      [
        'A kill overtakes a launch', 'Task 0.0.0: running.single', 'Task 0.0.0: running.stopping', 'Attempt 0.0.0 #0: created',
        'Attempt 0.0.0 #0: settingUp', 'Attempt 0.0.0 #0: cleaningUp', 'Attempt 0.0.0 #0: killed', 'Task 0.0.0: pending',
        'Attempt 0.0.0 #1: live.running.computing', 'Task 0.0.0: succeeded',
      ],
      [
        'A speculative copy loses its commit', 'Task 0.0.1: running.single', 'Commit right 0-1: held', 'Attempt 0.0.1 #0: succeeded',
        'Task 0.0.1: running.straggling', 'Task 0.0.1: running.racing', 'Commit right 0-1: held', 'Attempt 0.0.1 #1: commitDenied',
        'Task 0.0.1: running.single', 'Task 0.0.1: succeeded', 'Commit right 0-1: used',
      ],
    ]);
  });

  test('of a log that records no transitions or descriptions, lights and explains the hand-over and eventless steps', async () => {
    expect(readFileSync(GOLDEN, 'utf8')).not.toMatch(/"taken"|"description"/);
    const page = await machinesOf(linesOf(GOLDEN));
    await visit(page, 'gate');
    await pick(page, 'kill');
    await shows(page.locator('.strip')).toBe('Loader: 3.0.0 #0 Waiting: 4.0.0 #0');
    await pick(page, 'leave');
    await shows(page.locator('.strip')).toBe('Loader: 4.0.0 #0');
    expect(await lit(page)).toEqual({ labels: ['leave [hasWaiter]'], arrows: ['loading → loading'] });
    await shows(card(page, 'This step')).toMatch(/Attempt 3.0.0 #0 sends leave to Gate .* The oldest waiter takes over/);

    await visit(page, 'task 0.0.1');
    await press(page, 'Latest');
    await shows(page.locator('.step.current')).toMatch(/attemptEnded succeeded$/);
    expect((await lit(page)).arrows).toEqual(['draining → succeeded', 'judging → draining', 'running → judging']);
    await shows(card(page, 'This step')).toContain('This older log does not say which guard passed.');
  });

  test('keeps the step in the address, and the moment from one actor to another', async () => {
    const page = await machinesOf(linesOf(GOLDEN));
    await visit(page, 'attempt 4.0.0');
    await pick(page, 'kill');
    const [step, told] = [await page.locator('output').innerText(), await card(page, 'This step').innerText()];
    await expect.poll(() => page.url(), PATIENT).toContain('?at=');
    const copy = await open(page.url());
    await shows(copy.locator('output')).toBe(step);
    expect(await card(copy, 'This step').innerText()).toBe(told);

    await page.locator('.waits').getByRole('link', { name: /loading gate/ }).click();
    await shows(state(page)).toBe('loading');
    await page.locator('.lanes a', { hasText: '3.0.0 #1' }).click();
    await shows(state(page)).toBe('not started');
    await visit(page, 'attempt 4.0.0');
    await shows(page.locator('output')).toBe(step);
    await page.goBack();
    await shows(page.locator('.panes h2').first()).toBe('Attempt 3.0.0 #1');

    await go(page, 'machines?at=nonsense');
    await shows(page.locator('.notice')).toBe('The page does not have the step that this address names.');
  });

  test('ends the actors of an executor that was replaced, live', async () => {
    const [loading, stall] = ['loading', 'stall'].map((name) => join(folder(), name));
    const { sc } = start({ backend: 'process', executors: 1, slots: 2, killGrace: 1, ui: true });
    const page = await open(`${await sc.uiUrl()}#/machines`);
    const attemptIds = [];
    sc.on('attemptStart', ({ attemptId }) => attemptIds.push(attemptId));
    const deaf = sc.range(0, 1, 1, 1).mapAsync(async (x) => {
      if (existsSync(loading)) return x;
      writeFileSync(loading, '');
      while (!existsSync(stall)) await sleep(20);
      writeFileSync(`${stall}ed`, '');
      for (;;);
    }).cache();
    const jobs = [deaf.count()];
    await expect.poll(() => existsSync(loading), PATIENT).toBe(true);
    jobs.push(deaf.count());
    await page.getByRole('searchbox').fill('#0');
    await shows(listed(page)).toMatch(/^Attempt 0.0.0 #0 computing Attempt 1.0.0 #0 waiting/);
    await visit(page, 'gate');
    await shows(page.locator('.strip')).toBe('Loader: 0.0.0 #0 Waiting: 1.0.0 #0');

    writeFileSync(stall, '');
    await expect.poll(() => existsSync(`${stall}ed`), PATIENT).toBe(true);
    sc.killAttempt(attemptIds[0], { reason: 'too slow' });
    expect(await Promise.all(jobs)).toEqual([1, 1]);
    await shows(state(page)).toBe('lost');
    await shows(page.locator('.strip')).toMatch(/^Its executor was replaced, because attempt 0.0.0 #0 .*did not stop/);
    expect(await page.locator('.statechart .atomic.lost').getAttribute('aria-label')).toBe('loading');
    await page.getByRole('searchbox').fill('attempt #0');
    await shows(listed(page)).toMatch(/^Attempt 1.0.0 #0 lost Attempt 0.0.0 #0 killed/);
  });

  test('gives each of nine attempts at a gate a lane, and each step a whole time of its own', async () => {
    const program = (sc) => {
      const numbers = sc.range(0, 30, 1, 1).cache();
      return Promise.all(Array.from({ length: 9 }, () => numbers.count()));
    };
    const { trace } = await simulate({ ...CALM, slots: 9, batch: 1 }, program);
    const page = await machinesOf(trace.map((line) => ({ ...line, time: line.time * 13.8 })));
    await visit(page, 'gate');
    await shows(page.locator('.lanes a')).toBe(`${[...Array(9).keys()].map((stage) => `Attempt ${stage}.0.0 #0`).join(' ')} Gate rdd_0_0`);
    expect(await page.locator('.event:text-is("enter")').count()).toBe(9);
    expect(await page.locator('.event:text-is("loaded")').count()).toBe(8);

    await page.setViewportSize(PHONE);
    await pick(page, 'leave');
    const time = page.locator('.step.current .time');
    await shows(time).toMatch(/^[\d.]+ ms$/);
    expect(await page.locator('.sequence').evaluate(({ scrollLeft }) => scrollLeft)).toBeGreaterThan(0);
    expect([await isInView(time), await isInView(page.locator('.step.current .receiver'))]).toEqual([true, true]);
    const times = await page.locator('.step .time').evaluateAll((all) => all.map((each) => [each.textContent, each.scrollWidth <= each.clientWidth]));
    expect(times.filter(([text, fits]) => !fits || !/^\d[\d.]* ms/.test(text))).toEqual([]);
    expect(times).toContainEqual([expect.stringContaining('+13.8 ms'), true]);
  });

  test('jumps to a fault, links the failure to its error, and ends a task on its own outcome', async () => {
    const faults = [{ kind: 'throw', attempt: 0, after: 0 }];
    const { trace } = await simulate({ ...CALM, faults }, (sc) => sc.range(0, 4, 1, 1).count());
    expect(trace).toContainEqual(expect.objectContaining({ actorId: 'task:0.0.0', event: { type: 'supersede' } }));
    const page = await machinesOf(trace);
    await visit(page, 'task');
    await shows(page.locator('.step').last()).toMatch(/attemptEnded succeeded$/);
    await pick(page, 'attemptEnded');
    expect(await lit(page)).toEqual({ labels: ['[isOwnAttempt]', 'attemptEnded', 'otherwise'], arrows: ['judging → pending', 'running → judging'] });
    expect(await page.locator('.statechart').nth(1).locator('.arrow.lit').getAttribute('aria-label')).toBe('wanted → ended');
    await card(page, 'This step').getByText('Data').click();
    await shows(page.locator('.data')).toContain('"attemptId": "0.0.0 #0"');

    await press(page, 'Next fault');
    await shows(card(page, 'This step')).toContain('Attempt 0.0.0 #0 throws before its body starts.');
    await press(page, 'Latest');
    await visit(page, 'throws');
    await shows(page.locator('.panes h2').first()).toBe('Attempt 0.0.0 #0');
    await shows(page.locator('.step.current')).toContain('throws before its body starts');
    await press(page, 'Forward');
    await click(card(page, 'This step'), 'Error: The simulator made this attempt throw.');
    await shows(card(page, 'Attempt 0.0.0 #0')).toContain('The simulator made this attempt throw.');
  });

  test("shows the check that failed in a SimulationError's trace", async () => {
    const stuck = (sc) => sc.range(0, 1, 1, 1).forEach(() => new Promise(() => {}));
    const page = await machinesOf((await rejection(simulate(CALM, stuck, { patience: 0 }))).trace);
    await shows(page.locator('.notice')).toBe('A check failed, which ended this simulation: Deadlock: The program never ends.');
    await shows(card(page, 'This step')).toMatch(/A check failed.* Attempt 0.0.0 #0 on executor \w+ is live.running.computing/);
  });

  test('finds task 0.0.7 first among 2,000, and says when nothing matches', async () => {
    const [header] = linesOf(GOLDEN);
    const tasks = Array.from({ length: 2000 }, (_, partition) => ({
      type: 'transition', time: header.time, actorId: `task:0.0.${partition}`, eventType: 'xstate.init', state: 'succeeded', context: {}, done: true,
    }));
    const page = await machinesOf([header, ...tasks]);
    await page.getByRole('searchbox').fill('0.0.7');
    await shows(listed(page)).toMatch(/^Task 0.0.7 succeeded Task 0.0.799 /);
    await shows(page.locator('.list .empty')).toMatch(/^11 more/);
    await page.getByRole('searchbox').fill('0.0.2000');
    await shows(page.locator('.list')).toBe('No actor or fault matches.');
  });
});
