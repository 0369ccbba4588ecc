import { encodeBatch } from '../../codec/index.ts';
import { DurableFolder } from '../../durable/folder.ts';
import { batchesOf, type Flow } from '../../pipeline/flow.ts';
import type { Step } from '../../pipeline/loop.ts';
import type { DurableUnit } from '../../plan/layout.ts';
import { FatalError } from '../../protocol/errors.ts';
import type { NodeSpec } from '../../protocol/plan.ts';
import { DurableReader } from './durable-reader.ts';
import { DurableWriter } from './durable-writer.ts';
import type { OperatorInput } from './input.ts';
import { type Batches, type Marked, type OnMark, Slicer, throughAsync, throughSteps } from './marks.ts';
import { isStep, stepOf } from './steps.ts';

/** How quickly an asynchronous operator takes records says little of how long they will take, so it gets few at once. */
const MAX_ASYNC_SLICE = 32;

type Input = OperatorInput<readonly DurableUnit[]>;
/** Runs any operator that is not a step. */
type FlowOf = (input: OperatorInput) => Flow;

/** One partition of a durable RDD: what is stored is read, and the rest is computed and stored as it passes. */
export async function* durable(input: Input, flowOf: FlowOf, onUnitEnd: OnMark = () => {}): AsyncGenerator<unknown[]> {
  const { attempt, split: units } = input;
  const folder = new DurableFolder(attempt.services.ports, input.spec.durable!.folder);
  const reader = new DurableReader(attempt, folder);
  for (let next = 0; next < units.length;) {
    const from = yield* reader.read(units[next]!);
    let end = next + 1;
    if (from === Infinity) onUnitEnd(from);
    else if (units[next]!.isIrreplaceable) {
      throw new FatalError(
        `A file in ${folder.path} is damaged or gone. Its partition cannot be computed again alone, since it must ` +
          'agree with the others. Run the program again, which will compute them all.',
      );
    } else {
      // Neighbours are computed in one flow, or mapAsync() over small files would make one call at a time.
      while (end < units.length && reader.hasNothingOf(units[end]!)) end++;
      const run = units.slice(next, end);
      yield* store(input, folder, run, from, computed({ ...input, split: run }, from, flowOf), onUnitEnd);
    }
    next = end;
  }
}

/** The input of some units, with a mark at the end of each. */
function sourceOf(input: Input, flowOf: FlowOf): Marked {
  const { attempt, split: units } = input;
  const spec = input.spec.durable!.source;
  if (spec?.durable) {
    const split = units.map((unit) => unit.input as DurableUnit);
    return (onEnd) => durable({ ...input, spec, split }, flowOf, onEnd);
  }
  return async function* (onEnd) {
    for (const unit of units) {
      yield* batchesOf(attempt, spec ? flowOf({ ...input, spec, split: [unit.input] }) : await input.parent());
      onEnd(Infinity);
    }
  };
}

/** A rate limit may let calls through in a burst and then hold the rest of a slice for long, so its mean rate counts. */
function maxSliceFor({ operator }: NodeSpec, segmentMs: number): number {
  if (isStep(operator)) return Infinity;
  const { limit = Infinity, intervalMs = 1 } = (operator.kind === 'mapAsync' && operator.tuning.rateLimit) || {};
  return Math.min(MAX_ASYNC_SLICE, Math.ceil((limit * segmentMs) / intervalMs));
}

/** The output of some units, less that for the first `from` input records of the first. */
function computed(input: Input, from: number, flowOf: FlowOf): Marked {
  const { attempt } = input;
  const { chain, isResumable } = input.spec.durable!;
  let marked = sourceOf(input, flowOf);
  if (isResumable) {
    const maxLength = Math.min(...chain.map((spec) => maxSliceFor(spec, attempt.settings.segmentMs)));
    marked = new Slicer(attempt, maxLength).slice(marked, from);
  }
  let steps: Step[] = [];
  const asynchronous = (spec: NodeSpec, before: Marked): Marked =>
    throughAsync(attempt, before, (flow, progress) => flowOf({ ...input, spec, progress, parent: async () => flow }));
  for (const spec of chain) {
    if (isStep(spec.operator)) steps.push(stepOf(spec.operator, { ...input, spec }));
    else [marked, steps] = [asynchronous(spec, throughSteps(attempt, marked, steps)), []];
  }
  return throughSteps(attempt, marked, steps);
}

async function* store(
  { attempt }: Input,
  folder: DurableFolder,
  units: readonly DurableUnit[],
  from: number,
  output: Marked,
  onUnitEnd: OnMark,
): Batches {
  const writer = new DurableWriter(
    attempt,
    folder,
    units.map(({ key }) => key),
    from,
  );
  const onMark: OnMark = (count) => {
    writer.settle(count);
    if (count === Infinity) onUnitEnd(count);
  };
  // The finally block does not run if the user's code abandons an iterator.
  attempt.context.onCompletion(() => writer.stop());
  try {
    for await (const batch of output(onMark)) {
      // It is encoded before later steps can change it.
      await writer.add(encodeBatch(batch));
      yield batch;
    }
  } finally {
    await writer.stop();
  }
  writer.check();
  if (!writer.isStored) throw new FatalError('An operator above durable() did not report its progress.');
}
