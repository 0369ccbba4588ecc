import { type Step, stepAt } from './actors.ts';
import type { Attempt, Model } from './model.ts';

export interface Wait {
  /** Follows "Waits for". */
  readonly what: string;
  /** The lock or gate. */
  readonly actorId?: string;
  /** Introduces the holders. */
  readonly relation: string;
  /** The ids of attempts, or of the engine's own work, such as `eviction-3`. */
  readonly holders: readonly string[];
}

interface Claim {
  readonly kind: string;
  readonly subject: string;
  readonly held: boolean;
  readonly actor?: string;
}

type Request = { readonly owner: string };
type Holding = { loader?: Request | null; writer?: Request | null; readers?: Request[] };

const claimsAt = (step: Step | undefined): Claim[] =>
  ((step?.context as { claims?: Claim[] } | undefined)?.claims ?? []).filter(({ held }) => !held);

/** What an attempt was waiting for at some place in the log, by default its end, and who was in its way. */
export function waitsOf(model: Model, attemptId: string, index = Infinity): Wait[] {
  const stepOf = (id: string): Step | undefined => stepAt(model.actors.all.get(`taskAttempt:${id}`), index);
  const step = stepOf(attemptId);
  const self = model.attempts.get(attemptId)?.start;
  const others = (isWanted: (other: Attempt) => boolean): string[] => {
    const wasRunning = ({ start, end }: Attempt): boolean =>
      index === Infinity || (start.time <= step!.time && (end?.time ?? Infinity) > step!.time);
    return [...(index === Infinity ? model.running : model.attempts.values())]
      .filter((other) => other.start !== self && wasRunning(other) && isWanted(other))
      .map(({ start }) => start.attemptId);
  };

  if (step?.state === 'held') return [{ what: 'a free slot', relation: '', holders: [] }];
  return claimsAt(step).map(({ kind, subject, actor: actorId }): Wait => {
    if (actorId !== undefined) {
      const { loader, writer, readers = [] } = (stepAt(model.actors.all.get(actorId), index)?.context ?? {}) as Holding;
      const holders = [loader, writer, ...readers].flatMap((held) =>
        held && held.owner !== attemptId ? held.owner : [],
      );
      const what = kind === 'gate' ? `the loading gate of ${subject}` : `the lock of ${subject}`;
      return { what, actorId, relation: 'held by', holders };
    }
    if (kind === 'memory') {
      const holders = others(({ start }) => start.executorId === self?.executorId);
      return { what: subject, relation: 'shared with', holders };
    }
    if (kind === 'barrier') {
      const hasArrived = (id: string): boolean => claimsAt(stepOf(id)).some((claim) => claim.kind === 'barrier');
      const holders = others(({ start }) => start.stageId === self?.stageId && !hasArrived(start.attemptId));
      return { what: subject, relation: 'not yet called by', holders };
    }
    const fromDriver = kind === 'driver' ? `${subject} from the driver` : subject;
    const what = kind === 'fetch' ? `a copy of ${subject} from any other executor` : fromDriver;
    return { what, relation: '', holders: [] };
  });
}
