import { inspect, isDeepStrictEqual } from 'node:util';
import type { AnyActorRef } from 'xstate';
import type {
  BlockInfoContext,
  BlockInfoEvent,
  GateReply,
  LoadingGateEvent,
  LockReply,
} from '../../../machines/index.ts';
import type { Block } from '../../storage/block-store.ts';
import type { Report } from '../failure.ts';

/** Follows one block's lock or gate by the messages alone, without trusting what its actor believes. */
export interface BlockChecker {
  /** The owners of the requests that were granted and not given back. */
  readonly holders: readonly string[];
  onHandled(event: never): void;
  onReply(reply: never): void;
  afterStep(): void;
}

interface Request {
  readonly requestId: string;
  readonly owner: string;
}

interface Hold extends Request {
  access: 'read' | 'write';
  /** The block was in memory at some time while this was held, and so must stay there. */
  pinsMemory?: boolean;
}

// What a checker has learnt is plain data, so that a search can store it and go on from it.

export interface LockFacts {
  unanswered: Request[];
  holds: Hold[];
}

export interface GateFacts {
  /** Oldest first. */
  inside: Request[];
  loader: string | null;
}

const withId = <Item extends Request>(items: Item[], id: string | null): Item | undefined =>
  items.find(({ requestId }) => requestId === id);
const without = <Item extends Request>(items: Item[], id: string): Item[] =>
  items.filter(({ requestId }) => requestId !== id);

export class LockChecker implements BlockChecker {
  readonly facts: LockFacts;
  readonly #blockId: string;
  readonly #actor: AnyActorRef;
  readonly #block: () => Block | undefined;
  readonly #report: Report;
  #cached: { readonly pieces: unknown; readonly copy: unknown } | undefined;

  constructor(
    blockId: string,
    actor: AnyActorRef,
    block: () => Block | undefined,
    report: Report,
    facts: LockFacts = { unanswered: [], holds: [] },
  ) {
    this.#blockId = blockId;
    this.#actor = actor;
    this.#block = block;
    this.#report = report;
    this.facts = facts;
  }

  get holders(): string[] {
    return this.facts.holds.map(({ owner }) => owner);
  }

  onHandled(event: BlockInfoEvent): void {
    const { facts } = this;
    if (event.type === 'acquire') {
      facts.unanswered.push({ requestId: event.request.requestId, owner: event.request.owner });
      return;
    }
    const hold = withId(facts.holds, event.requestId);
    if (event.type === 'release') facts.unanswered = without(facts.unanswered, event.requestId);
    if (event.type === 'release' || (event.type === 'remove' && hold?.access === 'write'))
      facts.holds = without(facts.holds, event.requestId);
    else if (hold) hold.access = 'read';
    if (hold?.access === 'read') this.#checkRecords(hold.owner);
  }

  onReply(reply: LockReply): void {
    const { facts } = this;
    const request = withId(facts.unanswered, reply.requestId);
    facts.unanswered = without(facts.unanswered, reply.requestId);
    if (reply.type !== 'lockGranted') return;
    if (!request) return this.#fail(`was granted to request ${reply.requestId}, which does not wait for it`);
    facts.holds.push({ ...request, access: reply.access });
    if (facts.holds.length > 1 && facts.holds.some(({ access }) => access === 'write'))
      this.#fail(`has a writer and another holder at once: ${this.holders.join(' and ')}`);
  }

  afterStep(): void {
    const { holds } = this.facts;
    const { readers, writer } = (this.#actor.getSnapshot() as { context: BlockInfoContext }).context;
    const believed = writer ? [...readers, writer] : readers;
    if (believed.length !== holds.length || believed.some(({ requestId }) => !withId(holds, requestId))) {
      const names = believed.map(({ owner }) => owner).join(', ');
      this.#fail(`is locked by [${this.holders.join(', ')}], but its actor believes that it is by [${names}]`);
    }
    for (const hold of holds) {
      if (hold.access === 'write') continue;
      const contents = this.#block()?.contents;
      if (!contents || (hold.pinsMemory && !contents.memory)) this.#fail(`was dropped while ${hold.owner} read it`);
      hold.pinsMemory = contents?.memory !== undefined;
      if (this.#cached?.pieces !== contents?.memory?.pieces) this.#checkRecords(hold.owner);
    }
  }

  /** Copies the records when it first sees them in memory, and compares them with that copy ever after. */
  #checkRecords(reader: string): void {
    const pieces = this.#block()?.contents?.memory?.pieces;
    const copy = pieces && copyOf(pieces);
    if (pieces && this.#cached?.pieces === pieces && !isSame(copy, this.#cached.copy)) {
      const advice = 'Later readers would see the change, unless the block is computed again. Change a copy instead';
      this.#fail(`has cached records that were changed while ${reader} read them. ${advice}`, reader);
    }
    this.#cached = { pieces, copy };
  }

  #fail(problem: string, ...others: string[]): void {
    this.#report(`Block ${this.#blockId} ${problem}.`, this.#blockId, ...this.holders, ...others);
  }
}

/** Memory holds even records that cannot be copied, such as functions. Changes to those go unseen. */
function copyOf(pieces: readonly unknown[]): unknown {
  try {
    return Array.isArray(pieces[0]) ? structuredClone(pieces) : undefined;
  } catch {
    return undefined;
  }
}

const whole = (value: unknown): string =>
  inspect(value, { depth: null, maxArrayLength: null, maxStringLength: null, breakLength: Infinity });

/** To Node 20, no invalid Date equals another, so what differs must print differently too. */
const isSame = (a: unknown, b: unknown): boolean => isDeepStrictEqual(a, b) || whole(a) === whole(b);

export class GateChecker implements BlockChecker {
  readonly facts: GateFacts;
  readonly #blockId: string;
  readonly #report: Report;

  constructor(blockId: string, report: Report, facts: GateFacts = { inside: [], loader: null }) {
    this.#blockId = blockId;
    this.#report = report;
    this.facts = facts;
  }

  get holders(): string[] {
    const loader = withId(this.facts.inside, this.facts.loader);
    return loader ? [loader.owner] : [];
  }

  onHandled(event: LoadingGateEvent): void {
    const { facts } = this;
    if (event.type === 'enter') facts.inside.push({ requestId: event.request.requestId, owner: event.request.owner });
    else facts.inside = without(facts.inside, event.requestId);
    if (event.type === 'leave' && event.requestId === facts.loader) facts.loader = null;
  }

  onReply({ type, requestId }: GateReply): void {
    const { facts } = this;
    if (type === 'loaded') {
      facts.inside = without(facts.inside, requestId);
      return;
    }
    if (facts.loader !== null) this.#fail('has two loaders at once');
    else if (facts.inside[0]?.requestId !== requestId) this.#fail('chose a loader that was not its oldest waiter');
    facts.loader = requestId;
  }

  afterStep(): void {
    if (this.facts.loader === null && this.facts.inside.length > 0) this.#fail('has waiters but no loader');
  }

  #fail(problem: string): void {
    const owners = this.facts.inside.map(({ owner }) => owner);
    this.#report(`The gate of block ${this.#blockId} ${problem}.`, this.#blockId, ...owners);
  }
}
