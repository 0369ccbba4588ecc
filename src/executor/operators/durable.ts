import { decodeBatch, encodeBatch } from '../../codec/index.ts';
import { DurableFolder } from '../../durable/folder.ts';
import { openSegment, parseSegment } from '../../durable/segments.ts';
import { batchesOf, type Flow } from '../../pipeline/flow.ts';
import type { Step } from '../../pipeline/loop.ts';
import { type DurableUnit, splitBytesOf } from '../../plan/layout.ts';
import { FatalError } from '../../protocol/errors.ts';
import type { NodeSpec } from '../../protocol/plan.ts';
import { UnitWriter } from './durable-writer.ts';
import type { OperatorInput } from './input.ts';
import { type Batches, type Marked, type OnMark, Slicer, throughAsync, throughSteps } from './marks.ts';
import { isStep, stepOf } from './steps.ts';

/** How quickly an asynchronous operator takes records says little of how long they will take, so it gets few at once. */
const MAX_ASYNC_SLICE = 32;
/** Units whose last segment may be on its way while later units are computed. */
const MAX_CLOSING_UNITS = 8;

type Input = OperatorInput<readonly DurableUnit[]>;
/** Runs any operator that is not a step. */
type FlowOf = (input: OperatorInput) => Flow;

/** One partition of a durable RDD: what is stored is read, and the rest is computed and stored as it passes. */
export async function* durable(input: Input, flowOf: FlowOf, onUnitEnd: OnMark = () => {}): AsyncGenerator<unknown[]> {
  const { attempt, split: units } = input;
  const folder = new DurableFolder(attempt.services.ports, input.spec.durable!.folder);
  for (let next = 0; next < units.length;) {
    const from = yield* read(input, folder, units[next]!);
    let end = next + 1;
    if (from === Infinity) onUnitEnd(from);
    else if (units[next]!.isIrreplaceable) {
      throw new FatalError(
        `A file in ${folder.path} is damaged or gone. Its partition cannot be computed again alone, since it must ` +
          'agree with the others. Run the program again, which will compute them all.',
      );
    } else {
      // Neighbours are computed in one flow, or mapAsync() over small files would make one call at a time.
      while (units[end]?.segments.length === 0) end++;
      const run = units.slice(next, end);
      yield* store(input, folder, run, from, computed({ ...input, split: run }, from, flowOf), onUnitEnd);
    }
    next = end;
  }
}

/** Gives a unit's stored records up to any damage, and returns how many input records those account for. */
async function* read({ attempt }: Input, folder: DurableFolder, unit: DurableUnit): AsyncGenerator<unknown[], number> {
  const { metrics, services } = attempt;
  let [position, count] = [0, 0];
  for (const name of unit.segments) {
    const segment = parseSegment(name)!;
    const frames = await openSegment(folder, segment);
    if (!frames) {
      // A folder that may only be read keeps the damaged file, which costs no more than finding it again.
      await folder.remove(name).catch(() => {});
      services.send({ type: 'segmentUpdated', folder: folder.path, name, isStored: false });
      if (!unit.isIrreplaceable)
        services.ports.warn(`Stored work in ${folder.path} is damaged or gone, so it is computed again.`);
      break;
    }
    for await (const frame of frames) {
      const records = await decodeBatch(frame);
      metrics.inputBytes += frame.length;
      metrics.inputRecords += records.length;
      count += records.length;
      yield records;
    }
    position = segment.to;
  }
  // The input of an unfinished unit is about to be read from its start, and must not count twice.
  if (position < Infinity) metrics.inputRecords -= count;
  else attempt.position.givenSize += splitBytesOf(unit);
  return position;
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

/** The output of some units, less that for the first `from` input records of the first. */
function computed(input: Input, from: number, flowOf: FlowOf): Marked {
  const { attempt } = input;
  const { chain, isResumable } = input.spec.durable!;
  let marked = sourceOf(input, flowOf);
  if (isResumable) {
    const maxLength = chain.every(({ operator }) => isStep(operator)) ? Infinity : MAX_ASYNC_SLICE;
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
  /** Oldest first. Only the last may still be collecting. */
  const writers = [new UnitWriter(attempt, folder, units[0]!.key, from)];
  let finished = 0;
  const onMark: OnMark = (count) => {
    if (count < Infinity) return writers.at(-1)!.settle(count);
    writers.at(-1)!.finish();
    finished++;
    if (finished < units.length) writers.push(new UnitWriter(attempt, folder, units[finished]!.key, 0));
    onUnitEnd(count);
  };
  async function awaitAllBut(count: number): Promise<void> {
    while (writers.length > count) {
      await writers[0]!.ended;
      writers.shift()?.check();
    }
  }
  async function stop(): Promise<void> {
    const stopping = writers.splice(0);
    for (const writer of stopping) writer.stop();
    await Promise.all(stopping.map(({ ended }) => ended));
  }
  // The finally block does not run if the user's code abandons an iterator.
  attempt.context.onCompletion(stop);
  try {
    for await (const batch of output(onMark)) {
      // It is encoded before later steps can change it.
      await writers.at(-1)!.add(encodeBatch(batch));
      await awaitAllBut(MAX_CLOSING_UNITS);
      yield batch;
    }
    if (finished < units.length) throw new FatalError('An operator above durable() did not report its progress.');
    await awaitAllBut(0);
  } finally {
    await stop();
  }
}
