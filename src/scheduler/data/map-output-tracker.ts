import type { Collector } from '../../ports/index.ts';
import type { FetchFailure, MapStatus, OutputSource } from '../../protocol/messages.ts';
import type { ExecutorHandle, ExecutorPool } from '../executors/executor-pool.ts';
import type { Shuffle } from '../rdd-state.ts';

/** One shuffle's map output. It does not refer to the shuffle, which must be free to become unreachable. */
export interface ShuffleOutput {
  readonly shuffleId: number;
  readonly statuses: (MapStatus | undefined)[];
  missingCount: number;
  /** Some output has been dropped since the last run began. */
  hasLoss: boolean;
  /** How often it has been rolled back. */
  generation: number;
  taints: ReadonlySet<number>;
}

/** The one MapStatus of each map partition, and the epoch that tells executors when theirs are out of date. */
export class MapOutputTracker {
  epoch = 0;
  readonly #pool: ExecutorPool;
  readonly #collector: Collector;
  readonly #outputs = new Map<number, ShuffleOutput>();
  /** The epoch at which each live executor's output was last found wanting. */
  readonly #failedAt = new Map<string, number>();

  constructor(pool: ExecutorPool, collector: Collector) {
    this.#pool = pool;
    this.#collector = collector;
  }

  outputOf(shuffle: Shuffle): ShuffleOutput {
    const { shuffleId, parent } = shuffle;
    let output = this.#outputs.get(shuffleId);
    if (!output) {
      const missingCount = parent.layout.partitionCount;
      const statuses = new Array<undefined>(missingCount).fill(undefined);
      output = { shuffleId, statuses, missingCount, hasLoss: false, generation: 0, taints: parent.taints };
      this.#outputs.set(shuffleId, output);
      this.#collector.whenUnreachable(shuffle, this.#forget.bind(this, shuffleId));
    }
    return output;
  }

  statusesOf(shuffleId: number): (MapStatus | undefined)[] {
    return [...(this.#outputs.get(shuffleId)?.statuses ?? [undefined])];
  }

  holdsOutput(executorId: string): boolean {
    return [...this.#outputs.values()].some(({ statuses }) => statuses.some((each) => each?.executorId === executorId));
  }

  /** Changes whenever one of these shuffles is rolled back. */
  generationOf(shuffleIds: ReadonlySet<number>): number {
    return [...shuffleIds].reduce((sum, shuffleId) => sum + (this.#outputs.get(shuffleId)?.generation ?? 0), 0);
  }

  /** Says whether it took the output. One from an executor that has failed since the task began may be gone already. */
  register(output: ShuffleOutput, partition: number, status: MapStatus, taskEpoch: number): boolean {
    if (taskEpoch <= (this.#failedAt.get(status.executorId) ?? -1)) return false;
    if (!output.statuses[partition]) output.missingCount--;
    output.statuses[partition] ??= status;
    return true;
  }

  fetchFailed({ shuffleId, source, alsoGone = [] }: FetchFailure, taskEpoch: number): void {
    for (const failed of source ? [source, ...alsoGone] : []) this.#dropSource(shuffleId, failed, taskEpoch);
  }

  #dropSource(shuffleId: number, { executorId, mapId }: OutputSource, taskEpoch: number): void {
    const executor = this.#pool.get(executorId);
    const isNews = taskEpoch > (this.#failedAt.get(executorId) ?? -1);
    if (!executor || !isNews) return;
    this.#failedAt.set(executorId, this.epoch);
    this.#dropWhere((status) => status.executorId === executorId);
    // The bad file is removed, since a rerun with the same map id would otherwise find it and keep it.
    executor.send({ type: 'dropShuffle', shuffleId, mapId });
  }

  dropExecutor(executorId: string): void {
    this.#failedAt.delete(executorId);
    this.dropOutputOf(executorId);
  }

  dropOutputOf(executorId: string): void {
    this.#dropWhere((status) => status.executorId === executorId);
  }

  /** Drops all of one shuffle's output, so that its stage runs whole. */
  clear(output: ShuffleOutput): void {
    if (output.missingCount < output.statuses.length) this.epoch++;
    for (const { executorId, mapId } of output.statuses.filter((status) => status !== undefined))
      this.#pool.get(executorId)?.send({ type: 'dropShuffle', shuffleId: output.shuffleId, mapId });
    output.statuses.fill(undefined);
    output.missingCount = output.statuses.length;
    output.hasLoss = false;
  }

  /** Drops a shuffle's output and that of every shuffle computed from it. */
  rollBack(shuffleId: number): void {
    for (const output of this.#outputs.values()) {
      if (output.shuffleId !== shuffleId && !output.taints.has(shuffleId)) continue;
      this.clear(output);
      output.generation++;
    }
  }

  /** Has some executors remove their output of all other shuffles, which then counts as lost. */
  dropAllBut(keptIds: ReadonlySet<number>, executors: readonly ExecutorHandle[]): void {
    const dropped = [...this.#outputs.values()].filter(({ shuffleId }) => !keptIds.has(shuffleId));
    const executorIds = new Set(executors.map(({ executorId }) => executorId));
    this.#dropWhere((status) => executorIds.has(status.executorId), dropped);
    for (const { shuffleId } of dropped)
      for (const executor of executors) executor.send({ type: 'dropShuffle', shuffleId });
  }

  #dropWhere(
    isDropped: (status: MapStatus) => boolean,
    outputs: Iterable<ShuffleOutput> = this.#outputs.values(),
  ): void {
    this.epoch++;
    for (const output of outputs) {
      for (const [partition, status] of output.statuses.entries()) {
        if (!status || !isDropped(status)) continue;
        output.statuses[partition] = undefined;
        output.missingCount++;
        output.hasLoss = true;
      }
    }
  }

  #forget(shuffleId: number): void {
    this.#outputs.delete(shuffleId);
    for (const executor of this.#pool.ready) executor.send({ type: 'dropShuffle', shuffleId });
  }
}
