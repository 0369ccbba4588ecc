// The mutants that change no behaviour: by file, each reason with its mutants, as mutate.mjs prints them.
const NARROWING = 'It only tells the compiler which event this is, and no other event reaches it.';

export const EQUIVALENT = {
  'block-info.ts': {
    [NARROWING]: [
      "isWriter: ({ context, event }) => «event.type !== 'acquire' → true»",
      `isWriter: ({ context, event }) => event.type !== «'acquire' → ""»`,
    ],
    'The guard is used only in states that have a writer.': [
      "isWriter: ({ context, event }) => event.type !== 'acquire' && event.requestId === «context.writer?.requestId → context.writer.requestId»",
    ],
  },
  'commit-right.ts': { [NARROWING]: ["hasSucceeded: ({ event }) => «event.type === 'attemptEnded' → true»"] },
  'driver-attempt.ts': {
    'Without the cache, the same step is worked out again.': ['if («!known.has(state) → true»', 'if («!steps.has(type) → true»'],
  },
  'executor.ts': { [NARROWING]: ["guards: { isBlameless: ({ event }) => «event.type === 'exited' → true»"] },
  'loading-gate.ts': {
    [NARROWING]: ["isNotLoader: ({ context, event }) => «event.type === 'leave' → true»", "wasStored: ({ event }) => «event.type === 'leave' → true»"],
    'The guard is used only in the state that has a loader.': [
      "isNotLoader: ({ context, event }) => event.type === 'leave' && event.requestId !== «context.loader?.requestId → context.loader.requestId»",
    ],
  },
  'session.ts': {
    'An equal number is taken by the transition before this one.': [
      "skipsAhead: ({ context, event }) => 'serial' in event && «event.serial > context.received → event.serial >= context.received»",
    ],
  },
  'task-attempt.ts': {
    'The condition only saves an assignment that would change nothing.': ['if («givenUp.length > 0 → true»', 'if («givenUp.length > 0 → givenUp.length >= 0»'],
  },
  'task.ts': {
    'The guard is a short cut, for speed. Without it, judging and draining give the same instructions and the same end.': [
      "isSoleSuccess: ({ context, event }) => «{ assertEvent(event, 'attemptEnded'); return event.outcome === 'succeeded' && attemptsOf(context).length === 1 && isOwnAttempt(context, event); } → {}»",
      "return «event.outcome === 'succeeded' && attemptsOf(context).length === 1 && isOwnAttempt(context, event) → false»",
      `return event.outcome === «'succeeded' → ""»`,
    ],
  },
};
