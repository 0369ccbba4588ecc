import { encodeBatch } from '../codec/index.ts';
import type { Flow } from '../pipeline/flow.ts';
import type { Unpack } from '../plan/packed.ts';
import { FatalError, resultTooLarge } from '../protocol/errors.ts';
import { type Action, sendsResults, type ShuffleWrite } from '../protocol/plan.ts';
import { routerOf } from '../shuffle/router.ts';
import { resultsOf } from './actions.ts';
import type { Attempt } from './attempt.ts';
import { Computation } from './computation.ts';
import { fillingOf } from './operators/keyed.ts';
import type { Product } from './report.ts';

/** The one part of an attempt that depends on its kind of task. */
export async function runBody(attempt: Attempt): Promise<Product> {
  const { description, services, accumulators } = attempt;
  const settingUp = services.setup.isDone ? undefined : services.setup.ensure(attempt);
  if (settingUp) await settingUp;
  const loaded = attempt.deserializing();
  const code = await services.code.stage(description.binaryId).finally(loaded);
  attempt.check();
  attempt.code = code;
  const computation = new Computation(attempt, code);
  const flow = computation.open(code.binary.rddId, description.partitionId);
  const unpack = computation.unpackerFor(accumulators.body);
  const { body } = code.binary;
  try {
    return await (body.kind === 'shuffle'
      ? shuffleMapBody(body, attempt, flow, unpack)
      : resultBody(body, attempt, flow, unpack));
  } finally {
    services.code.checkBroadcasts(code.binary, services.ports.warn);
  }
}

async function shuffleMapBody(shuffle: ShuffleWrite, task: Attempt, flow: Flow, unpack: Unpack): Promise<Product> {
  const mapId = task.settings.mapIdIsPartitionId ? String(task.description.partitionId) : task.attemptId;
  const filling = shuffle.combining && fillingOf(shuffle.combining, shuffle.method, unpack);
  const bucketOf = routerOf(shuffle, unpack);
  return { mapStatus: await task.services.mapOutputs.write({ task, shuffle, mapId, flow, bucketOf, filling }) };
}

async function resultBody(action: Action, attempt: Attempt, flow: Flow, unpack: Unpack): Promise<Product> {
  const { metrics, settings } = attempt;
  const result: Uint8Array[] = [];
  for await (const values of resultsOf(action, attempt, flow, unpack)) {
    const bytes = encodeBatch(values);
    result.push(bytes);
    if (sendsResults(action)) metrics.resultBytes += bytes.length;
    if (metrics.resultBytes > settings.maxResultBytes) throw new FatalError(resultTooLarge(settings.maxResultBytes));
  }
  return { result };
}
