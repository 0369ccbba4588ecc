import { checkOptions, isBoolean } from '../check/index.ts';
import { AbortError } from '../protocol/errors.ts';
import { ResultDecoder } from '../scheduler/data/result-decoder.ts';
import { ACTION_CHECKS, openAction } from './act.ts';
import type { Dataset } from './dataset.ts';
import { defaultPartitions } from './sources.ts';
import type { IteratorOptions } from './types.ts';

/** One partition is computed ahead for each slot, within these limits, since the driver has to hold their bytes. */
const [MIN_AHEAD, MAX_AHEAD] = [2, 8];

type Results = Promise<(readonly Uint8Array[])[]>;

/** The jobs whose results have not been taken. They come in the order of their submission, or else of their ends. */
class JobQueue {
  size = 0;
  readonly #isOrdered: boolean;
  readonly #due: Results[] = [];
  #wake = (): void => {};

  constructor(isOrdered: boolean) {
    this.#isOrdered = isOrdered;
  }

  add(results: Results): void {
    this.size++;
    if (this.#isOrdered) this.#due.push(results);
    // A failure is reported when its turn comes, if that ever does.
    const onEnd = (): void => {
      if (!this.#isOrdered) this.#due.push(results);
      this.#wake();
    };
    results.then(onEnd, onEnd);
  }

  async take(): Results {
    if (this.#due.length === 0) await new Promise<void>((resolve) => (this.#wake = resolve));
    this.size--;
    return this.#due.shift()!;
  }
}

/** Each partition is a job of its own, so nothing is held on an executor while the loop's body runs. */
export function iterate({ scheduler, node }: Dataset, options?: IteratorOptions): AsyncIterableIterator<unknown> {
  checkOptions('toLocalIterator()', options, { ...ACTION_CHECKS, ordered: isBoolean });
  const given = options && { ...options, properties: { ...options.properties } };
  let cancel = (): void => {};

  async function* records(): AsyncGenerator<unknown> {
    const { run, failure, close } = openAction(scheduler, 'toLocalIterator', given);
    cancel = () => run.cancel(new AbortError('The job was cancelled, because the loop over its records has ended.'));
    try {
      const count = await run.prepare(node);
      // The tasks of a barrier stage can only run all together.
      const isBarrier = node.hasBarrier;
      const ahead = Math.max(MIN_AHEAD, Math.min(MAX_AHEAD, defaultPartitions(scheduler)));
      const jobs = new JobQueue(given?.ordered ?? true);
      let next = 0;
      const submit = (): void => {
        while (jobs.size < ahead && next < count) {
          const partitions = Array.from({ length: isBarrier ? count : 1 }, (_, index) => next + index);
          next += partitions.length;
          jobs.add(run.runEncoded(node, { action: { kind: 'collect' }, partitions }));
        }
      };
      for (submit(); jobs.size > 0;) {
        const partitions = await jobs.take();
        submit();
        for (const bytes of partitions.flat()) {
          for (const record of await new ResultDecoder(scheduler.ports.collector).decode(bytes)) {
            run.check();
            yield record;
          }
        }
      }
      await run.writeCheckpoints(node);
    } catch (error) {
      throw failure(error);
    } finally {
      cancel();
      close();
    }
  }

  const generator = records();
  return {
    next: () => generator.next(),
    return(value) {
      // A generator would first wait for any next() that is under way, and so for its job.
      cancel();
      return generator.return(value);
    },
    [Symbol.asyncIterator]() {
      return this;
    },
  };
}
