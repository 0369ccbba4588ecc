// How records move inside one attempt. A `Flow` is a source of batches with steps to apply to each record, and `pump` runs
// it into a sink, pausing often enough to notice a kill. Start here. `loop.ts` generates the loop that `pump` drives.

import { estimateBatchSize } from '../codec/index.ts';
import type { Tuning } from '../protocol/settings.ts';
import {
  type Bookmark,
  isOneForOne,
  loopFor,
  mayReuseRecords,
  type Pulled,
  type Sink,
  type SourceKind,
  type Step,
} from './loop.ts';
import { fileOnly, type Locator, type Origins, shifted } from './origins.ts';
import type { ReadPosition } from './read-position.ts';
import { ReuseGuard } from './reuse-guard.ts';

/** A batch of pairs, as two arrays of one length. */
export interface Columns {
  readonly keys: unknown[];
  readonly values: unknown[];
  /** Their size as objects, if it has been estimated already. */
  readonly bytes?: number;
  /** The size as bytes of the whole partition that they are part of, if it is known. */
  readonly partitionBytes?: number;
}

/** A partition that is yet to be computed: a source of batches, and the steps to fuse over it. It is run once. */
export interface Flow {
  readonly source: AsyncIterable<unknown[] | Columns | Pulled>;
  readonly kind: SourceKind;
  readonly steps: readonly Step[];
  /** Called if every record has been through, and not if the consumer stops early. */
  readonly onEnd: readonly (() => void)[];
}

/** The attempt that a flow runs in. */
export interface Pacer {
  readonly settings: Pick<Tuning, 'batchBytes' | 'maxBatchRecords'>;
  /** Present once the attempt has begun to read files. */
  readonly origins?: Origins | undefined;
  readonly position?: ReadPosition;
  now(): number;
  /** Throws if the attempt is killed, and lets other work have a turn if it is due one. */
  pace(): Promise<void>;
}

const flowOf = (kind: SourceKind, source: Flow['source']): Flow => ({ source, kind, steps: [], onEnd: [] });
export const recordFlow = (source: AsyncIterable<unknown[]>): Flow => flowOf('records', source);
export const pairFlow = (source: AsyncIterable<Columns>): Flow => flowOf('columns', source);
export const returnedFlow = (source: AsyncIterable<unknown[] | Pulled>): Flow => flowOf('returned', source);

/** The most steps in one loop. V8 stops inlining long before this, and will not optimise a function that is very large. */
const MAX_FUSED_STEPS = 24;

export function withStep(pacer: Pacer, flow: Flow, step: Step): Flow {
  const base = flow.steps.length < MAX_FUSED_STEPS ? flow : recordFlow(batchesOf(pacer, flow));
  return { ...base, steps: [...base.steps, step] };
}

export const withEnd = (flow: Flow, end: () => void): Flow => ({ ...flow, onEnd: [...flow.onEnd, end] });

const STRIDE_MS = 2;
const STRIDE_GROWTH = 4;

/**
 * How many records to handle between pauses. It starts at one and follows what the records cost, so that slow functions
 * still notice a kill soon, and large records still make small batches.
 */
class Stride {
  length = 1;
  readonly #pacer: Pacer;
  #startedAt = 0;

  constructor(pacer: Pacer) {
    this.#pacer = pacer;
  }

  begin(): number {
    this.#startedAt = this.#pacer.now();
    return this.length;
  }

  /** `count` records were handled since `begin`, and they made this many bytes. */
  end(count: number, bytes: number): void {
    const { batchBytes, maxBatchRecords } = this.#pacer.settings;
    const load = Math.max((this.#pacer.now() - this.#startedAt) / STRIDE_MS, bytes / batchBytes);
    // A short stride, such as the tail of a batch, says little unless it was heavy.
    if (count < this.length && load <= 1) return;
    const fitting = Math.floor(count * Math.min(STRIDE_GROWTH, 1 / load));
    this.length = Math.max(1, Math.min(maxBatchRecords, fitting));
  }
}

interface Watcher {
  /** Gives the bytes that a stride added. */
  weigh(): number;
  /** Hears of each batch of the source before its first stride. */
  onBatch?(batch: object): void;
}

const lengthOf = (batch: object): number => (Array.isArray(batch) ? batch : (batch as Columns).keys).length;

function closeAll(iterators: Iterator<unknown>[]): void {
  try {
    iterators.pop()?.return?.();
  } finally {
    if (iterators.length > 0) closeAll(iterators);
  }
}

/** Runs a flow into a sink, and yields after each stride. */
export async function* pump(pacer: Pacer, flow: Flow, sink: Sink, watcher?: Watcher): AsyncGenerator<void> {
  const loop = loopFor(flow.kind, flow.steps, sink);
  const stride = new Stride(pacer);
  // Awaiting before each pull also keeps a long chain of operators from becoming a deep stack.
  await pacer.pace();
  const cursor = flow.kind === 'returned' ? undefined : pacer.position?.cursor();
  for await (const batch of flow.source) {
    watcher?.onBatch?.(batch);
    cursor?.hold(lengthOf(batch));
    let [budget, reached] = [stride.begin(), 0];
    const bookmark: Bookmark = { position: 0, open: [] };
    const run = loop(batch, budget, flow.steps, sink, bookmark);
    const resume = (answer: number | IteratorResult<unknown>): ReturnType<typeof run.next> => {
      try {
        return run.next(answer);
      } catch (error) {
        if (flow.kind !== 'returned') pacer.origins?.blame(error, batch, bookmark.position);
        throw error;
      }
    };
    try {
      for (;;) {
        let turn = resume(budget);
        while (typeof turn.value !== 'number') turn = resume(await turn.value.next());
        stride.end(budget - (turn.done ? turn.value : 0), watcher?.weigh() ?? 0);
        cursor?.advance(turn.done ? Infinity : turn.value - reached);
        reached = turn.value;
        yield;
        await pacer.pace();
        if (turn.done) break;
        budget = stride.begin();
      }
    } finally {
      closeAll(bookmark.open);
    }
    cursor?.release();
  }
  for (const end of flow.onEnd) end();
}

/** Runs a flow to its end, and gives the sink's state. */
export async function drain<State>(pacer: Pacer, flow: Flow, sink: Sink<State>): Promise<State> {
  const strides = pump(pacer, flow, sink);
  while (!(await strides.next()).done);
  return sink.state;
}

async function* unchanged<Batch extends object>(pacer: Pacer, flow: Flow): AsyncGenerator<Batch> {
  await pacer.pace();
  for await (const batch of flow.source as AsyncIterable<Batch>) {
    if (lengthOf(batch) > 0) yield batch;
    await pacer.pace();
  }
  for (const end of flow.onEnd) end();
}

/** A flow's records, in batches that are never empty. A batch may be the cache's own, so it must not be changed. */
export function batchesOf(pacer: Pacer, flow: Flow): AsyncGenerator<unknown[]> {
  return flow.steps.length === 0 && flow.kind === 'records'
    ? unchanged<unknown[]>(pacer, flow)
    : collected(pacer, flow);
}

/** Pumps a flow into a sink that gathers batches, and yields whenever what has been gathered may leave. */
function gathering(
  pacer: Pacer,
  flow: Flow,
  sink: Sink<{ guards: readonly ReuseGuard[] }>,
  watcher: Watcher,
): AsyncGenerator<void> {
  const strides = pump(pacer, flow, sink, watcher);
  return sink.state.guards.length === 0 ? strides : guarded(strides, sink.state.guards);
}

async function* guarded(strides: AsyncGenerator<void>, guards: readonly ReuseGuard[]): AsyncGenerator<void> {
  for await (const _ of strides) {
    for (const guard of guards) guard.endStride();
    if (!guards.some(({ isUndecided }) => isUndecided)) yield;
  }
  for (const guard of guards) guard.finish();
  yield;
}

const guardsFor = ({ kind, steps }: Flow, count: number): ReuseGuard[] =>
  mayReuseRecords(kind, steps) ? Array.from({ length: count }, () => new ReuseGuard()) : [];

async function* collected(pacer: Pacer, flow: Flow): AsyncGenerator<unknown[]> {
  const state = { records: [] as unknown[], guards: guardsFor(flow, 1) };
  // Pairs that are only passed on weigh what their batch did. After a sort, each look at one would miss the CPU's caches.
  const isPassedOn = flow.kind === 'columns' && flow.steps.every(({ kind }) => kind === 'keys' || kind === 'values');
  const weigh = (): number => (isPassedOn ? 0 : estimateBatchSize(state.records));
  // Of the source's present batch: where its records are from, its length, and how many records it has led to.
  let source: { locator: Locator; length: number; made: number } | undefined;
  const onBatch = (batch: object): void => {
    // Records that are left over from the batch before would be taken for this one's.
    const locator = state.records.length === 0 ? pacer.origins?.locatorOf(batch) : undefined;
    source = locator && { locator, length: lengthOf(batch), made: 0 };
  };
  for await (const _ of gathering(pacer, flow, { kind: 'collect', state, method: '' }, { weigh, onBatch })) {
    const { records } = state;
    if (records.length === 0) continue;
    state.records = [];
    if (source) {
      const { locator, length, made } = source;
      pacer.origins!.note(records, isOneForOne(flow.steps) ? shifted(locator, made) : fileOnly(locator, length));
      source.made += records.length;
    }
    yield records;
  }
}

export const sizeOfColumns = ({ keys, values, bytes }: Columns): number =>
  bytes ?? estimateBatchSize(keys) + estimateBatchSize(values);

/** A flow's pairs, in batches that are never empty. */
export async function* columnsOf(pacer: Pacer, flow: Flow, method: string): AsyncGenerator<Columns> {
  if (flow.steps.length === 0 && flow.kind === 'columns') return yield* unchanged<Columns>(pacer, flow);
  const state = { keys: [] as unknown[], values: [] as unknown[], guards: guardsFor(flow, 2) };
  let bytes = 0;
  const weigh = (): number => {
    bytes = sizeOfColumns(state);
    return bytes;
  };
  for await (const _ of gathering(pacer, flow, { kind: 'columns', state, method }, { weigh })) {
    const { keys, values } = state;
    if (keys.length === 0) continue;
    state.keys = [];
    state.values = [];
    yield { keys, values, bytes };
  }
}
