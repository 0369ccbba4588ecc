import { type Actor, createActor, fromCallback } from 'xstate';
import type { blockInfoMachine, LockMode, LockReply, Mailbox } from '../../machines/index.ts';
import type { Lock } from './claimant.ts';

export type BlockActor = Actor<typeof blockInfoMachine>;

export interface SystemLock extends Lock {
  /** Ends the block, and the lock with it. Needs write access. */
  remove(): void;
}

/** Takes locks for work outside attempts: evicting, removing, serving a peer. Each has an owner id of its own. */
export class SystemLocks {
  readonly #waiting = new Map<string, (reply: LockReply) => void>();
  readonly #mailbox: Mailbox<LockReply>;
  #serial = 0;

  constructor(executorId: string) {
    const logic = fromCallback<LockReply>(({ receive }) =>
      receive((reply) => {
        this.#waiting.get(reply.requestId)?.(reply);
        this.#waiting.delete(reply.requestId);
      }),
    );
    this.#mailbox = createActor(logic, { id: `blockManager:${executorId}` }).start();
  }

  /** Waits for the lock. Gives nothing if the block is missing or being removed. */
  lock(actor: BlockActor, purpose: string, mode: LockMode): Promise<SystemLock | undefined> {
    return new Promise((resolve) => this.#request(actor, purpose, mode, true, resolve));
  }

  /** Delivery is synchronous, so the answer to a request that does not wait is known on return. */
  tryLock(actor: BlockActor, purpose: string, mode: LockMode): SystemLock | undefined {
    let granted: SystemLock | undefined;
    this.#request(actor, purpose, mode, false, (lock) => (granted = lock));
    return granted;
  }

  #request(
    actor: BlockActor,
    purpose: string,
    mode: LockMode,
    wait: boolean,
    answer: (lock?: SystemLock) => void,
  ): void {
    const isAlive = (): boolean => actor.getSnapshot().status === 'active';
    if (!isAlive()) return answer();
    const requestId = `${purpose}-${this.#serial++}`;
    const replyTo = this.#mailbox;
    this.#waiting.set(requestId, (reply) => {
      if (reply.type === 'lockDenied') return answer();
      answer({
        access: reply.access,
        downgrade: (size) => actor.send({ type: 'downgrade', requestId, size, replyTo }),
        remove: () => actor.send({ type: 'remove', requestId, replyTo }),
        release() {
          if (isAlive()) actor.send({ type: 'release', requestId });
        },
      });
    });
    actor.send({ type: 'acquire', request: { requestId, owner: requestId, mode, wait, replyTo } });
  }
}
