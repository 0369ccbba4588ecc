import { assertEvent, assign, enqueueActions, sendTo, setup } from 'xstate';
import type { BlockInfoEvent, LockDenial, LockReply, LockRequest, Mailbox } from './messages.ts';
import { outputOfFinalState } from './output.ts';

export interface BlockInfoContext {
  readonly blockId: string;
  /** The level that was asked for, whichever tier holds the block now. */
  readonly level: string;
  /** Bytes, once the block is complete. */
  readonly size: number;
  readonly readers: readonly LockRequest[];
  readonly writer: LockRequest | null;
  /** Oldest first. */
  readonly queue: readonly LockRequest[];
}

const isExclusive = ({ mode }: LockRequest): boolean => mode === 'write' || mode === 'remove';
const ownedBy = (owner: string) => (request: LockRequest) => request.owner === owner;

function requestOf(event: BlockInfoEvent): LockRequest {
  assertEvent(event, 'acquire');
  return event.request;
}

const requester = ({ event }: { event: BlockInfoEvent }): Mailbox<LockReply> => requestOf(event).replyTo;
const denial =
  (reason: LockDenial) =>
  ({ event }: { event: BlockInfoEvent }): LockReply => ({
    type: 'lockDenied',
    requestId: requestOf(event).requestId,
    reason,
  });

/** The queued readers that no writer is ahead of, and any later requests to read by the same owners. */
function admissibleReaders({ queue, readers }: BlockInfoContext): LockRequest[] {
  const firstWriter = queue.findIndex(isExclusive);
  const holders = [...readers, ...(firstWriter < 0 ? queue : queue.slice(0, firstWriter))];
  return queue.filter((request) => !isExclusive(request) && holders.some(ownedBy(request.owner)));
}

/** One local block's level, size and lock: many readers or one writer, and no writer starved. */
export const blockInfoMachine = setup({
  types: {} as {
    context: BlockInfoContext;
    events: BlockInfoEvent;
    input: { blockId: string; level: string };
    output: { blockId: string };
  },
  guards: {
    wouldAwaitItself: ({ context: { writer, readers, queue }, event }) => {
      const request = requestOf(event);
      const own = [...readers, ...queue].filter(ownedBy(request.owner));
      const conflicts =
        writer?.owner === request.owner || own.some((held) => isExclusive(held) || isExclusive(request));
      return request.wait && conflicts;
    },
    isBehindRemoval: ({ context: { writer, readers, queue }, event }) => {
      const request = requestOf(event);
      const isNewReader = !isExclusive(request) && !readers.some(ownedBy(request.owner));
      return isNewReader && (writer?.mode === 'remove' || queue.some(({ mode }) => mode === 'remove'));
    },
    cannotWait: ({ context: { writer, readers, queue }, event }) => {
      const request = requestOf(event);
      if (request.wait) return false;
      if (isExclusive(request)) return writer !== null || readers.length > 0;
      return writer !== null || (queue.length > 0 && !readers.some(ownedBy(request.owner)));
    },
    isWriter: ({ context, event }) => event.type !== 'acquire' && event.requestId === context.writer?.requestId,
    hasAdmissibleReader: ({ context }) => admissibleReaders(context).length > 0,
    hasWaiter: ({ context }) => context.queue.length > 0,
    hasNoReader: ({ context }) => context.readers.length === 0,
  },
  actions: {
    joinQueue: assign({ queue: ({ context, event }) => [...context.queue, requestOf(event)] }),
    denyOwnLock: sendTo(requester, denial('ownLock')),
    denyRemoving: sendTo(requester, denial('removing')),
    denyBusy: sendTo(requester, denial('busy')),
    denyNonWriter: enqueueActions(({ event, enqueue }) => {
      assertEvent(event, ['downgrade', 'remove']);
      enqueue.sendTo(event.replyTo, { type: 'lockDenied', requestId: event.requestId, reason: 'notWriter' });
    }),
    forget: assign(({ context, event }) => {
      assertEvent(event, 'release');
      const isOther = ({ requestId }: LockRequest): boolean => requestId !== event.requestId;
      return { readers: context.readers.filter(isOther), queue: context.queue.filter(isOther) };
    }),
    admitReaders: enqueueActions(({ context, enqueue }) => {
      const admitted = admissibleReaders(context);
      const queue = context.queue.filter((request) => !admitted.includes(request));
      enqueue.assign({ readers: [...context.readers, ...admitted], queue });
      for (const { replyTo, requestId } of admitted) {
        enqueue.sendTo(replyTo, { type: 'lockGranted', requestId, access: 'read' });
      }
    }),
    admitWriter: enqueueActions(({ context, enqueue }) => {
      const writer = context.queue[0]!;
      enqueue.assign({ writer, queue: context.queue.slice(1) });
      enqueue.sendTo(writer.replyTo, { type: 'lockGranted', requestId: writer.requestId, access: 'write' });
    }),
    clearWriter: assign({ writer: null }),
    demoteWriter: assign(({ context, event }) => {
      assertEvent(event, 'downgrade');
      return { size: event.size, writer: null, readers: [{ ...context.writer!, mode: 'read' as const }] };
    }),
    missAllButCreators: enqueueActions(({ context, enqueue }) => {
      enqueue.assign({ size: 0, queue: context.queue.filter(({ mode }) => mode === 'create') });
      for (const { replyTo, requestId, mode } of context.queue) {
        if (mode !== 'create') enqueue.sendTo(replyTo, { type: 'lockDenied', requestId, reason: 'missing' });
      }
    }),
  },
}).createMachine({
  id: 'blockInfo',
  description: "One local block's level, size and lock.",
  context: ({ input }) => ({ size: 0, readers: [], writer: null, queue: [], ...input }),
  initial: 'unknown',
  output: outputOfFinalState,
  on: {
    acquire: [
      { guard: 'wouldAwaitItself', actions: 'denyOwnLock', description: 'An owner may not wait for its own lock.' },
      {
        guard: 'isBehindRemoval',
        actions: 'denyRemoving',
        description: 'Waiting behind a removal could deadlock two attempts that each read what the other waits for.',
      },
      { guard: 'cannotWait', actions: 'denyBusy', description: 'The request would have to wait, and may not.' },
      {
        actions: 'joinQueue',
        description: 'Everyone queues, even for a free lock, so that nobody overtakes a writer.',
      },
    ],
    release: {
      actions: 'forget',
      description: 'A reader or a waiter goes, and a repeated or late release matches nobody.',
    },
    downgrade: { actions: 'denyNonWriter', description: 'Only the writer may downgrade.' },
    remove: { actions: 'denyNonWriter', description: 'Only the writer may remove the block.' },
  },
  states: {
    unknown: {
      description: 'The actor has just been made, for its first request.',
      always: { guard: 'hasWaiter', target: 'absent', description: 'That request has come.' },
    },
    absent: {
      description: 'There is no such block, which all who wait are told unless they would create it.',
      entry: 'missAllButCreators',
      always: [
        { guard: 'hasWaiter', target: 'creating', description: 'The oldest creator has its turn.' },
        { target: 'removed', description: 'Nobody wants to create it.' },
      ],
    },
    creating: {
      description: 'Its creator has the write lock, and the block is not complete.',
      entry: 'admitWriter',
      on: {
        downgrade: {
          guard: 'isWriter',
          target: 'reading',
          actions: 'demoteWriter',
          description: 'The block is complete.',
        },
        release: {
          guard: 'isWriter',
          target: 'absent',
          actions: 'clearWriter',
          description: 'The creator has failed.',
        },
        remove: {
          guard: 'isWriter',
          target: 'absent',
          actions: 'clearWriter',
          description: 'The creator discards it.',
        },
      },
    },
    free: {
      description: 'The block exists, and nobody has its lock.',
      always: [
        { guard: 'hasAdmissibleReader', target: 'reading', description: 'Readers are first in the queue.' },
        { guard: 'hasWaiter', target: 'writing', description: 'A writer is first in the queue.' },
      ],
    },
    reading: {
      description: 'One or more readers have the lock.',
      always: [
        {
          guard: 'hasAdmissibleReader',
          actions: 'admitReaders',
          description: 'Readers join unless a writer is ahead of them.',
        },
        { guard: 'hasNoReader', target: 'free', description: 'The last reader has gone.' },
      ],
    },
    writing: {
      description: 'One writer has the lock of a complete block.',
      entry: 'admitWriter',
      on: {
        downgrade: {
          guard: 'isWriter',
          target: 'reading',
          actions: 'demoteWriter',
          description: 'The writer becomes a reader.',
        },
        release: {
          guard: 'isWriter',
          target: 'free',
          actions: 'clearWriter',
          description: 'The writer leaves the block in place.',
        },
        remove: {
          guard: 'isWriter',
          target: 'absent',
          actions: 'clearWriter',
          description: 'The writer removes the block.',
        },
      },
    },
    removed: {
      type: 'final',
      description: 'The block is gone and nobody waits, so a later request needs a new actor.',
      output: ({ context: { blockId } }) => ({ blockId }),
    },
  },
});
