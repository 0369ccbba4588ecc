// The races that `stagelet ui` shows when it is given no file. The simulator plays each on the real engine.
import type { Context } from '../context/context.ts';
import type { Schedule } from '../testing/schedule.ts';
import { simulate } from '../testing/simulate.ts';
import type { LineOf, LogHeader, LogLine } from '../ui/log.ts';

/** A message to wait for, by its receiver and its type, and what to say when it comes. */
type Cue = readonly [receiver: string, type: string, caption: string];

interface Race {
  readonly title: string;
  readonly about: string;
  /** `after` is the moment of the fault, in steps from an attempt's launch. */
  schedule(after: number): Partial<Schedule>;
  /** The moment to try first. */
  readonly likelyAfter: number;
  program(sc: Context): unknown;
  /** A receiver is an attempt's name, a task's, or the id of a machine that has one actor in the race. */
  readonly cues: readonly Cue[];
}

const CALM = { executors: 1, slots: 1, speculation: false, seed: 0, order: [], faults: [] };
const LATEST_FAULT = 100;

const RACES: readonly Race[] = [
  {
    title: 'A loader is killed and hands over',
    about:
      'Two jobs need the same cached partition, which should be computed only once. One attempt sets out to compute ' +
      'it, and is killed. Will the other wait for ever? Press Start, or step through every message with the arrow keys.',
    schedule: (after) => ({ slots: 2, batch: 1, faults: [{ kind: 'kill', attempt: 0, after, interrupt: false }] }),
    likelyAfter: 14,
    program(sc) {
      const numbers = sc.range(0, 8, 1, 1).cache();
      return Promise.all([numbers.count(), numbers.count()]);
    },
    cues: [
      [
        'loadingGate',
        'enter',
        'Attempt 0.0.0 #0 finds the partition missing from the cache, and enters its loading gate. ' +
          'The first to arrive is the loader: the one attempt that may compute it.',
      ],
      ['loadingGate', 'enter', "The other job's attempt, 1.0.0 #0, arrives second. It waits, to spare the same work."],
      ['0.0.0', 'kill', 'Now the loader is killed. Its task, on the driver, hears first and passes the kill on.'],
      [
        '0.0.0 #0',
        'kill',
        "Running code cannot be stopped from outside. The attempt's signal is aborted, and it keeps the gate " +
          'until its code has noticed.',
      ],
      [
        'loadingGate',
        'leave',
        'The hand-over. The loader leaves with nothing stored, so the gate enters “loading” anew, ' +
          'with its oldest waiter as the loader.',
      ],
      ['1.0.0 #0', 'load', 'Attempt 1.0.0 #0 stops waiting and computes the partition. It is not told why.'],
      ['0.0.0', 'attemptEnded', 'A kill is not a failure, so the first task tries again without being charged.'],
      ['loadingGate', 'enter', 'The retry, 0.0.0 #1, comes to the same gate. This time it is the one to wait.'],
      ['loadingGate', 'leave', 'The new loader has stored the partition. The gate wakes its waiter, and closes.'],
      [
        '0.0.0',
        'attemptEnded',
        'The retry has read the stored partition, and both jobs succeed. No two attempts ever computed it at once, ' +
          'and none was left waiting.',
      ],
    ],
  },
  {
    title: 'A kill overtakes a launch',
    about:
      'The driver launches an attempt and kills it at once, and the two messages arrive in the wrong order. An executor ' +
      'that dropped a kill for an attempt it had never heard of would then run code that nobody wants.',
    schedule: (after) => ({ faults: [{ kind: 'kill', attempt: 0, after, interrupt: false }] }),
    likelyAfter: 0,
    program: (sc) => sc.range(0, 8, 1, 1).count(),
    cues: [
      ['0.0.0', 'launch', 'The task gets a slot, and sends attempt 0.0.0 #0 to an executor.'],
      ['0.0.0', 'kill', 'The attempt is killed while its launch is still on the way.'],
      [
        '0.0.0 #0',
        'kill',
        "The kill arrives first. The executor makes the attempt's actor all the same, which stays in “created” " +
          'and remembers the kill.',
      ],
      ['0.0.0 #0', 'launch', 'The launch arrives second, and the attempt is set up as usual.'],
      [
        '0.0.0 #0',
        'ready',
        'Here the kill counts: the guard isKilled leads past “live”, straight to “cleaningUp”. None of your code has run.',
      ],
      ['0.0.0 #0', 'cleanedUp', 'The attempt ends as killed, and reports that once, like any other outcome.'],
      ['0.0.0', 'attemptEnded', 'The task judges that outcome, passes every rule that could fail it, and tries again.'],
      ['0.0.0 #1', 'ready', 'Nobody has killed the retry, so the same event now leads into “live”, and its body runs.'],
      ['0.0.0', 'attemptEnded', 'The retry succeeds. The code ran exactly once, whatever the order of the messages.'],
    ],
  },
  {
    title: 'A speculative copy loses its commit',
    about:
      'A task that saves a file seems slow, so the driver starts a copy of it on another executor. Both attempts write ' +
      'the whole file, but only one may publish it.',
    schedule: (after) => ({
      executors: 2,
      speculation: true,
      faults: [{ kind: 'slow', attempt: 1, after, what: 'toDriver', ms: 200 }],
    }),
    likelyAfter: 18,
    program: (sc) => sc.range(0, 8, 1, 2).saveAsJsonLines('/numbers'),
    cues: [
      ['0.0.1', 'askCommit', 'Attempt 0.0.1 #0 has written its file under a temporary name, and asks to publish it.'],
      ['commitRight', 'claim', 'It is the first to ask, so it gets the commit right of its partition.'],
      [
        '0.0.1 #0',
        'cleanedUp',
        'It publishes the file and succeeds. But the network stalls, and the driver does not hear of that.',
      ],
      [
        '0.0.1',
        'speculate',
        "To the driver the task is still running, long after the stage's other task has ended: a straggler.",
      ],
      ['0.0.1', 'launch', 'A copy, 0.0.1 #1, starts on the other executor. The two attempts are racing.'],
      [
        'commitRight',
        'claim',
        'The copy is quick, and asks to publish too. It is denied: the holder may have published already, ' +
          'as indeed it has, and the driver cannot know.',
      ],
      ['0.0.1 #1', 'cleanedUp', 'The copy ends as commitDenied, and its file is never published.'],
      ['0.0.1', 'attemptEnded', 'A denial is not a failure. The task goes on waiting for its first attempt.'],
      ['0.0.1', 'attemptEnded', "The first attempt's report gets through at last, and the task succeeds."],
      ['commitRight', 'attemptEnded', 'The right is used up for good. The output has its records exactly once.'],
    ],
  },
];

/** The log of each race. */
export async function playTour(): Promise<LogLine[][]> {
  const logs: LogLine[][] = [];
  for (const race of RACES) logs.push(await play(race));
  return logs;
}

/** A race needs its fault at just the right moment. That moves with any change to the engine's pace, so it is searched for. */
async function play(race: Race): Promise<LogLine[]> {
  for (const after of [race.likelyAfter, ...Array(LATEST_FAULT).keys()]) {
    const { trace } = await simulate({ ...CALM, ...race.schedule(after) }, (sc) => race.program(sc), {
      appName: 'A tour of races',
    });
    // An executor's news reaches the log late, but a simulation has one clock, which gives the true order.
    const log = withCaptions(
      race,
      (trace as LogLine[]).toSorted((a, b) => a.time - b.time),
    );
    if (log) return log;
  }
  throw new Error(`The simulator found no schedule for the race "${race.title}".`);
}

/** Gives nothing unless the cues all come, in their order. */
function withCaptions(race: Race, lines: readonly LogLine[]): LogLine[] | undefined {
  const names = new Map<string, string>();
  for (const line of lines) {
    if (line.type !== 'attemptStart') continue;
    const taskId = `${line.stageId}.${line.stageAttemptId}.${line.partitionId}`;
    names.set(`task:${taskId}`, taskId).set(`taskAttempt:${line.attemptId}`, `${taskId} #${line.attemptNumber}`);
  }
  const nameOf = (actorId: string): string => names.get(actorId) ?? actorId.split(':')[0]!;
  const actorIds = new Set<string>();
  const cues = [...race.cues];
  const [header, ...rest] = lines.map((line) => {
    const [receiver, type, caption] = cues[0] ?? [];
    if (line.type !== 'message' || nameOf(line.actorId) !== receiver || line.event.type !== type) return line;
    cues.shift();
    actorIds.add(line.actorId);
    if (line.sourceId) actorIds.add(line.sourceId);
    return { ...line, caption } satisfies LineOf<'message'>;
  });
  if (cues.length > 0) return undefined;
  const { about } = race;
  const tour = { titles: RACES.map(({ title }) => title), place: RACES.indexOf(race), about, actorIds: [...actorIds] };
  return [{ ...(header as LogHeader), tour }, ...rest];
}
