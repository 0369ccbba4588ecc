import type { CommonObjects } from '../closure/executor-side.ts';
import { batchesOf, recordFlow, withEnd, withStep } from '../pipeline/flow.ts';
import type { Flow } from '../pipeline/flow.ts';
import { partitionKey } from '../protocol/plan.ts';
import type { PartitionOperator, StepOperator } from '../protocol/plan.ts';
import type { Attempt } from './attempt.ts';
import type { Closures, StageCode } from './code-store.ts';
import type { Scope } from './ledger.ts';
import { flowOf, isStepOperator, stepOf } from './operators/index.ts';
import type { OperatorInput, ClosureLookup } from './operators/input.ts';

/** Builds the flows of one attempt from its stage's plan. */
export class Computation {
  readonly #attempt: Attempt;
  readonly #code: StageCode;
  readonly #common: CommonObjects = new Map();

  constructor(attempt: Attempt, code: StageCode) {
    this.#attempt = attempt;
    this.#code = code;
  }

  /** Gives fresh copies of the user's values by name, with their accumulators bound to the scope. */
  closuresOf(closures: Closures, scope: Scope): ClosureLookup {
    return <T>(name: string): T => {
      const instantiate = closures[name];
      if (!instantiate) return undefined as T;
      const done = this.#attempt.deserializing();
      const value = instantiate(this.#attempt.services.code.reviverFor(scope), this.#common);
      done();
      return value as T;
    };
  }

  /** A partition of an RDD: from the cache if the RDD is persisted, and else computed. */
  open(rddId: number, partition: number): Flow {
    const { cache, determinate } = this.#code.nodes.get(rddId)!.spec;
    if (!cache) return this.#compute(rddId, partition);
    const attempt = this.#attempt;
    const { ledger, services, description } = attempt;
    return recordFlow(
      services.blocks.getOrCompute({
        task: attempt,
        cache,
        partition,
        determinate,
        mayStore: !description.local,
        compute: () => ({ updates: ledger.watch(), batches: batchesOf(attempt, this.#compute(rddId, partition)) }),
        replay: (updates) => ledger.replay(updates),
      }),
    );
  }

  /** Walks down a chain of steps by a loop, since there may be thousands. */
  #compute(rddId: number, partition: number): Flow {
    const chain: [OperatorInput, StepOperator, Scope][] = [];
    let flow: Flow | undefined;
    for (let id = rddId; !flow;) {
      const { spec, closures } = this.#code.nodes.get(id)!;
      const key = partitionKey(id, partition);
      const scope = this.#attempt.ledger.open(key);
      const input: OperatorInput = {
        attempt: this.#attempt,
        rddId: id,
        partition,
        split: this.#attempt.description.splits.get(key),
        closure: this.closuresOf(closures, scope),
        parent: (index = 0, parentPartition = partition) => this.#lazily(spec.parents[index]!, parentPartition),
      };
      if (isStepOperator(spec.operator)) {
        chain.push([input, spec.operator, scope]);
        id = spec.parents[0]!;
        if (this.#code.nodes.get(id)!.spec.cache) flow = this.open(id, partition);
      } else flow = withEnd(flowOf(spec.operator as PartitionOperator, input), scope.finish);
    }
    for (const [input, operator, scope] of chain.reverse()) {
      flow = withEnd(withStep(this.#attempt, flow, stepOf(operator, input)), scope.finish);
    }
    return flow;
  }

  /** Operators open their parents after an await, so that a long lineage is never a deep stack. */
  async #lazily(rddId: number, partition: number): Promise<Flow> {
    await this.#attempt.pace();
    return this.open(rddId, partition);
  }
}
