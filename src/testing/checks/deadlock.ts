import type {
  BlockInfoContext,
  LoadingGateContext,
  TaskAttemptContext,
  TaskMachineContext,
} from '../../../machines/index.ts';
import { stateName } from '../../actors/observation.ts';
import type { Violation } from '../failure.ts';
import type { Watched } from './actors.ts';

const contextOf = <Context>({ actor }: Watched): Context => (actor.getSnapshot() as { context: Context }).context;

export const isWaitingInside = (attempt: Watched): boolean =>
  contextOf<TaskAttemptContext>(attempt).claims.some(({ held }) => !held);

function waitsOf(watched: Watched): string[] {
  const { machineId, subject, process, checker, actor } = watched;
  const heldBy = `held by ${checker?.holders.join(' and ') || 'nobody'}`;
  switch (machineId) {
    case 'task':
      return contextOf<TaskMachineContext>(watched).attempts.length > 0 ? [] : [`Task ${subject} waits for a slot.`];
    case 'driverAttempt':
    case 'stageAttempt':
    case 'commitRight':
    case 'executor':
      return [];
    case 'blockInfo':
      return contextOf<BlockInfoContext>(watched).queue.map(
        ({ owner, mode }) => `${owner} waits to ${mode} block ${subject} on executor ${process.name}, ${heldBy}.`,
      );
    case 'loadingGate':
      return contextOf<LoadingGateContext>(watched).waiters.map(
        ({ owner }) => `${owner} waits at the gate of block ${subject} on executor ${process.name}, ${heldBy}.`,
      );
    case 'durableCommit':
      return [`The commit of durable work ${subject} is ${stateName(actor.getSnapshot().value)}.`];
    case 'workerHealth':
      return [`Worker ${subject} is ${stateName(actor.getSnapshot().value)}.`];
    case 'taskAttempt': {
      const who = `Attempt ${subject} on executor ${process.name}`;
      const state = stateName(actor.getSnapshot().value);
      if (!isWaitingInside(watched)) return [`${who} is ${state}, and waits for a promise of its own.`];
      return contextOf<TaskAttemptContext>(watched)
        .claims.filter(({ held, kind }) => !held && kind !== 'lock' && kind !== 'gate')
        .map(({ kind, subject }) => `${who} waits for ${subject} (${kind}).`);
    }
  }
}

/** Says who waits for whom. */
export function deadlockAmong(actors: Iterable<Watched>, heading: string): Violation {
  const waiting = [...actors].map((watched) => ({ watched, waits: waitsOf(watched) }));
  const involved = waiting.filter(({ watched, waits }) => waits.length > 0 || watched.machineId === 'taskAttempt');
  return {
    problem: [heading, ...waiting.flatMap(({ waits }) => waits)].join('\n  '),
    subjects: involved.map(({ watched }) => watched.subject),
  };
}
