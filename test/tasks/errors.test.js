import { readFileSync } from 'node:fs';
import { inspect } from 'node:util';
import { JobFailedError, TaskContext } from 'stagelet';
import { describe, expect, test } from 'vitest';
import { BACKENDS, launch, project, rejection, start } from '../support/index.js';
import { each, endings, inTask, newBoard, sharedContext } from './support.js';

const shared = sharedContext({ executors: 1 });
const causeOf = async (fn) => (await rejection(inTask(shared().sc, fn))).cause;
const raise = (error) => {
  throw error;
};

class HttpError extends Error {
  name = 'HttpError';
  constructor(status, options) {
    super(`status ${status}`, options);
    this.status = status;
  }
  get isRetriable() {
    return this.status >= 500;
  }
}

describe('an error on its way to the driver', () => {
  test.each(BACKENDS)(
    'A27: on %s it keeps its class, name, message, properties, cause and suppressed',
    async (backend) => {
      const job = inTask(start({ backend, executors: 1 }).sc, (context) => {
        context.onCompletion(() => raise(new SyntaxError('while closing')));
        const error = new HttpError(503, { cause: new TypeError('socket', { cause: 'reset' }) });
        throw Object.assign(error, { headers: new Map([['retry', 1n]]) });
      });
      const { cause } = await rejection(job);
      expect(cause).toBeInstanceOf(HttpError);
      expect(cause).toMatchObject({ name: 'HttpError', message: 'status 503', status: 503, isRetriable: true });
      expect(cause.headers).toEqual(new Map([['retry', 1n]]));
      expect(cause.cause).toBeInstanceOf(TypeError);
      expect([cause.cause.message, cause.cause.cause]).toEqual(['socket', 'reset']);
      expect(cause.suppressed.map(String)).toEqual(['SyntaxError: while closing']);
    },
  );

  test("A27: its stack points at the user's line, and the job's at the action", async () => {
    const script = [
      "import { createContext } from 'stagelet';",
      'const sc = createContext({ executors: 1, maxFailures: 1 });',
      'function parse(n) {',
      "  throw new Error('bad ' + n);",
      '}',
      'const parsed = sc.range(0, 1).map((n) => parse(n));',
      'await parsed.count().catch((error) => console.log(JSON.stringify([error.stack, error.cause.stack])));',
    ];
    const cwd = project({ 'main.mjs': script.join('\n') });
    const { stdout } = await launch(process.execPath, ['main.mjs'], { cwd }).ended;
    const [job, task] = JSON.parse(stdout).map((stack) => stack.split('\n'));
    expect(job[1]).toMatch(/main\.mjs:7:/);
    expect(task.slice(0, 3)).toEqual([
      'Error: bad 0',
      expect.stringMatching(/parse .*main\.mjs:4:9/),
      expect.stringMatching(/main\.mjs:6:/),
    ]);
  });

  test("A27: Node's own errors keep their codes and can be printed", async () => {
    expect(await causeOf(() => readFileSync('/no/such/file'))).toMatchObject({ code: 'ENOENT', syscall: 'open' });
    const invalid = await causeOf(() => Buffer.alloc('many'));
    expect([invalid instanceof TypeError, invalid.code]).toEqual([true, 'ERR_INVALID_ARG_TYPE']);
    const timedOut = await causeOf(() => raise(new DOMException('too slow', 'TimeoutError')));
    expect([timedOut.name, timedOut.message, timedOut.code]).toEqual(['TimeoutError', 'too slow', 23]);
    expect(inspect(timedOut)).toContain('too slow');
    const all = await causeOf(() => Promise.any([Promise.reject(new RangeError('one'))]));
    expect([all instanceof AggregateError, all.errors.map(String)]).toEqual([true, ['RangeError: one']]);
  });

  test('A27: what its class keeps in private fields can still be read through its getters', async () => {
    class Refused extends Error {
      #status;
      constructor(status) {
        super('refused');
        this.#status = status;
      }
      get status() {
        return this.#status;
      }
    }
    const cause = await causeOf(() => raise(new Refused(403)));
    expect([cause.message, cause.status]).toEqual(['refused', 403]);
  });

  test('A27: a part that cannot be serialised arrives as text, and costs nothing else', async () => {
    const cause = await causeOf(() => {
      const error = Object.assign(new Error('tangled'), { pending: new Promise(() => {}), code: 7 });
      error.cause = error;
      throw Object.defineProperty(error, 'trap', { get: () => raise(new Error('no')), enumerable: true });
    });
    expect(cause).toMatchObject({
      message: 'tangled',
      code: 7,
      cause: 'tangled',
      pending: expect.stringContaining('Promise'),
    });
    expect(await causeOf(() => raise(new WeakMap()))).toContain('WeakMap');
  });

  test('A13, A27: a thrown value that is no error arrives as it is, or under an error if others were suppressed', async () => {
    const { sc, events } = shared();
    const error = await rejection(inTask(sc, () => raise({ status: 404 })));
    expect([error.cause, events.attemptEnd[0].error.cause]).toEqual([{ status: 404 }, { status: 404 }]);
    expect(error.message).toContain('{ status: 404 }');
    const cause = await causeOf((context) => {
      context.onCompletion(() => raise('second'));
      throw 'first';
    });
    expect(cause).toMatchObject({ message: 'first', cause: 'first', suppressed: ['second'] });
  });
});

describe('retries', () => {
  test('T3: the fourth failure fails the job, with the stage, the partition, the count and the last error', async () => {
    const { sc, events } = shared();
    const job = each(sc, 3).forEach((n) => n === 2 && raise(new Error(`try ${TaskContext.get().attemptNumber}`)));
    const error = await rejection(job);
    const { stageId } = events.stageStart[0];
    expect(error).toBeInstanceOf(JobFailedError);
    expect(error).toMatchObject({ stageId, partitionId: 2, cause: { message: 'try 3' } });
    expect(error.message).toMatch(new RegExp(`stage ${stageId} .*partition 2, after 4 attempts: try 3$`));
  });

  test('T3, T10: three failures do not fail it, even on one executor', async () => {
    const { sc, events } = shared();
    expect(await inTask(sc, ({ attemptNumber }) => (attemptNumber < 3 ? raise(new Error('not yet')) : 'done'))).toBe(
      'done',
    );
    expect(endings(events)).toEqual([...Array(3).fill('failed, charged'), 'succeeded']);
  });

  test('T4: attempts that shared a crashed executor are not charged and rerun alone, where a crash is charged', async () => {
    const { sc, events } = start({ executors: 1, slots: 2, maxFailures: 1 });
    const board = newBoard();
    const job = sc.runJob(each(sc, 2), async ({ partitionId, attemptNumber, executorMetrics }) => {
      if (attemptNumber > 0) board.note(executorMetrics.attempts);
      board.raise(`in ${partitionId}`);
      await board.until('in 0', 'in 1');
      if (partitionId === 1) process.exit(3);
      if (attemptNumber === 0) await board.until('never');
    });
    expect((await rejection(job)).message).toMatch(/partition 1, after 2 attempts: Executor \w+ exited with code 3/);
    expect(endings(events)).toEqual(['lost', 'lost', 'succeeded', 'lost, charged']);
    expect(board.notes()).toEqual([1, 1]);
  });

  test('T6: a function or a result that cannot be serialised fails without a retry', async () => {
    const { sc, events } = shared();
    const pending = new Promise(() => {});
    expect(() => each(sc, 1).map(() => pending)).toThrow(expect.objectContaining({ name: 'ClosureError' }));
    expect((await rejection(inTask(sc, () => pending))).name).toBe('ClosureError');
    expect(events.attemptStart).toEqual([]);
    const error = await rejection(inTask(sc, () => ({ cache: new WeakMap() })));
    expect(error.message).toMatch(/after 1 attempt, since no retry can help: .*WeakMap/);
  });

  test.each([1, 8])(
    'T6: results past the limit fail the job without a retry, from %i partitions',
    async (partitions) => {
      const { sc, events } = start({ backend: 'inline', maxResultSize: '10KB' });
      const large = sc.range(0, 8, 1, partitions).map((n) => String(n).repeat(2000));
      expect((await rejection(large.collect())).message).toMatch(/larger than the limit of 10 KB.*maxResultSize/);
      expect(events.attemptStart.filter(({ attemptNumber }) => attemptNumber > 0)).toEqual([]);
      expect(await large.count()).toBe(8);
    },
  );
});
