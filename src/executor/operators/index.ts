import { pairFlow, recordFlow, returnedFlow } from '../../pipeline/flow.ts';
import type { Flow } from '../../pipeline/flow.ts';
import type { PartitionOperator } from '../../protocol/plan.ts';
import { cartesian, concat, zip } from './combinations.ts';
import { partial } from './folds.ts';
import type { OperatorInput } from './input.ts';
import { combine, groupInputs, shuffled } from './keyed.ts';
import { mapAsync } from './map-async.ts';
import { mapBatches, mapPartitions, zipPartitions } from './map-partitions.ts';
import { pipe } from './pipe.ts';
import { glom, numbered } from './positions.ts';
import { checkpoint, files, lostLineage, parallelize, probe, range } from './sources.ts';

export { isStepOperator, stepOf } from './steps.ts';

/** Nothing runs until the flow is pulled. */
export function flowOf(operator: PartitionOperator, input: OperatorInput): Flow {
  switch (operator.kind) {
    case 'parallelize':
      return recordFlow(parallelize(input));
    case 'range':
      return recordFlow(range(operator, input));
    case 'files':
      return recordFlow(files(operator, input));
    case 'probe':
      return recordFlow(probe(operator, input));
    case 'checkpoint':
      return recordFlow(checkpoint(operator, input));
    case 'lostLineage':
      return lostLineage(input);
    case 'mapPartitions':
      return returnedFlow(mapPartitions(operator, input));
    case 'mapAsync':
      return recordFlow(mapAsync(operator, input));
    case 'mapBatches':
      return returnedFlow(mapBatches(operator, input));
    case 'glom':
      return recordFlow(glom(input));
    case 'numbered':
      return pairFlow(numbered(input));
    case 'pipe':
      return recordFlow(pipe(operator, input));
    case 'partial':
      return pairFlow(partial(operator, input));
    case 'zipPartitions':
      return returnedFlow(zipPartitions(input));
    case 'concat':
      return recordFlow(concat(input));
    case 'zip':
      return pairFlow(zip(input));
    case 'cartesian':
      return pairFlow(cartesian(input));
    case 'shuffled':
      return pairFlow(shuffled(operator, input));
    case 'combine':
      return pairFlow(combine(operator, input));
    case 'group':
      return pairFlow(groupInputs(operator, input));
  }
}
