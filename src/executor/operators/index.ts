import { type Flow, pairFlow, recordFlow, returnedFlow } from '../../pipeline/flow.ts';
import type { OperatorKind, SplitOf, StepKind, TaskOperator } from '../../plan/operators/index.ts';
import { cartesian, concat, zip } from './combinations.ts';
import { durable } from './durable.ts';
import { partial } from './folds.ts';
import { hashJoin, tableShare, wholeSum } from './hash-join.ts';
import type { OperatorInput } from './input.ts';
import { combine, groupInputs, shuffled } from './keyed.ts';
import { mapAsync } from './map-async.ts';
import { mapBatches, mapPartitions, zipPartitions } from './map-partitions.ts';
import { pipe } from './pipe.ts';
import { glom, numbered } from './positions.ts';
import { checkpoint, files, fromAsync, lostLineage, parallelize, probe, range } from './sources.ts';
import { sqlChunks, sqlExchange, sqlRows } from './sql-chunks.ts';
import { sqlQuery } from './sql-query.ts';

export { isStep, stepOf } from './steps.ts';

type FlowKind = Exclude<OperatorKind, StepKind>;

/** The implementation of each operator that is not a step. Nothing runs until its flow is pulled. */
const FLOWS: { [Kind in FlowKind]: (operator: TaskOperator<Kind>, input: OperatorInput<SplitOf<Kind>>) => Flow } = {
  parallelize: (_, input) => recordFlow(parallelize(input)),
  fromAsync: (operator, input) => recordFlow(fromAsync(operator, input)),
  range: (operator, input) => recordFlow(range(operator, input)),
  files: (operator, input) => recordFlow(files(operator, input)),
  probe: (operator, input) => recordFlow(probe(operator, input)),
  checkpoint: (operator, input) => recordFlow(checkpoint(operator, input)),
  lostLineage: (_, input) => lostLineage(input),
  mapPartitions: (operator, input) => returnedFlow(mapPartitions(operator, input)),
  mapAsync: (operator, input) => recordFlow(mapAsync(operator, input)),
  mapBatches: (operator, input) => returnedFlow(mapBatches(operator, input)),
  glom: (_, input) => recordFlow(glom(input)),
  pipe: (operator, input) => recordFlow(pipe(operator, input)),
  durable: (_, input) =>
    recordFlow(durable(input, (each) => flowOf(each.spec.operator as TaskOperator<FlowKind>, each))),
  numbered: (_, input) => pairFlow(numbered(input)),
  partial: (operator, input) => pairFlow(partial(operator, input)),
  union: (_, input) => recordFlow(concat(input)),
  coalesce: (_, input) => recordFlow(concat(input)),
  zip: (_, input) => pairFlow(zip(input)),
  zipPartitions: (operator, input) => returnedFlow(zipPartitions(operator, input)),
  cartesian: (_, input) => pairFlow(cartesian(input)),
  shuffled: (operator, input) => pairFlow(shuffled(operator, input)),
  combine: (operator, input) => pairFlow(combine(operator, input)),
  group: (operator, input) => pairFlow(groupInputs(operator, input)),
  hashJoin: (operator, input) => pairFlow(hashJoin(operator, input)),
  tableShare: (operator, input) => recordFlow(tableShare(operator, input)),
  wholeSum: (_, input) => recordFlow(wholeSum(input)),
  sqlChunks: (operator, input) => pairFlow(sqlChunks(operator, input)),
  sqlExchange: (_, input) => pairFlow(sqlExchange(input)),
  sqlQuery,
  sqlRows: (operator, input) => recordFlow(sqlRows(operator, input)),
};

export const flowOf = (operator: TaskOperator<FlowKind>, input: OperatorInput): Flow =>
  (FLOWS[operator.kind] as (operator: TaskOperator, input: OperatorInput) => Flow)(operator, input);
