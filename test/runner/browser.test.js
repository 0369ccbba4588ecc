import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { build } from 'esbuild';
import { expect, onTestFinished, test } from 'vitest';
import { programsOf } from '../examples/pages.js';
import { project } from '../support/index.js';
import { describeInBrowser, PATIENT } from '../ui/support.js';

/** Bundles a program for the browser, which fails at any import of Node's, and serves a page that shows what it logs. */
async function serve(program) {
  const entry = join(project({ 'main.js': program }), 'main.js');
  const { outputFiles } = await build({ entryPoints: [entry], bundle: true, minify: true, format: 'esm', platform: 'browser', write: false });
  const page = `<pre></pre><script>console.log = (line) => document.querySelector('pre').append(line + '\\n')</script>
    <script type="module" src="main.js"></script>`;
  const server = createServer(({ url }, response) => {
    const [type, body] = url === '/main.js' ? ['javascript', outputFiles[0].text] : ['html', page];
    response.setHeader('content-type', `text/${type}`).end(body);
  });
  onTestFinished(() => void server.close());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return `http://127.0.0.1:${server.address().port}/`;
}

describeInBrowser('the runner in a browser', (open) => {
  async function expectOutput(program, printed) {
    const page = await open(await serve(program));
    await expect.poll(() => page.locator('pre').textContent(), PATIENT).toBe(printed);
  }

  test("N10: the manual's example prints what it prints in Node", async () => {
    const [program, run] = programsOf('machines.md').filter(({ name }) => name === 'rates.mjs');
    await expectOutput(program.text, run.printed);
  });

  test('N4, N5, N7, N8: it cancels, leaves code behind, evicts, and finds a circle across awaits', async () => {
    const program = `
      import { createTaskRunner } from 'stagelet/machines';
      const machines = new Set();
      const inspect = ({ type, actorRef }) => type === '@xstate.actor' && machines.add(actorRef.logic.id);
      const runner = createTaskRunner({ maxFailures: 2, killGrace: 10, deadlockTimeout: 1e6, inspect });
      const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

      const stuck = runner.run(() => new Promise(() => {}), { signal: AbortSignal.timeout(10) });
      console.log(await stuck.result.catch((error) => error.name + ' from ' + error.cause.name));

      let evicted;
      await runner.run(async ({ getOrCompute, onCompletion }) => {
        onCompletion(() => sleep(20).then(() => console.log('reader ended')));
        await getOrCompute('a', () => 1);
        evicted = runner.evict('a').then(() => console.log('evicted'));
      }).result;
      await evicted;

      const load = (attempt, id) => attempt.getOrCompute(id, async () => (await sleep(1), load(attempt, id === 'a' ? 'b' : 'a')));
      console.log(await runner.run((attempt) => load(attempt, 'a')).result.catch((error) => error.cause.message));
      console.log([...machines].sort());`;
    const lines = [
      'AbortError from TimeoutError', 'reader ended', 'evicted', "The load of a block needs that same block: 'a' needs 'b' needs 'a'.",
      'blockInfo,loadingGate,task,taskAttempt',
    ];
    await expectOutput(program, `${lines.join('\n')}\n`);
  });
});
