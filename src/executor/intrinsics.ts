import { ClosureError, registerIntrinsics } from '../closure/executor-side.ts';
import { JobFailedError } from '../protocol/errors.ts';
import { HashPartitioner } from '../plan/partitioner.ts';
import { RangePartitioner } from '../plan/range-partitioner.ts';
import { perExecutor } from './per-executor.ts';
import { BarrierTaskContext, TaskContext } from './task-context.ts';

// A function that mentions one of these gets the executor's own, even where stagelet was bundled into the program.
registerIntrinsics({
  TaskContext,
  BarrierTaskContext,
  perExecutor,
  HashPartitioner,
  RangePartitioner,
  ClosureError,
  JobFailedError,
});
