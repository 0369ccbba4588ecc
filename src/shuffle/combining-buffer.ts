import { estimateBatchSize, KeyTable } from '../codec/index.ts';
import { pump } from '../pipeline/flow.ts';
import type { Flow } from '../pipeline/flow.ts';
import type { RecordFunction } from '../pipeline/loop.ts';
import type { RunningTask } from '../storage/running-task.ts';
import type { BufferAccount } from '../storage/task-memory.ts';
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

export const isGrouping = ({ kind }: Filling): boolean => kind === 'group' || kind === 'cogroup';

const ARRAY_BYTES = 64;
/** A slot in a group, with its share of the room that a growing array keeps spare. */
const SLOT_BYTES = 16;
const MAX_STRIDES_PER_ESTIMATE = 8;

/** Without a literal, V8 does not pass on what earlier tables held, so numbers are stored unboxed. */
const emptyValues = (): unknown[] => Array.of<unknown>();

/** The size of an array that is being added to. An estimate costs as much as a stride, so most are extrapolated. */
class GrowingSize {
  #bytes = 0;
  #bytesPerStride = 0;
  #strides = 0;
  #estimatedAt = 0;

  /** Called after each stride. */
  after(values: readonly unknown[], surged: boolean): number {
    const since = ++this.#strides - this.#estimatedAt;
    if (!surged && since < Math.min(MAX_STRIDES_PER_ESTIMATE, this.#strides / 8))
      return this.#bytes + since * this.#bytesPerStride;
    const bytes = estimateBatchSize(values);
    this.#bytesPerStride = Math.max(0, bytes - this.#bytes) / since;
    this.#estimatedAt = this.#strides;
    return (this.#bytes = bytes);
  }
}

/** A hash table from keys to combiners, which stays within the attempt's memory. */
export class CombiningBuffer {
  readonly account: BufferAccount;
  readonly #task: RunningTask;
  readonly #weigh: ((value: unknown) => number) | undefined;
  readonly #state = {
    table: new KeyTable(),
    values: emptyValues(),
    count: 0,
    sample: [] as unknown[],
    side: 0,
    surged: false,
  };
  #valueBytes = 0;
  #combiners = new GrowingSize();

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
      return target ? this.spillTo(target) : 'cannot';
    });
  }

  async fill(flow: Flow, filling: Filling): Promise<void> {
    const { kind, fns, method, side = 0 } = filling;
    const state = this.#state;
    state.side = side;
    // Groups can differ a millionfold, so their values are weighed as they arrive, not sampled from the table.
    const weighGrouped = (): number => {
      if (state.sample.length === 0) return 0;
      const bytes = state.count * (SLOT_BYTES + estimateBatchSize(state.sample) / state.sample.length);
      [state.count, state.sample] = [0, []];
      this.#valueBytes += bytes;
      return bytes;
    };
    const grouping = isGrouping(filling);
    for await (const _ of pump(this.#task, flow, { kind, fns, method, state }, grouping ? weighGrouped : undefined)) {
      if (!grouping) this.#valueBytes = this.#combiners.after(state.values, state.surged);
      state.surged = false;
      const arrayBytes = grouping ? state.values.length * ARRAY_BYTES * (kind === 'cogroup' ? 3 : 1) : 0;
      await this.account.resize(state.table.byteSize + this.#valueBytes + arrayBytes);
    }
  }

  /** Takes the contents, and leaves the table empty. */
  take(): Buffered {
    const state = this.#state;
    const buffered = { keys: state.table.keys, values: state.values, bytes: this.account.bytes, weigh: this.#weigh };
    [state.table, state.values, this.#valueBytes] = [new KeyTable(), emptyValues(), 0];
    this.#combiners = new GrowingSize();
    return buffered;
  }

  async spillTo(target: Promise<Scatter>): Promise<void> {
    const buffered = this.take();
    const scatter = await target;
    const before = scatter.file.writer.size;
    await scatter.writeBuffer(buffered);
    this.#task.metrics.spilledDiskBytes += scatter.file.writer.size - before;
  }
}
