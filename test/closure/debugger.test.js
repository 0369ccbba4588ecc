import { once } from 'node:events';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, test, vi } from 'vitest';
import WebSocket from 'ws';
import { launch, project } from '../support/index.js';

/**
 * Runs a program under a real debugger, with a breakpoint on each line marked `// break`. At each stop it evaluates
 * `watch`, and continues. Gives the stops, as `file:line`, with what was watched, and what the program printed.
 */
async function debug(program, { watch = 'undefined', env, name = 'main.mjs', flags = [] } = {}) {
  const file = join(project({ [name]: program }), name);
  const { output, ended } = launch(process.execPath, [...flags, '--inspect-brk=127.0.0.1:0', file], { env: { ...process.env, ...env } });
  const socket = new WebSocket(await vi.waitUntil(() => /ws:\S+(?=\s)/.exec(output.stderr)?.[0], 30_000));
  await once(socket, 'open');
  const replies = [];
  const post = (method, params) =>
    new Promise((resolve) => socket.send(JSON.stringify({ id: replies.push(resolve) - 1, method, params })));
  const urls = new Map();
  const stops = [];
  socket.on('message', async (data) => {
    const { id, result, method, params } = JSON.parse(data);
    if (id !== undefined) replies[id](result);
    if (method === 'Debugger.scriptParsed') urls.set(params.scriptId, params.url);
    if (method === 'NodeRuntime.waitingForDisconnect') socket.close();
    if (method !== 'Debugger.paused') return;
    if (params.reason !== 'Break on start') {
      const [{ callFrameId, location }] = params.callFrames;
      const watched = await post('Debugger.evaluateOnCallFrame', { callFrameId, expression: watch, returnByValue: true });
      stops.push([`${urls.get(location.scriptId).split('/').at(-1)}:${location.lineNumber + 1}`, watched.result.value]);
    }
    post('Debugger.resume');
  });
  await post('Debugger.enable');
  await post('NodeRuntime.notifyWhenWaitingForDisconnect', { enabled: true });
  for (const [lineNumber, line] of program.split('\n').entries()) {
    if (line.endsWith('// break')) await post('Debugger.setBreakpointByUrl', { url: pathToFileURL(file).href, lineNumber });
  }
  post('Runtime.runIfWaitingForDebugger');
  const { code, stdout, stderr } = await ended;
  expect(code, stderr).toBe(0);
  return { stops, printed: JSON.parse(stdout), stderr };
}

const START = `import { createContext } from 'stagelet'; const sc = createContext({ executors: 1 });`;
const INLINE = { STAGELET_BACKEND: 'inline' };

test('a debugger does not stop the program while it captures', async () => {
  const { stops, printed } = await debug(`${START}
    const counter = () => { let n = 0; return [() => ++n, () => n]; };
    const [[add, read], [, readOther]] = [counter(), counter()];
    class Report {
      factor = 3;
      scale = (x) => x * this.factor;
      run() {
        return sc.range(0, 3).map(this.scale).map((x) => x + this.factor).map((x) => [x, add() - read(), readOther()]).collect();
      }
    }
    console.log(JSON.stringify(await new Report().run()));`);
  expect(printed).toEqual([[3, 0, 0], [6, 0, 0], [9, 0, 0]]);
  expect(stops).toEqual([]);
});

test('on the inline backend, a breakpoint and a debugger statement stop in the task, with its variables', async () => {
  const program = `${START}
    const rate = 2;
    const totals = sc.parallelize([5, 7], 1).map((price) => {
      const total = price * rate; // break
      if (price === 7) debugger;
      return total;
    });
    console.log(JSON.stringify(await totals.collect()));`;
  const { stops, printed } = await debug(program, { watch: '[price, rate]', env: INLINE });
  expect(printed).toEqual([10, 14]);
  expect(stops).toEqual([['main.mjs:4', [5, 2]], ['main.mjs:4', [7, 2]], ['main.mjs:5', [7, 2]]]);
});

test('a debugger statement stops in a task that is written in TypeScript', async () => {
  const program = `${START}
    const rate: number = 2;
    const totals = sc.parallelize([5], 1).map((price: number) => {
      debugger;
      return price * rate;
    });
    console.log(JSON.stringify(await totals.collect()));`;
  const flags = ['--import', pathToFileURL(createRequire(import.meta.url).resolve('tsx')).href];
  const { stops, printed } = await debug(program, { watch: '[price, rate]', env: INLINE, name: 'main.mts', flags });
  expect(printed).toEqual([10]);
  expect(stops).toEqual([[expect.stringContaining('main.mts'), [5, 2]]]);
});

const COUNTING = `${START}
  let calls = 0;
  class Report {
    factor = 3;
    scale = (x) => {
      FIRST
      return x * this.factor;
    };
  }
  let scaled = sc.parallelize([5], 1);
  CAPTURE
  const callsOnDriver = calls;
  console.log(JSON.stringify([callsOnDriver, await scaled.collect()]));`;
const MAP = 'void (scaled = scaled.map(new Report().scale))';

test('a debugger statement at the start of an arrow that uses this stops only in the task', async () => {
  const program = COUNTING.replace('FIRST', 'debugger; calls++;').replace('CAPTURE', MAP);
  const { stops, printed } = await debug(program, { watch: 'x', env: INLINE });
  expect(printed).toEqual([0, [15]]);
  expect(stops).toEqual([['main.mjs:6', 5]]);
});

test('a breakpoint there is also met at the capture, where the arrow does not run whatever the debugger evaluates', async () => {
  const program = COUNTING.replace('FIRST', 'calls++; // break').replace('CAPTURE', MAP);
  const { stops, printed } = await debug(program, { watch: '[1, 2].map(() => typeof x)[0]', env: INLINE });
  expect(printed).toEqual([0, [15]]);
  expect(stops).toEqual([['main.mjs:6', 'object'], ['main.mjs:6', 'number']]);
});

test('an arrow that is passed from the console of a paused debugger does not run', async () => {
  const program = COUNTING.replace('FIRST', 'calls++;').replace('CAPTURE', 'debugger;');
  const { printed } = await debug(program, { watch: MAP, env: INLINE });
  expect(printed).toEqual([0, [15]]);
});
