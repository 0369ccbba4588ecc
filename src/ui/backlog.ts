import type { LogLine } from './log.ts';

const MiB = 1024 * 1024;

/** In characters. Each kind has its own, so that a flood of messages does not push the jobs out. */
const BUDGETS = { jobs: 8 * MiB, attempts: 32 * MiB, blocks: 8 * MiB, actors: 16 * MiB };

type Kind = keyof typeof BUDGETS;

interface Entry {
  readonly text: string;
  /** Its queue, and whatever it tells of while that lasts. */
  holders: number;
  next: Entry | undefined;
}

interface Queue {
  oldest?: Entry;
  newest?: Entry;
  size: number;
}

/** The first and the latest line about something that has not ended. */
interface Thing {
  readonly first: Entry;
  latest?: Entry;
  readonly executorId: string | undefined;
}

/** What a line says of one thing: that it begins, is now in some state, or is over. */
type News = readonly [kind: Kind, key?: string, change?: 'begins' | 'changes' | 'ends'];

function newsIn(line: LogLine): News {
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
  readonly #things = new Map<string, Thing>();
  #gap: LogLine | undefined;

  constructor(budgets = BUDGETS) {
    this.#budgets = budgets;
  }

  lines(): string[] {
    const lines = Array.from(this.#entries, ({ text }) => text);
    return this.#gap ? lines.toSpliced(1, 0, JSON.stringify(this.#gap)) : lines;
  }

  add(line: LogLine, text: string): void {
    const [kind, key, change] = newsIn(line);
    const entry: Entry = { text, holders: 1, next: undefined };
    this.#entries.add(entry);
    if (change === 'begins' || change === 'ends') this.#forget(key!);
    if (change === 'begins') {
      entry.holders++;
      this.#things.set(key!, { first: entry, executorId: line.type === 'actor' ? line.executorId : undefined });
    }
    const thing = change === 'changes' ? this.#things.get(key!) : undefined;
    if (thing) {
      entry.holders++;
      this.#release(thing.latest);
      thing.latest = entry;
    }
    // Its actors will never say that they have ended.
    if (line.type === 'executorLost') {
      for (const [other, { executorId }] of this.#things) if (executorId === line.executorId) this.#forget(other);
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
    const thing = this.#things.get(key);
    this.#things.delete(key);
    this.#release(thing?.first);
    this.#release(thing?.latest);
  }

  #release(entry: Entry | undefined): void {
    if (entry && --entry.holders === 0) this.#entries.delete(entry);
  }
}
