import type { AnyActorRef } from 'xstate';
import type { WorkerHealthContext } from '../../../machines/index.ts';
import type { MemoryPool } from '../../storage/memory-pool.ts';
import type { ExecutorProcess } from '../backend.ts';
import type { Report } from '../failure.ts';

const poolsOf = ({ executor }: ExecutorProcess): MemoryPool[] => {
  const { heap, offHeap } = executor.services.blocks.store.pools;
  return [heap, offHeap];
};

/** Reserved bytes are the sum of the reservations, fit the budget, and belong to blocks or to work under way. */
export function checkMemory(host: ExecutorProcess, hasEnded: (attemptId: string) => boolean, report: Report): void {
  const where = (): string => `on executor ${host.process.name}`;
  for (const pool of poolsOf(host)) {
    let [storage, execution] = [0, 0];
    for (const { kind, owner, bytes } of pool.reservations) {
      if (kind === 'execution') execution += bytes;
      else storage += bytes;
      if (!(bytes >= 0)) report(`The ${kind} memory of ${owner} ${where()} is ${bytes} bytes.`, owner);
      if (kind !== 'block' && hasEnded(owner)) report(`Attempt ${owner} has ended, but keeps ${kind} memory.`, owner);
    }
    if (storage !== pool.storageBytes || execution !== pool.executionBytes || storage + execution > pool.budget) {
      const books = `${pool.storageBytes} bytes of storage and ${pool.executionBytes} of execution`;
      const sums = `its reservations come to ${storage} and ${execution}, and its budget is ${pool.budget}`;
      report(`Memory does not add up ${where()}: it counts ${books}, ${sums}.`);
    }
  }
  for (const { blockId, contents } of host.executor.services.blocks.store.blocks.values()) {
    const memory = contents?.memory;
    if (memory && (!memory.pool.reservations.has(memory.reservation) || memory.reservation.bytes !== memory.bytes))
      report(`Block ${blockId} is in memory ${where()}, but its ${memory.bytes} bytes are not reserved.`, blockId);
  }
}

/** With no job running, an executor holds its blocks and nothing else, and the driver knows just those. */
export function checkAtRest(host: ExecutorProcess, advertised: ReadonlySet<string>, report: Report): void {
  const { process, executor } = host;
  const { blocks } = executor.services.blocks.store;
  const where = `on executor ${process.name}`;
  for (const { path } of process.handles) report(`The file ${path} is still open ${where}.`);
  for (const { reservations } of poolsOf(host)) {
    for (const reservation of reservations) {
      const { kind, owner, bytes } = reservation;
      if (blocks.get(owner)?.contents?.memory?.reservation !== reservation)
        report(`${bytes} bytes of ${kind} memory are still reserved for ${owner} ${where}.`, owner);
    }
  }
  for (const blockId of blocks.keys()) {
    if (!advertised.has(`${process.name} ${blockId}`))
      report(`Block ${blockId} ${where} is unknown to the driver.`, blockId);
  }
  for (const location of advertised) {
    const [executorId, blockId] = location.split(' ') as [string, string];
    if (executorId === process.name && !blocks.has(blockId))
      report(`The driver believes that block ${blockId} is ${where}, but it is gone.`, blockId);
  }
}

export function checkHealthAtRest(actor: AnyActorRef, report: Report): void {
  const [failure] = (actor.getSnapshot() as { context: WorkerHealthContext }).context.failures;
  if (failure) report(`${actor.id} still holds task ${failure.task} against its worker after every job has ended.`);
}
