import { mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { expect, onTestFinished, vi } from 'vitest';
import { Context } from '../../src/context/context.ts';
import { settingsOf } from '../../src/context/options.ts';
import { runOutsideAttempts } from '../../src/executor/current.ts';
import { Executor } from '../../src/executor/executor.ts';
import { sharedProcessPorts } from '../../src/ports/node.ts';

const EVENTS = ['jobEnd', 'stageStart', 'stageEnd', 'attemptStart', 'attemptEnd', 'executorAdded', 'executorLost'];

const later = (work) => runOutsideAttempts(() => setImmediate(work));

export const until = (condition) => vi.waitUntil(condition, { timeout: 30_000, interval: 2 });
export const matching = (pattern) => (item) => Object.entries(pattern).every(([key, value]) => item[key] === value);
export const errorOf = (promise) => promise.then(() => expect.unreachable('The action succeeded.'), (error) => error);

/** One direction of a link. Messages stay in order, so all that follows a held one waits with it. */
class Wire {
  #queue = [];
  #isBlocked = false;

  constructor(intercept, deliver) {
    this.intercept = intercept;
    this.deliver = deliver;
  }

  send(messages) {
    this.#queue.push(...structuredClone(messages));
    later(() => this.#run());
  }

  #run() {
    while (!this.#isBlocked && this.#queue.length > 0) {
      const message = this.#queue.shift();
      const released = this.intercept(message);
      if (!released) this.deliver(message);
      else {
        this.#isBlocked = true;
        released.then(() => {
          this.#isBlocked = false;
          this.deliver(message);
          this.#run();
        });
      }
    }
  }
}

/** The real disk, with a record of what was done to it. `fail` makes the next matching calls fail. */
function watchedDisk() {
  const { disk } = sharedProcessPorts;
  const calls = [];
  const faults = [];
  const note = (call, path, to) => {
    calls.push({ call, path, to });
    const fault = faults.find((fault) => fault.times > 0 && fault.call === call && fault.name.test(basename(path)));
    if (!fault) return;
    fault.times--;
    throw Object.assign(new Error(`${fault.code}: ${call} ${path}`), { code: fault.code });
  };
  const noted = (call) => async (path, ...rest) => (note(call, path, ...rest), disk[call](path, ...rest));
  const port = {
    ...disk,
    open: noted('open'),
    publish: noted('publish'),
    makeFolder: noted('makeFolder'),
    async create(path) {
      const file = await noted('create')(path);
      return { close: file.close, write: async (bytes) => (note('write', path), file.write(bytes)) };
    },
  };
  const fail = (call, name, code, times = Infinity) => {
    const fault = { call, name, code, times };
    faults.push(fault);
    return () => void (fault.times = 0);
  };
  return { port, calls, fail };
}

/**
 * The real scheduler and executors in this thread, joined by links on which a test can hold any message.
 *
 * A message is described by its `type` (for a request its method, and for a reply the method and `Reply`), its executor,
 * and the task of the attempt that it concerns. `settings` may override any of the engine's.
 */
export async function cluster(settings = {}) {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), 'test-')));
  const disk = watchedDisk();
  const ports = { ...sharedProcessPorts, disk: disk.port, warn: () => {} };
  const [messages, holds, tasks, links] = [[], [], new Map(), new Map()];

  function start(setup, listener) {
    const { executorId } = setup;
    const requests = new Map();
    let isAlive = true;
    const describe = (message, isUp) => {
      if (message.type === 'launch') tasks.set(message.task.attemptId, message.task);
      if (message.type === 'request' && isUp) requests.set(message.requestId, message);
      const request = message.type === 'reply' && !isUp ? requests.get(message.requestId) : undefined;
      const { attemptId } = message.task ?? message.report ?? (request ?? message).request ?? message;
      const type = request ? `${request.method}Reply` : (message.method ?? message.type);
      return { ...tasks.get(attemptId), ...message, ...message.report, type, executorId };
    };
    const intercept = (isUp) => (message) => {
      const described = describe(message, isUp);
      messages.push(described);
      const hold = holds.find(({ pattern, message }) => !message && matching(pattern)(described));
      if (hold) hold.message = described;
      return hold?.released;
    };
    const up = new Wire(intercept(true), (message) => isAlive && listener.onMessages([message]));
    const executor = new Executor(setup, ports, (sent) => up.send(sent));
    const down = new Wire(intercept(false), (message) => executor.receive([message]));
    const kill = () => {
      if (!isAlive) return;
      isAlive = false;
      executor.halt();
      later(() => listener.onExit('crashed'));
    };
    const cutOff = () => {
      isAlive = false;
      later(() => listener.onExit('was cut off', true));
    };
    const link = { pid: process.pid, host: 'here', send: (sent) => down.send(sent), kill, cutOff };
    links.set(executorId, link);
    return link;
  }

  const options = { executors: 2, memory: '64MB', localDir: folder, checkpointDir: join(folder, 'checkpoints') };
  const all = { ...settingsOf({ ...options, killGrace: 60_000 }, 'inline', 'app'), ...settings };
  const backend = { start, startLocal: start, removeOnExit: () => () => {}, close: async () => {} };
  const sc = new Context({ settings: all, ports, backend });
  const events = Object.fromEntries(EVENTS.map((name) => [name, []]));
  for (const name of EVENTS) sc.on(name, (event) => events[name].push(event));
  const breaches = watchStageAttempts(sc);
  onTestFinished(async () => {
    for (const hold of holds.splice(0)) hold.release();
    await sc.stop();
    rmSync(folder, { recursive: true, force: true });
    expect(breaches).toEqual([]);
  });
  await until(() => events.executorAdded.length === all.executors);
  async function replaced(end) {
    const added = events.executorAdded.length;
    end();
    await until(() => events.executorAdded.length > added);
  }

  return {
    sc,
    events,
    messages,
    folder,
    disk,
    /** Holds the next message that matches. `reached()` gives its description. */
    hold(pattern) {
      const hold = { pattern, reached: () => until(() => hold.message) };
      hold.released = new Promise((resolve) => (hold.release = resolve));
      holds.push(hold);
      return hold;
    },
    /** The first matching event, once there is one. */
    event: (name, pattern) => until(() => events[name].find(matching(pattern))),
    /** Each stage attempt so far, as `stage.attempt:tasks`. */
    submissions: () => events.stageStart.map((stage) => `${stage.stageId}.${stage.stageAttemptId}:${stage.taskCount}`),
    /** Makes the next reads of a shuffle's output fail. */
    failFetches: (shuffleId, times) => disk.fail('open', new RegExp(`^shuffle-${shuffleId}-`), 'ENOENT', times),
    /** Resolves once the executor's replacement is ready. */
    crash: (executorId) => replaced(links.get(executorId).kill),
    /** The same, but the executor runs on, unheard by the driver. */
    cutOff: (executorId) => replaced(links.get(executorId).cutOff),
  };
}

/** Holds every test to S11: a stage has at most one active stage attempt, and only that one launches tasks. */
function watchStageAttempts(sc) {
  const active = new Map();
  const breaches = [];
  sc.on('stageStart', ({ stageId, stageAttemptId }) => {
    if (active.has(stageId)) breaches.push(`Stage ${stageId} has two active attempts.`);
    active.set(stageId, stageAttemptId);
  });
  sc.on('stageEnd', ({ stageId }) => active.delete(stageId));
  sc.on('attemptStart', ({ stageId, stageAttemptId, taskId }) => {
    if (active.get(stageId) !== stageAttemptId) breaches.push(`Task ${taskId} was launched by an ended stage attempt.`);
  });
  return breaches;
}

export const upTo = (count) => Array.from({ length: count }, (_, index) => index);
export const sorted = (numbers) => numbers.toSorted((a, b) => a - b);

/** The numbers below 100, after one shuffle. */
export const shuffled = (sc, maps, reducers) => sc.range(0, 100, 1, maps).map((x) => [x, x]).groupByKey(reducers).keys();
