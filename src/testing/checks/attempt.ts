import type { CallbackKind, TaskAttemptEvent, TaskAttemptInstruction } from '../../../machines/index.ts';
import type { Report } from '../failure.ts';

/** What an attempt has been told and has done. It is plain data, so that a search can store it and go on from it. */
export interface AttemptFacts {
  /** Whether it has had each of the events that bear on its outcome. */
  readonly seen: Record<'launch' | 'kill' | 'fetchFailed' | 'commitDenied', boolean>;
  readonly owed: Record<CallbackKind, number[]>;
  hasThrown: boolean;
  isInCallback: boolean;
  hasEnded: boolean;
  hasReported: boolean;
}

const noFacts = (): AttemptFacts => ({
  seen: { launch: false, kill: false, fetchFailed: false, commitDenied: false },
  owed: { failure: [], completion: [] },
  hasThrown: false,
  isInCallback: false,
  hasEnded: false,
  hasReported: false,
});

/** Works out what one attempt should do from what it was told, and compares that with what it does. */
export class AttemptHistory {
  readonly facts: AttemptFacts;
  readonly #attemptId: string;
  readonly #report: Report;

  constructor(attemptId: string, report: Report, facts = noFacts()) {
    this.#attemptId = attemptId;
    this.#report = report;
    this.facts = facts;
  }

  get isLaunched(): boolean {
    return this.facts.seen.launch;
  }

  get hasEnded(): boolean {
    return this.facts.hasEnded;
  }

  /** A kill has reached its executor, which may not have an actor for it yet. */
  onKillArrived(): void {
    this.facts.seen.kill = true;
  }

  onStarted(): void {
    if (this.facts.seen.kill) this.#fail('started its body after its kill had arrived');
  }

  onHandled(event: TaskAttemptEvent): void {
    const { facts } = this;
    if (event.type in facts.seen) facts.seen[event.type as keyof AttemptFacts['seen']] = true;
    if (event.type === 'addCallback') facts.owed[event.kind].push(event.callbackId);
    if (event.type === 'bodyThrew' || event.type === 'callbackThrew') facts.hasThrown = true;
    if (event.type === 'callbackReturned' || event.type === 'callbackThrew') facts.isInCallback = false;
  }

  onInstruction(instruction: TaskAttemptInstruction): void {
    if (instruction.type !== 'runCallback' && instruction.type !== 'cleanUp') return;
    const { facts } = this;
    const { failure, completion } = facts.owed;
    const due = (facts.hasThrown && failure.length > 0 ? failure : completion).pop();
    const next = instruction.type === 'runCallback' ? instruction.callbackId : undefined;
    const name = (id: number | undefined): string => (id === undefined ? 'its clean-up' : `callback ${id}`);
    if (facts.isInCallback) this.#fail(`began ${name(next)} while a callback was running`);
    if (next !== due) this.#fail(`began ${name(next)} when ${name(due)} was due`);
    facts.isInCallback = next !== undefined;
  }

  onEnded(outcome: string): void {
    const { seen, hasThrown } = this.facts;
    const ending = seen.kill
      ? 'killed'
      : ((['fetchFailed', 'commitDenied'] as const).find((type) => seen[type]) ?? (hasThrown ? 'failed' : 'succeeded'));
    const expected = this.isLaunched ? ending : 'returned';
    if (outcome !== expected) this.#fail(`ended as ${outcome}, but should have ended as ${expected}`);
    this.facts.hasEnded = true;
  }

  onReported(): void {
    if (!this.hasEnded || this.facts.hasReported) this.#fail('reported an outcome before it had ended, or twice');
    this.facts.hasReported = true;
  }

  #fail(problem: string): void {
    this.#report(`Attempt ${this.#attemptId} ${problem}.`, this.#attemptId);
  }
}
