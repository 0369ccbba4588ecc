import { estimateBatchSize } from '../codec/index.ts';
import { type Columns, type Flow, pump } from '../pipeline/flow.ts';
import type { RecordFunction } from '../pipeline/loop.ts';
import type { RunningTask } from '../storage/running-task.ts';
import type { BufferAccount, Spill } from '../storage/task-memory.ts';
import type { Buffered } from './draining.ts';
import type { Table } from './overflow.ts';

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

  /** The size after one more stride, which is a run of records between two pauses of the pipeline. */
  after(values: readonly unknown[], surged: boolean): number {
    this.#strides++;
    const since = this.#strides - this.#estimatedAt;
    if (!surged && since < Math.min(MAX_STRIDES_PER_ESTIMATE, this.#strides / 8))
      return this.#bytes + since * this.#bytesPerStride;
    const bytes = estimateBatchSize(values);
    this.#bytesPerStride = Math.max(0, bytes - this.#bytes) / since;
    this.#estimatedAt = this.#strides;
    this.#bytes = bytes;
    return bytes;
  }
}

/** A hash table from keys to combiners, which stays within the attempt's memory. */
export class CombiningBuffer {
  readonly account: BufferAccount;
  readonly #task: RunningTask;
  /** Without a table, the sink combines nothing: it gathers the pairs as they are in `keys` and `values`. */
  readonly #state: { table: Table | undefined; keys: unknown[]; values: unknown[]; surged: boolean };
  #combiners = new GrowingSize();

  /** `spill` is shown the contents when memory runs out, and takes them if it can. */
  constructor(task: RunningTask, table: Table, spill: (contents: Buffered) => ReturnType<Spill>) {
    this.#task = task;
    this.#state = { table, keys: [], values: emptyValues(), surged: false };
    this.account = task.memory.openAccount(() => spill(this.#contents()));
  }

  get isCombining(): boolean {
    return this.#state.table !== undefined;
  }

  /** `passOn` gets the pairs that arrive while there is no table. */
  async fill(flow: Flow, { kind, fns, method }: Filling, passOn?: (pairs: Columns) => Promise<void>): Promise<void> {
    const state = this.#state;
    for await (const _ of pump(this.#task, flow, { kind, fns, method, state })) {
      const { table, keys, values, surged } = state;
      state.surged = false;
      if (table) await this.account.resize(table.byteSize + this.#combiners.after(values, surged));
      else if (keys.length > 0) {
        [state.keys, state.values] = [[], emptyValues()];
        await passOn!({ keys, values });
      }
    }
  }

  /** Takes the contents. Combining goes on in the next table, if there is one. */
  take(next?: Table): Buffered {
    const contents = this.#contents();
    [this.#state.table, this.#state.values, this.#combiners] = [next, emptyValues(), new GrowingSize()];
    return contents;
  }

  #contents(): Buffered {
    return { keys: this.#state.table!.keys, values: this.#state.values, bytes: this.account.bytes };
  }
}
