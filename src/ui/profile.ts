import { fileURLToPath } from 'node:url';
import { mapStack } from '../closure/executor-side.ts';
import type { CallNode, Cancel, Clock, Profile } from '../ports/index.ts';
import { mergeCalls } from './call-tree.ts';
import type { Activity, LineOf, LoggedCall } from './log.ts';

const WRITE_DELAY_MS = 1000;

/** What the code in each file is doing. The first match counts, and a file with none does what its caller does. */
const ACTIVITIES: readonly (readonly [file: RegExp, Activity])[] = [
  [
    /^stagelet:src\/(io\/.*sink|output\/|executor\/save-part|ports\/s3\/uploads)|node_modules\/hyparquet-writer\//,
    'writing',
  ],
  [/^stagelet:src\/sql\/|node_modules\/@duckdb\//, 'sql'],
  [/^stagelet:src\/(io\/|ports\/node-input|ports\/s3\/reader)|node_modules\/(hyparquet|hysnappy|fzstd)/, 'reading'],
  [/^stagelet:src\/(shuffle\/|codec\/(key-|hash|sort|order))/, 'shuffle'],
  [/^stagelet:src\/(storage\/(block-|contents|peers)|durable\/|executor\/operators\/durable)/, 'storage'],
];

const V8_ACTIVITIES = new Map<string, Activity>([
  ['(root)', 'engine'],
  ['(garbage collector)', 'garbage'],
  ['(idle)', 'waiting'],
]);

/** The dependencies that can run on an executor, and theirs. A test compares it with package.json. */
const ENGINE_PACKAGES =
  'xstate|nanoid|eventemitter3|acorn|acorn-loose|eslint-scope|estraverse|esrecurse|picomatch|tinyglobby|fdir|@nats-io|@aws-sdk|@smithy';
/** Node's own modules, and the packages that the engine runs on. */
const RUNTIME = new RegExp(`^(node:|stagelet:|wasm:|$)|node_modules/(${ENGINE_PACKAGES})/`);

function activityOf(name: string, file: string): Activity | undefined {
  if (file === '') return V8_ACTIVITIES.get(name);
  const path = file.replaceAll('\\', '/');
  const known = ACTIVITIES.find(([pattern]) => pattern.test(path))?.[1];
  if (known || RUNTIME.test(path)) return known;
  return path.includes('/node_modules/') ? 'package' : 'user';
}

/** Where a function stands in the user's source, by the source map if it was compiled. */
function sourceOf({ file, line, column }: CallNode): Pick<LoggedCall, 'file' | 'line' | 'column'> {
  const place = mapStack(`${file.replace('%3Fgenerated', '?generated')}:${line}:${column}`);
  const [, source, row, position] = /^(.*):(-?\d+):(-?\d+)$/s.exec(place)!;
  const path = source!.startsWith('file:///') ? fileURLToPath(source!) : source!;
  return { file: path, line: Number(row), column: Number(position) };
}

function loggedCall(node: CallNode): LoggedCall {
  const { name, file, selfMs, children } = node;
  const activity = activityOf(name, file);
  return {
    name,
    ...sourceOf(node),
    activity,
    selfMs: Math.round(selfMs * 100) / 100,
    children: children.map(loggedCall),
  };
}

/** Joins what all executors have sampled into one line a second for each stage. */
export class ProfileWriter {
  readonly #clock: Clock;
  readonly #write: (line: LineOf<'profile'>) => void;
  readonly #pending = new Map<number, { root: LoggedCall; sharedMs: number }>();
  #cancelTimer: Cancel | undefined;

  constructor(clock: Clock, write: (line: LineOf<'profile'>) => void) {
    this.#clock = clock;
    this.#write = write;
  }

  add(stageId: number, { root, sharedMs }: Profile): void {
    const earlier = this.#pending.get(stageId);
    this.#pending.set(stageId, {
      root: mergeCalls(earlier ? [earlier.root, loggedCall(root)] : [loggedCall(root)]),
      sharedMs: Math.round(sharedMs + (earlier?.sharedMs ?? 0)),
    });
    this.#cancelTimer ??= this.#clock.after(WRITE_DELAY_MS, () => this.flush());
  }

  flush(): void {
    this.#cancelTimer?.();
    this.#cancelTimer = undefined;
    const time = Math.round(this.#clock.now());
    for (const [stageId, profile] of this.#pending) this.#write({ type: 'profile', time, stageId, ...profile });
    this.#pending.clear();
  }
}
