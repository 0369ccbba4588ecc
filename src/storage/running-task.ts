import type {
  BlockInfoEvent,
  LoadingGateEvent,
  LockDenial,
  LockMode,
  Mailbox,
  WaitKind,
} from '../../machines/index.ts';
import type { Pacer } from '../pipeline/flow.ts';
import type { FetchFailure } from '../protocol/messages.ts';
import type { TaskMetrics } from '../protocol/metrics.ts';
import type { Settings } from '../protocol/settings.ts';
import type { OpenFiles } from './scratch.ts';
import type { TaskMemory } from './task-memory.ts';

export interface Lock {
  readonly access: 'read' | 'write';
  /** Completes a write, and keeps a read lock. */
  downgrade(size: number): void;
  /** Idempotent, and safe to call after its owner has ended. */
  release(): void;
}

/** The loader's place in a gate. */
export interface GatePass {
  leave(stored: boolean): void;
}

/** An attempt, as storage and shuffles see it. Every wait throws if the attempt is killed or over. */
export interface RunningTask extends Pacer {
  readonly attemptId: string;
  readonly settings: Settings;
  readonly metrics: TaskMetrics;
  readonly files: OpenFiles;
  readonly memory: TaskMemory;
  /** Throws if the attempt is killed or over. */
  check(): void;
  /** `actor` is called at the moment of asking, since the block's actor may end at any other. */
  lock(blockId: string, actor: () => Mailbox<BlockInfoEvent>, mode: LockMode): Promise<Lock | LockDenial>;
  enterGate(blockId: string, actor: () => Mailbox<LoadingGateEvent>): Promise<GatePass | 'loaded'>;
  wait<T>(kind: WaitKind, subject: string, outcome: Promise<T>): Promise<T>;
  /** Records the failure, so that user code cannot hide it, and throws. */
  failFetch(failure: FetchFailure, error: Error): never;
}
