import type { LogLine } from './log.ts';

const MiB = 1024 * 1024;

/** The characters kept of each kind of line. Each kind has its own budget, so that a flood of messages does not push the jobs out. */
const BUDGETS = { jobs: 8 * MiB, attempts: 32 * MiB, blocks: 8 * MiB, actors: 16 * MiB, profiles: 16 * MiB };

type Kind = keyof typeof BUDGETS;

interface Entry {
  readonly text: string;
  /** One for its queue, and one while it is the first or latest line about something ongoing. At 0 it is dropped. */
  references: number;
  next: Entry | undefined;
}

interface Queue {
  oldest?: Entry;
  newest?: Entry;
  size: number;
}

/** The first and the latest line about something that has not ended. */
interface Ongoing {
  readonly first: Entry;
  latest?: Entry;
  readonly executorId: string | undefined;
}

/** A line's kind, the job, attempt, block or actor that it is about, and what happens to that. */
type Topic = readonly [kind: Kind, key?: string, change?: 'begins' | 'changes' | 'ends'];

function topicOf(line: LogLine): Topic {
  switch (line.type) {
    case 'stagelet-event-log':
      return ['jobs', 'header', 'begins'];
    case 'executorAdded':
    case 'executorLost':
      return ['jobs', `executor ${line.executorId}`, line.type === 'executorAdded' ? 'begins' : 'ends'];
    case 'jobStart':
    case 'jobEnd':
      return ['jobs', `job ${line.jobId}`, line.type === 'jobStart' ? 'begins' : 'ends'];
    case 'stageStart':
    case 'stageEnd':
      return ['jobs', `stage ${line.stageId}.${line.stageAttemptId}`, line.type === 'stageStart' ? 'begins' : 'ends'];
    case 'durable':
      return ['jobs'];
    case 'progress':
      return ['actors', `stage ${line.stageId}.${line.stageAttemptId}`, 'changes'];
    case 'profile':
      return ['profiles'];
    case 'attemptStart':
    case 'attemptEnd':
      return ['attempts', `attempt ${line.attemptId}`, line.type === 'attemptStart' ? 'begins' : 'ends'];
    case 'blockUpdated':
      return ['blocks', `${line.blockId}@${line.executorId}`, line.stored ? 'begins' : 'ends'];
    case 'actor':
      return ['actors', line.actorId, 'begins'];
    case 'transition':
      return ['actors', line.actorId, line.done ? 'ends' : 'changes'];
    default:
      return ['actors'];
  }
}

/** What a page that opens now is sent: the latest lines of each kind, and enough to show all that is still going on. */
export class Backlog {
  readonly #budgets: typeof BUDGETS;
  /** In the order of the log. */
  readonly #entries = new Set<Entry>();
  readonly #queues = new Map<Kind, Queue>();
  readonly #ongoing = new Map<string, Ongoing>();
  #gap: LogLine | undefined;

  constructor(budgets = BUDGETS) {
    this.#budgets = budgets;
  }

  lines(): string[] {
    const lines = Array.from(this.#entries, ({ text }) => text);
    return this.#gap ? lines.toSpliced(1, 0, JSON.stringify(this.#gap)) : lines;
  }

  add(line: LogLine, text: string): void {
    const [kind, key, change] = topicOf(line);
    const entry: Entry = { text, references: 1, next: undefined };
    this.#entries.add(entry);
    if (change === 'begins' || change === 'ends') this.#forget(key!);
    if (change === 'begins') {
      entry.references++;
      this.#ongoing.set(key!, { first: entry, executorId: line.type === 'actor' ? line.executorId : undefined });
    }
    const subject = change === 'changes' ? this.#ongoing.get(key!) : undefined;
    if (subject) {
      entry.references++;
      this.#release(subject.latest);
      subject.latest = entry;
    }
    // The actors of a lost executor will never report that they have ended.
    if (line.type === 'executorLost') {
      for (const [other, { executorId }] of this.#ongoing) if (executorId === line.executorId) this.#forget(other);
    }
    if (this.#enqueue(kind, entry)) this.#gap ??= { type: 'gap', time: line.time };
  }

  /** Says whether older lines had to make room. */
  #enqueue(kind: Kind, entry: Entry): boolean {
    const queue = this.#queues.get(kind) ?? { size: 0 };
    this.#queues.set(kind, queue);
    if (queue.oldest) queue.newest!.next = entry;
    else queue.oldest = entry;
    queue.newest = entry;
    queue.size += entry.text.length;
    const isFull = queue.size > this.#budgets[kind];
    while (queue.size > this.#budgets[kind]) {
      const oldest: Entry = queue.oldest!;
      queue.oldest = oldest.next;
      queue.size -= oldest.text.length;
      // Otherwise a line that is still held would keep all the later ones in memory.
      oldest.next = undefined;
      this.#release(oldest);
    }
    return isFull;
  }

  #forget(key: string): void {
    const subject = this.#ongoing.get(key);
    this.#ongoing.delete(key);
    this.#release(subject?.first);
    this.#release(subject?.latest);
  }

  #release(entry: Entry | undefined): void {
    if (!entry) return;
    entry.references--;
    if (entry.references === 0) this.#entries.delete(entry);
  }
}
