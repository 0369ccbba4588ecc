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
  readonly kind: 'combine' | 'merge';
  readonly fns: readonly RecordFunction[];
  readonly method: string;
}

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
  readonly #state = { table: new KeyTable(), values: emptyValues(), surged: false };
  #combiners = new GrowingSize();

  /** `overflow` gives the place for the table's contents when memory runs out, or nothing if they must stay. */
  constructor(task: RunningTask, overflow: (keyCount: number) => Promise<Scatter> | undefined) {
    this.#task = task;
    this.account = task.memory.openAccount(() => {
      const target = overflow(this.#state.table.size);
      return target ? this.spillTo(target) : 'cannot';
    });
  }

  async fill(flow: Flow, { kind, fns, method }: Filling): Promise<void> {
    const state = this.#state;
    for await (const _ of pump(this.#task, flow, { kind, fns, method, state })) {
      const bytes = state.table.byteSize + this.#combiners.after(state.values, state.surged);
      state.surged = false;
      await this.account.resize(bytes);
    }
  }

  /** Takes the contents, and leaves the table empty. */
  take(): Buffered {
    const state = this.#state;
    const buffered = { keys: state.table.keys, values: state.values, bytes: this.account.bytes };
    [state.table, state.values, this.#combiners] = [new KeyTable(), emptyValues(), new GrowingSize()];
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
