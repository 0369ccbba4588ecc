import type { CommonObjects } from '../closure/executor-side.ts';
import { batchesOf, type Flow, pairFlow, recordFlow, withEnd, withStep } from '../pipeline/flow.ts';
import type { StepKind, TaskOperator } from '../plan/operators/index.ts';
import type { Packed, Unpack } from '../plan/packed.ts';
import { type NodeSpec, partitionKey } from '../protocol/plan.ts';
import type { Attempt } from './attempt.ts';
import type { StageCode } from './code-store.ts';
import type { Scope } from './accumulators.ts';
import { flowOf, isStep, stepOf } from './operators/index.ts';
import type { OperatorInput } from './operators/input.ts';

/** Builds the flows of one attempt from its stage's plan. */
export class Computation {
  readonly #attempt: Attempt;
  readonly #code: StageCode;
  readonly #splits: ReadonlyMap<string, unknown>;
  readonly #common: CommonObjects = new Map();

  constructor(attempt: Attempt, code: StageCode, splits = attempt.description.splits) {
    this.#attempt = attempt;
    this.#code = code;
    this.#splits = splits;
  }

  /** Unpacks the user's values with their accumulators bound to the scope. */
  unpackerFor(scope: Scope): Unpack {
    return <T>(packed: Packed<T>): T => {
      const done = this.#attempt.deserializing();
      const value = this.#code.closures.get(packed)!(this.#attempt.services.code.reviverFor(scope), this.#common);
      done();
      return value as T;
    };
  }

  /** A partition of an RDD: from the cache if the RDD is persisted, and else computed. */
  open(rddId: number, partition: number): Flow {
    const { cache, determinate, counted, isCut } = this.#code.nodes.get(rddId)!;
    if (!cache) return this.#compute(rddId, partition);
    const attempt = this.#attempt;
    const { accumulators, services, description } = attempt;
    return recordFlow(
      services.blocks.getOrCompute({
        task: attempt,
        cache,
        partition,
        determinate,
        mayStore: !description.local,
        compute: () => ({
          updates: accumulators.watch(partitionKey(rddId, partition)),
          batches: isCut ? this.#computeCut(rddId, partition) : batchesOf(attempt, this.#compute(rddId, partition)),
        }),
        // In a loop, each round's blocks would otherwise carry the updates of all the rounds before.
        replay: (updates) => counted?.has(partition) || accumulators.replay(updates),
      }),
    );
  }

  /** Computes a block that has gone since the stage began, with the lineage that the stage left out. */
  async *#computeCut(rddId: number, partition: number): AsyncGenerator<unknown[]> {
    const attempt = this.#attempt;
    const { driver, code } = attempt.services;
    const asked = driver.ask('lineage', { attemptId: attempt.attemptId, rddId, partition });
    const { binaryId, splits } = await attempt.wait('driver', `the lineage of RDD ${rddId}`, asked);
    const behind = new Computation(attempt, await code.stage(binaryId), splits);
    attempt.check();
    // The RDD may have been persisted anew since then, and a local checkpoint leaves nothing but its new cache.
    const isSameCache = behind.#cacheIdOf(rddId) === this.#cacheIdOf(rddId);
    yield* batchesOf(attempt, isSameCache ? behind.#compute(rddId, partition) : behind.open(rddId, partition));
  }

  #cacheIdOf(rddId: number): string | undefined {
    return this.#code.nodes.get(rddId)!.cache?.cacheId;
  }

  /** Walks down a chain of steps by a loop, since there may be thousands. */
  #compute(rddId: number, partition: number): Flow {
    const chain: [OperatorInput, TaskOperator<StepKind>, Scope][] = [];
    let flow: Flow | undefined;
    for (let id = rddId; !flow;) {
      const spec = this.#code.nodes.get(id)!;
      const key = partitionKey(id, partition);
      const scope = this.#attempt.accumulators.open(key);
      const input: OperatorInput = {
        attempt: this.#attempt,
        spec,
        partition,
        split: this.#splits.get(key),
        unpack: this.unpackerFor(scope),
        parent: (index = 0, parentPartition = partition) => this.#openInput(spec.inputs[index]!, parentPartition),
      };
      if (isStep(spec.operator)) {
        chain.push([input, spec.operator, scope]);
        id = (spec.inputs[0] as { rddId: number }).rddId;
        if (this.#code.nodes.get(id)!.cache) flow = this.open(id, partition);
      } else flow = withEnd(flowOf(spec.operator, input), scope.finish);
    }
    for (const [input, operator, scope] of chain.reverse()) {
      flow = withEnd(withStep(this.#attempt, flow, stepOf(operator, input)), scope.finish);
    }
    return flow;
  }

  /** Operators open their parents after an await, so that a long lineage is never a deep stack. */
  async #openInput(input: NodeSpec['inputs'][number], partition: number): Promise<Flow> {
    const attempt = this.#attempt;
    if ('shuffleId' in input) return pairFlow(attempt.services.mapOutputs.read(attempt, input.shuffleId, partition));
    await attempt.pace();
    return this.open(input.rddId, partition);
  }
}
