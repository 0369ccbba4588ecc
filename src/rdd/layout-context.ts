import type { FileSplit } from '../io/contract.ts';
import { loadSource } from '../io/index.ts';
import { watchSaves } from '../output/history.ts';
import { type Layout, type LayoutContext, totalLength } from '../plan/layout.ts';
import { inputOf } from '../ports/store.ts';
import type { ActionOf } from '../protocol/plan.ts';
import type { ActionRun } from '../scheduler/jobs/action-run.ts';
import type { RddState } from '../scheduler/rdd-state.ts';
import { type Dataset, derive, packValue } from './dataset.ts';
import { layOutDurable, rememberedAbove } from './durable.ts';
import { sampleKeys } from './key-sample.ts';
import { defaultPartitions } from './sources.ts';
import { layOutQuery } from './sql-layout.ts';

/** Gives an RDD's operator what it needs to lay itself out. Any jobs that this takes belong to the action. */
export function layoutContextOf(dataset: Dataset, root: RddState, run: ActionRun): LayoutContext {
  const { scheduler } = dataset;
  const { plan, inputs } = dataset.node;
  const { method } = plan;
  const ask = (action: ActionOf<'count' | 'sampleKeys'>): Promise<unknown[][]> =>
    rememberedAbove({ scheduler, node: root }, inputs[0]!, action, () =>
      action.kind === 'count'
        ? run.runOnly(inputs[0]!, { action })
        : sampleKeys({ scheduler, node: inputs[0]! }, run, action),
    );
  return {
    method,
    inputs,
    defaultPartitions: () => defaultPartitions(scheduler),
    packKeys: (keys) => packValue(scheduler, keys, `the keys of ${method}()`),
    countRecords: async () => (await ask({ kind: 'count' })).flat() as number[],
    sampleKeys: (count) => ask({ kind: 'sampleKeys', count, method }),
    composeQuery: () => scheduler.holding(() => run.unlessCancelled(layOutQuery(dataset, root))),
    findStored: () => scheduler.holding(() => run.unlessCancelled(layOutDurable(dataset, run))),
    fillSpool: (spoolId) =>
      scheduler.holding(() => scheduler.spools.get(spoolId).fill((work) => run.unlessCancelled(work))),
    async splitFiles(reading, patterns, pickFolder) {
      const source = await loadSource(reading.format);
      const isReplaced = watchSaves(scheduler);
      const planning = source.plan(patterns, reading.options, {
        input: inputOf(scheduler.ports),
        defaultPartitions: defaultPartitions(scheduler),
        pickFolder,
        async probe(probes) {
          const { node } = derive(scheduler, method, { kind: 'probe', reading, planning: { probes } });
          return (await run.runOnly(node, { action: { kind: 'collect' } })).flat();
        },
      });
      return filesLayout(await run.unlessCancelled(planning), isReplaced);
    },
  };
}

/** Apart from the context, so that the layout does not keep the action alive. */
const filesLayout = (splits: FileSplit[][], isReplaced: (file: string) => boolean): Layout<FileSplit[]> => ({
  partitionCount: splits.length,
  sizeOf: (at) => totalLength(splits[at]!),
  splitOf: (at) => splits[at]!.map((split) => (isReplaced(split.path) ? { ...split, isReplaced: true } : split)),
});
