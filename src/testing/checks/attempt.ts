import type { CallbackKind, TaskAttemptEvent, TaskAttemptInstruction } from '../../../machines/index.ts';
import type { Report } from '../failure.ts';

/** Works out what one attempt should do from what it was told, and compares that with what it does. */
export class AttemptHistory {
  hasEnded = false;
  readonly #attemptId: string;
  readonly #report: Report;
  readonly #owed: Record<CallbackKind, number[]> = { failure: [], completion: [] };
  readonly #seen = new Set<TaskAttemptEvent['type']>();
  #isInCallback = false;
  #hasReported = false;

  constructor(attemptId: string, report: Report) {
    this.#attemptId = attemptId;
    this.#report = report;
  }

  get isLaunched(): boolean {
    return this.#seen.has('launch');
  }

  /** A kill has reached its executor, which may not have an actor for it yet. */
  onKillArrived(): void {
    this.#seen.add('kill');
  }

  onStarted(): void {
    if (this.#seen.has('kill')) this.#fail('started its body after its kill had arrived');
  }

  onHandled(event: TaskAttemptEvent): void {
    this.#seen.add(event.type);
    if (event.type === 'addCallback') this.#owed[event.kind].push(event.callbackId);
    if (event.type === 'callbackReturned' || event.type === 'callbackThrew') this.#isInCallback = false;
  }

  onInstruction(instruction: TaskAttemptInstruction): void {
    if (instruction.type !== 'runCallback' && instruction.type !== 'cleanUp') return;
    const { failure, completion } = this.#owed;
    const due = (this.#hasThrown && failure.length > 0 ? failure : completion).pop();
    const next = instruction.type === 'runCallback' ? instruction.callbackId : undefined;
    const name = (id: number | undefined): string => (id === undefined ? 'its clean-up' : `callback ${id}`);
    if (this.#isInCallback) this.#fail(`began ${name(next)} while a callback was running`);
    if (next !== due) this.#fail(`began ${name(next)} when ${name(due)} was due`);
    this.#isInCallback = next !== undefined;
  }

  onEnded(outcome: string): void {
    const seen = this.#seen;
    const ending = seen.has('kill')
      ? 'killed'
      : ((['fetchFailed', 'commitDenied'] as const).find((type) => seen.has(type)) ??
        (this.#hasThrown ? 'failed' : 'succeeded'));
    const expected = this.isLaunched ? ending : 'returned';
    if (outcome !== expected) this.#fail(`ended as ${outcome}, but should have ended as ${expected}`);
    this.hasEnded = true;
  }

  onReported(): void {
    if (!this.hasEnded || this.#hasReported) this.#fail('reported an outcome before it had ended, or twice');
    this.#hasReported = true;
  }

  get #hasThrown(): boolean {
    return this.#seen.has('bodyThrew') || this.#seen.has('callbackThrew');
  }

  #fail(problem: string): void {
    this.#report(`Attempt ${this.#attemptId} ${problem}.`, this.#attemptId);
  }
}
