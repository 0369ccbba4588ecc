import type { ChartState, ChartTransition } from '../../log.ts';
import { layOut, type Layout, type Size } from './graph.tsx';

/** Of the monospaced type that the chart is set in. */
const CHARACTER = 6.1;
export const LINE = 13;
export const TITLE = 26;
export const PADDING = 9;
const MAX_NOTE_LENGTH = 44;

export interface Label {
  readonly text: string;
  readonly source: string;
  readonly transition: ChartTransition;
}

export interface Arrow extends Size {
  readonly from: string;
  readonly to: string;
  readonly labels: Label[];
}

export interface Box extends Size {
  readonly id: string;
  readonly state: ChartState;
  readonly isInitial: boolean;
  /** Its entry actions, and the events that it handles without leaving. */
  readonly notes: string[];
  readonly inside?: Layout<Box, Arrow>;
}

export const isWithin = (path: string | undefined, outer: string): boolean =>
  path !== undefined && (outer === '' || path === outer || path.startsWith(`${outer}.`));

export const keyOf = (path: string): string => path.slice(path.lastIndexOf('.') + 1);

export function describe({ event, guard, actions, target }: ChartTransition): string {
  const parts = [event ?? 'always', guard && `[${guard}]`, actions.length > 0 && `/ ${actions.join(', ')}`];
  return [...parts, target !== undefined && `→ ${target}`].filter(Boolean).join(' ');
}

const widthOf = (lines: readonly string[]): number => CHARACTER * Math.max(0, ...lines.map(({ length }) => length));
const statesIn = (state: ChartState): ChartState[] => [state, ...state.states.flatMap(statesIn)];

function wrap(heading: string, words: readonly string[], length: number): string[] {
  const lines: string[] = [];
  for (const word of new Set(words)) {
    if (lines.length === 0) lines.push(`${heading} ${word}`);
    else if (lines.at(-1)!.length + word.length < length) lines.push(`${lines.pop()}, ${word}`);
    else lines.push(`${lines.pop()},`, `${' '.repeat(heading.length)} ${word}`);
  }
  return lines;
}

/** A transition is drawn between the two siblings that hold its source and its target, and names those if they differ. */
function arrowsAmong(siblings: readonly ChartState[]): Arrow[] {
  const groups = new Map<string, Pick<Arrow, 'from' | 'to' | 'labels'>>();
  for (const sibling of siblings) {
    for (const { path: source, transitions } of statesIn(sibling)) {
      for (const transition of transitions) {
        const { event, guard, target } = transition;
        const [from, to] = [sibling.path, siblings.find(({ path }) => isWithin(target, path))?.path];
        if (to === undefined || to === from) continue;
        const words = [source !== from && `${keyOf(source)}:`, event ?? (!guard && 'otherwise'), guard && `[${guard}]`];
        const text = [...words, target !== to && `→ ${keyOf(target!)}`].filter(Boolean).join(' ');
        const group = groups.get(`${from} ${to}`) ?? { from, to, labels: [] };
        groups.set(`${from} ${to}`, group);
        // Two lines keep a long label from pushing its neighbours apart.
        for (const part of text.length > 20 ? text.split(/ (?=[[→])/) : [text])
          group.labels.push({ text: part, source, transition });
      }
    }
  }
  return [...groups.values()].map((group) => ({
    ...group,
    width: widthOf(group.labels.map(({ text }) => text)) + 4,
    height: group.labels.length * LINE + 2,
  }));
}

/** Lays out each state's children first, and then treats it as one box among its siblings. */
export function boxOf(state: ChartState, isInitial = false): Box {
  const { path, entry, transitions, states, initial } = state;
  const children = states.map((child) => boxOf(child, child.path === initial));
  const options = { rankdir: 'TB', ranksep: 22, nodesep: 12, edgesep: 8, marginx: PADDING, marginy: PADDING } as const;
  const inside = states.length > 0 ? layOut(children, arrowsAmong(states), options) : undefined;
  const length = inside ? Math.max(MAX_NOTE_LENGTH, inside.width / CHARACTER - 8) : MAX_NOTE_LENGTH / 2;
  const internal = transitions.filter(({ target }) => target === undefined || isWithin(target, path));
  const handled = internal.map(({ event, guard }) => event ?? `[${guard}]`);
  const notes = [...wrap('entry', entry, length), ...wrap('on', handled, length)];
  const titleWidth = 1.2 * widthOf([keyOf(path)]) + (isInitial ? 10 : 0);
  return {
    id: path,
    state,
    isInitial,
    notes,
    inside,
    width: Math.max(Math.max(titleWidth, widthOf(notes)) + 2 * PADDING, inside?.width ?? 0),
    height: (path === '' ? PADDING : TITLE) + notes.length * LINE + (inside?.height ?? (notes.length > 0 ? 4 : 0)),
  };
}
