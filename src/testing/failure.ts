import { parseActorId, stateName } from '../actors/observation.ts';
import type { StateValue } from 'xstate';
import type { Schedule } from './schedule.ts';
import type { Trace } from './trace.ts';

/** An invariant broke, or the run came to a standstill. The message has the story, and the line that replays it. */
export class SimulationError extends Error {
  override readonly name: string = 'SimulationError';
  declare readonly trace: Trace;
}

/** What a checker found. `subjects` are the ids of the tasks, attempts and blocks whose story explains it. */
export interface Violation {
  readonly problem: string;
  readonly subjects: readonly string[];
  readonly cause?: unknown;
}

export type Report = (problem: string, ...subjects: string[]) => void;

type Entry = { readonly time: number } & (
  { readonly actorId: string; readonly event: string; readonly state: StateValue } | { readonly text: string }
);

const MAX_STORY_LINES = 60;

/** What every actor did and which faults happened. Unlike the trace, it has the last steps of an executor that died. */
export class RunHistory {
  readonly #entries: Entry[] = [];
  /** The task of each attempt. */
  readonly #tasks = new Map<string, string>();
  /** The attempts that met a fault or did not succeed. */
  readonly troubled = new Set<string>();

  add(entry: Entry): void {
    this.#entries.push(entry);
  }

  link(attemptId: string, taskId: string): void {
    this.#tasks.set(attemptId, taskId);
  }

  /** The faults, among the steps of these subjects and of their tasks. `isWanted` picks among the machines. */
  tell(subjects: Iterable<string>, isWanted = (_machineId: string) => true): string {
    const wanted = new Set([...subjects].flatMap((subject) => [subject, this.#tasks.get(subject)]));
    const entries = this.#entries.filter((entry) => {
      if ('text' in entry) return true;
      const { machineId, subject } = parseActorId(entry.actorId);
      return entry.event !== 'xstate.init' && wanted.has(subject) && isWanted(machineId);
    });
    const firstShown = entries.length - MAX_STORY_LINES;
    const shown = entries.filter((entry, index) => index >= firstShown || 'text' in entry);
    const lines = shown.map((entry) => {
      const what = 'text' in entry ? entry.text : `${entry.actorId}  ${entry.event} -> ${stateName(entry.state)}`;
      return `${String(entry.time).padStart(7)} ms  ${what}`;
    });
    const omitted = entries.length - shown.length;
    return [...(omitted > 0 ? [`  (${omitted} earlier steps are left out)`] : []), ...lines].join('\n');
  }
}

export function storyAndReplay(schedule: Schedule, story: string, hasOptions: boolean): string {
  const replay = `await simulate(${JSON.stringify(schedule)}, program${hasOptions ? ', options' : ''});`;
  return `${story && `\n\nStory:\n${story}`}\n\nReplay:\n  ${replay}\n`;
}

/** For a property that fails on a run's result, where `simulate` itself has nothing to throw. */
export const lastStories = new WeakMap<Schedule, string>();
