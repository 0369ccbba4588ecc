import type { ActorRef, Snapshot } from 'xstate';

/** An actor, seen only as somewhere to send events of one kind. */
export type Mailbox<Event extends { type: string }> = ActorRef<Snapshot<unknown>, Event>;

/** Machines have no clock, so they ask for their timers. */
export type TimerInstruction<Event> =
  /** Asks for `event` to be sent back after the delay. A timer of this id that is still running keeps its time. */
  | { type: 'startTimer'; timerId: string; delayMs: number; event: Event }
  /** It does nothing if no timer of this id is running. */
  | { type: 'cancelTimer'; timerId: string };

/** How an attempt ended. */
export type Outcome = 'succeeded' | 'failed' | 'killed' | 'lost' | 'fetchFailed' | 'commitDenied';

/**
 * What a lock is wanted for. `create` is the write lock for a block that does not exist and a read lock for one that
 * does. `remove` is a write lock that new readers do not wait behind.
 */
export type LockMode = 'read' | 'create' | 'write' | 'remove';

/** One acquisition of a block's lock. Its id is never reused, so a late release cannot hit another holder. */
export interface LockRequest {
  readonly requestId: string;
  /** An attempt's id, or the id of a piece of work outside attempts. */
  readonly owner: string;
  readonly mode: LockMode;
  readonly wait: boolean;
  readonly replyTo: Mailbox<LockReply>;
}

/**
 * - `missing`: there is no such block.
 * - `removing`: the block is about to go, so compute without storing.
 * - `busy`: the request would have had to wait.
 * - `ownLock`: the owner would have waited for itself.
 * - `notWriter`: a downgrade or removal came without the write lock.
 */
export type LockDenial = 'missing' | 'removing' | 'busy' | 'ownLock' | 'notWriter';

export type LockReply =
  | { type: 'lockGranted'; requestId: string; access: 'read' | 'write' }
  | { type: 'lockDenied'; requestId: string; reason: LockDenial };

export type BlockInfoEvent =
  | { type: 'acquire'; request: LockRequest }
  /** Gives back a lock, or withdraws the request for it. A creator that releases has failed to write. */
  | { type: 'release'; requestId: string }
  /** Turns the write lock into a read lock. From its creator, this is what completes a block. */
  | { type: 'downgrade'; requestId: string; size: number; replyTo: Mailbox<LockReply> }
  | { type: 'remove'; requestId: string; replyTo: Mailbox<LockReply> };

export interface GateRequest {
  readonly requestId: string;
  readonly owner: string;
  readonly replyTo: Mailbox<GateReply>;
}

export type GateReply =
  /** The receiver is the loader, and must leave the gate. */
  | { type: 'load'; requestId: string }
  /** Another attempt stored the block. The receiver is no longer at the gate. */
  | { type: 'loaded'; requestId: string };

export type LoadingGateEvent =
  { type: 'enter'; request: GateRequest } | { type: 'leave'; requestId: string; stored: boolean };
