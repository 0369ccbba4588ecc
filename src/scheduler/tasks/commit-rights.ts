import type { Actor } from 'xstate';
import { commitRightMachine, type Outcome } from '../../../machines/index.ts';
import type { ActorHost } from '../../actors/actor-host.ts';

/** Runs the commit right of each partition of one stage. */
export class CommitRights {
  readonly #actors: ActorHost;
  readonly #stageId: number;
  /** By partition, its latest actor, which may have ended. */
  readonly #rights = new Map<number, Actor<typeof commitRightMachine>>();

  constructor(actors: ActorHost, stageId: number) {
    this.#actors = actors;
    this.#stageId = stageId;
  }

  claim(partition: number, attemptId: string, answer: (isGranted: boolean) => void): void {
    let right = this.#rights.get(partition);
    if (right?.getSnapshot().matches('used')) return answer(false);
    if (!right || right.getSnapshot().matches('released')) {
      right = this.#actors.start(commitRightMachine, `${this.#stageId}-${partition}`, undefined);
      this.#rights.set(partition, right);
    }
    const listener = right.on('*', ({ type }) => answer(type === 'grant'));
    right.send({ type: 'claim', attemptId });
    listener.unsubscribe();
  }

  onAttemptEnded(partition: number, attemptId: string, outcome: Outcome): void {
    const right = this.#rights.get(partition);
    if (right?.getSnapshot().status === 'active') right.send({ type: 'attemptEnded', attemptId, outcome });
  }
}
