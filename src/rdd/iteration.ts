import { checkOptions } from '../check/index.ts';
import { reachableFrom } from '../plan/index.ts';
import { AbortError } from '../protocol/errors.ts';
import { ResultDecoder } from '../scheduler/data/result-decoder.ts';
import { ACTION_CHECKS, openAction } from './act.ts';
import type { Dataset } from './dataset.ts';
import { defaultPartitions } from './sources.ts';
import type { ActionOptions } from './types.ts';

/** One partition is computed ahead for each slot, within these limits, since the driver has to hold their bytes. */
const [MIN_AHEAD, MAX_AHEAD] = [2, 8];

/** Each partition is a job of its own, so nothing is held on an executor while the loop's body runs. */
export function iterate({ scheduler, node }: Dataset, options?: ActionOptions): AsyncIterableIterator<unknown> {
  checkOptions('toLocalIterator()', options, ACTION_CHECKS);
  const given = options && { ...options, properties: { ...options.properties } };
  let cancel = (): void => {};

  async function* records(): AsyncGenerator<unknown> {
    const { run, failure, close } = openAction(scheduler, 'toLocalIterator', given);
    cancel = () => run.cancel(new AbortError('The job was cancelled, because the loop over its records has ended.'));
    try {
      const count = await run.prepare(node);
      // The tasks of a barrier stage can only run all together.
      const isBarrier = reachableFrom(node, ({ parents }) => parents).some(({ isBarrier }) => isBarrier);
      const ahead = Math.max(MIN_AHEAD, Math.min(MAX_AHEAD, defaultPartitions(scheduler)));
      const jobs: Promise<(readonly Uint8Array[])[]>[] = [];
      let next = 0;
      const submit = (): void => {
        while (jobs.length < ahead && next < count) {
          const partitions = Array.from({ length: isBarrier ? count : 1 }, (_, index) => next + index);
          next += partitions.length;
          jobs.push(run.runEncoded(node, { action: { kind: 'collect' }, partitions }));
          // Its failure is reported when its turn comes, if that ever does.
          jobs.at(-1)!.catch(() => {});
        }
      };
      for (submit(); jobs.length > 0;) {
        const partitions = await jobs.shift()!;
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
