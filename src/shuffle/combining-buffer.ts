import { estimateBatchSize, KeyTable } from '../codec/index.ts';
import { pump } from '../pipeline/flow.ts';
import type { Flow } from '../pipeline/flow.ts';
import type { RecordFunction } from '../pipeline/loop.ts';
import type { RunningTask } from '../storage/running-task.ts';
import type { BufferAccount } from '../storage/task-memory.ts';
import { batchesOfBuffer } from './draining.ts';
import type { Buffered } from './draining.ts';
import type { Scatter } from './scatter.ts';

/** How a flow's pairs are folded into the table. The kinds are the pipeline's sinks. */
export interface Filling {
  readonly kind: 'combine' | 'merge' | 'group' | 'cogroup';
  readonly fns?: readonly RecordFunction[];
  readonly method: string;
  /** Which of a cogroup's inputs this is. */
  readonly side?: number;
}

const ARRAY_BYTES = 64;
/** A slot in a group, with its share of the room that a growing array keeps spare. */
const SLOT_BYTES = 16;

/** Without a literal, V8 does not pass on what earlier tables held, so numbers are stored unboxed. */
const emptyValues = (): unknown[] => Array.of<unknown>();

/** A hash table from keys to combiners, which stays within the attempt's memory. */
export class CombiningBuffer {
  readonly account: BufferAccount;
  readonly #task: RunningTask;
  readonly #weigh: ((value: unknown) => number) | undefined;
  readonly #state = { table: new KeyTable(), values: emptyValues(), count: 0, sample: [] as unknown[], side: 0 };
  #groupedBytes = 0;

  /** `overflow` gives the place for the table's contents when memory runs out, or nothing if they must stay. */
  constructor(
    task: RunningTask,
    overflow: (keyCount: number) => Promise<Scatter> | undefined,
    weigh?: (value: unknown) => number,
  ) {
    this.#task = task;
    this.#weigh = weigh;
    this.account = task.memory.openAccount(() => {
      const target = overflow(this.#state.table.size);
      return target ? this.#spill(this.take(), target) : 'cannot';
    });
  }

  async fill(flow: Flow, { kind, fns, method, side = 0 }: Filling): Promise<void> {
    const state = this.#state;
    state.side = side;
    const isGrouping = kind === 'group' || kind === 'cogroup';
    // Groups can differ a millionfold, so their values are weighed as they arrive, not sampled from the table.
    const weighStride = (): number => {
      const bytes = state.count && state.count * (SLOT_BYTES + estimateBatchSize(state.sample) / state.sample.length);
      [state.count, state.sample] = [0, []];
      this.#groupedBytes += bytes;
      return bytes;
    };
    for await (const _ of pump(this.#task, flow, { kind, fns, method, state }, isGrouping ? weighStride : undefined)) {
      const arrayBytes = state.values.length * ARRAY_BYTES * (kind === 'cogroup' ? 3 : 1);
      const valueBytes = isGrouping ? this.#groupedBytes + arrayBytes : estimateBatchSize(state.values);
      await this.account.resize(state.table.byteSize + valueBytes);
    }
    await this.account.settled();
  }

  /** Takes the contents, and leaves the table empty. */
  take(): Buffered {
    const state = this.#state;
    const buffered = { keys: state.table.keys, values: state.values, bytes: this.account.bytes, weigh: this.#weigh };
    [state.table, state.values, this.#groupedBytes] = [new KeyTable(), emptyValues(), 0];
    return buffered;
  }

  async #spill(buffered: Buffered, target: Promise<Scatter>): Promise<void> {
    const scatter = await target;
    const before = scatter.file.writer.size;
    await scatterAll(this.#task, buffered, scatter);
    this.#task.metrics.spilledDiskBytes += scatter.file.writer.size - before;
  }
}

export async function scatterAll(task: RunningTask, buffered: Buffered, scatter: Scatter): Promise<void> {
  for (const batch of batchesOfBuffer(task, buffered)) await scatter.write(batch);
  await scatter.flush();
}
