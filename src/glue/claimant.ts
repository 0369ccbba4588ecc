import type {
  BlockInfoEvent,
  LoadingGateEvent,
  LockDenial,
  LockMode,
  Mailbox,
  WaitKind,
} from '../../machines/index.ts';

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

/** An attempt, as that which asks for locks and enters gates. Every wait throws if the attempt is killed or over. */
export interface Claimant {
  readonly attemptId: string;
  /** Throws if the attempt is killed or over. */
  check(): void;
  /** `actorOf` is called at the moment of asking, since the block's actor may end at any other. */
  lock(blockId: string, actorOf: () => Mailbox<BlockInfoEvent>, mode: LockMode): Promise<Lock | LockDenial>;
  /** `loaded` means that the gate has closed, so the block is to be looked up again. */
  enterGate(blockId: string, actorOf: () => Mailbox<LoadingGateEvent>): Promise<GatePass | 'loaded'>;
  wait<T>(kind: WaitKind, subject: string, outcome: Promise<T>): Promise<T>;
}
