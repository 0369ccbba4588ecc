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

interface Hold {
  readonly owner: string;
  access: 'read' | 'write';
  /** The block was in memory at some time while this was held, and so must stay there. */
  pinsMemory?: boolean;
}

export class LockChecker implements BlockChecker {
  readonly #blockId: string;
  readonly #actor: AnyActorRef;
  readonly #block: () => Block | undefined;
  readonly #report: Report;
  readonly #owners = new Map<string, string>();
  readonly #holds = new Map<string, Hold>();
  #cached: { readonly pieces: unknown; readonly copy: unknown } | undefined;

  constructor(blockId: string, actor: AnyActorRef, block: () => Block | undefined, report: Report) {
    this.#blockId = blockId;
    this.#actor = actor;
    this.#block = block;
    this.#report = report;
  }

  get holders(): string[] {
    return [...this.#holds.values()].map(({ owner }) => owner);
  }

  onHandled(event: BlockInfoEvent): void {
    if (event.type === 'acquire') this.#owners.set(event.request.requestId, event.request.owner);
    else {
      const hold = this.#holds.get(event.requestId);
      if (event.type === 'release' || (event.type === 'remove' && hold?.access === 'write'))
        this.#holds.delete(event.requestId);
      else if (hold) hold.access = 'read';
      if (hold?.access === 'read') this.#checkRecords(hold.owner);
    }
  }

  onReply(reply: LockReply): void {
    if (reply.type !== 'lockGranted') return;
    this.#holds.set(reply.requestId, { owner: this.#owners.get(reply.requestId)!, access: reply.access });
    if (this.#holds.size > 1 && [...this.#holds.values()].some(({ access }) => access === 'write'))
      this.#fail(`has a writer and another holder at once: ${this.holders.join(' and ')}`);
  }

  afterStep(): void {
    const { readers, writer } = (this.#actor.getSnapshot() as { context: BlockInfoContext }).context;
    const believed = writer ? [...readers, writer] : readers;
    if (believed.length !== this.#holds.size || believed.some(({ requestId }) => !this.#holds.has(requestId))) {
      const names = believed.map(({ owner }) => owner).join(', ');
      this.#fail(`is locked by [${this.holders.join(', ')}], but its actor believes that it is by [${names}]`);
    }
    for (const hold of this.#holds.values()) {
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
  readonly #blockId: string;
  readonly #report: Report;
  /** Owners by request, oldest first. */
  readonly #inside = new Map<string, string>();
  #loader: string | undefined;

  constructor(blockId: string, report: Report) {
    this.#blockId = blockId;
    this.#report = report;
  }

  get holders(): string[] {
    return this.#loader === undefined ? [] : [this.#inside.get(this.#loader)!];
  }

  onHandled(event: LoadingGateEvent): void {
    if (event.type === 'enter') this.#inside.set(event.request.requestId, event.request.owner);
    else this.#inside.delete(event.requestId);
    if (event.type === 'leave' && event.requestId === this.#loader) this.#loader = undefined;
  }

  onReply({ type, requestId }: GateReply): void {
    if (type === 'loaded') return void this.#inside.delete(requestId);
    if (this.#loader !== undefined) this.#fail('has two loaders at once');
    else if (this.#inside.keys().next().value !== requestId)
      this.#fail('chose a loader that was not its oldest waiter');
    this.#loader = requestId;
  }

  afterStep(): void {
    if (this.#loader === undefined && this.#inside.size > 0) this.#fail('has waiters but no loader');
  }

  #fail(problem: string): void {
    this.#report(`The gate of block ${this.#blockId} ${problem}.`, this.#blockId, ...this.#inside.values());
  }
}
