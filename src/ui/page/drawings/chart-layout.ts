import type { ChartState, ChartTransition } from '../../log.ts';
import { isWithin, keyOf, statesIn } from '../model/charts.ts';
import { layOut, type Layout, type Size } from './graph.tsx';

/** The width of a character of the monospaced type that the chart is set in. */
const CHARACTER = 6.65;
export const LINE = 14;
export const TITLE = 26;
export const PADDING = 8;
/** How far the arrow from a state to itself reaches out of it. */
export const LOOP = 26;
const MAX_NOTE_LENGTH = 44;
const MAX_LABEL_LENGTH = 18;
/** What a laptop has room for beside a sequence diagram. */
const MAX_CENTRED_WIDTH = 760;

/** A piece of text, and the transitions that it stands for. */
export interface Label {
  readonly text: string;
  readonly transitions: readonly ChartTransition[];
}

export interface Arrow extends Size {
  readonly from: string;
  readonly to: string;
  /** One for each line. */
  readonly labels: Label[];
}

export interface Box extends Size {
  readonly id: string;
  readonly state: ChartState;
  readonly isInitial: boolean;
  /** In lines, its entry and exit actions, and the events that it handles without leaving. */
  readonly notes: Label[][];
  readonly inside?: Layout<Box, Arrow>;
}

const plain = (text: string): Label => ({ text, transitions: [] });
const lengthOf = (line: readonly Label[]): number => line.reduce((sum, { text }) => sum + text.length, 0);
const widthOf = (lines: readonly Label[][]): number => CHARACTER * Math.max(0, ...lines.map(lengthOf));

/** A list with commas, in lines that are indented past its heading. */
function wrap(heading: string, words: readonly Label[], length: number): Label[][] {
  const lines: Label[][] = [];
  for (const word of words) {
    const last = lines.at(-1);
    last?.push(plain(', '));
    if (last && lengthOf(last) + word.text.length <= length) last.push(word);
    else lines.push([plain(`${last ? ' '.repeat(heading.length) : heading} `), word]);
  }
  return lines;
}

/** Transitions that would read the same share a label. */
function merged(labels: readonly Label[]): Label[] {
  const byText = new Map<string, ChartTransition[]>();
  for (const { text, transitions } of labels) byText.set(text, [...(byText.get(text) ?? []), ...transitions]);
  return [...byText].map(([text, transitions]) => ({ text, transitions }));
}

/** The transitions that stay inside a state. One that enters the state anew is an arrow instead. */
function handledIn({ path, transitions }: ChartState): Label[] {
  const staysInside = ({ target }: ChartTransition): boolean =>
    target === undefined || (target !== path && isWithin(target, path));
  const textOf = ({ event, guard, target }: ChartTransition): string =>
    `${event ?? `[${guard}]`}${target === undefined ? '' : ` → ${keyOf(target)}`}`;
  return merged(transitions.filter(staysInside).map((each) => ({ text: textOf(each), transitions: [each] })));
}

/** An arrow's labels, with commas between them. Breaking a long one keeps it from pushing its neighbours apart. */
function linesOf(labels: readonly Label[]): Label[] {
  return merged(labels).flatMap(({ text, transitions }, place, all) => {
    const whole = place < all.length - 1 ? `${text},` : text;
    const parts = text.length > MAX_LABEL_LENGTH ? whole.split(/ (?=[[→])|(?<=:) /) : [whole];
    return parts.map((part) => ({ text: part, transitions }));
  });
}

/** A transition is drawn between the two siblings that hold its source and its target, and names those if they differ. */
function arrowsAmong(siblings: readonly ChartState[]): Arrow[] {
  const groups = new Map<string, Pick<Arrow, 'from' | 'to' | 'labels'>>();
  for (const sibling of siblings) {
    for (const { path: source, transitions } of statesIn(sibling)) {
      for (const transition of transitions) {
        const { event, guard, target } = transition;
        const [from, to] = [sibling.path, siblings.find(({ path }) => isWithin(target, path))?.path];
        if (to === undefined || (to === from && (source !== from || target !== from))) continue;
        const words = [source !== from && `${keyOf(source)}:`, event ?? (!guard && 'otherwise'), guard && `[${guard}]`];
        const text = [...words, target !== to && `→ ${keyOf(target!)}`].filter(Boolean).join(' ');
        const group = groups.get(`${from} ${to}`) ?? { from, to, labels: [] };
        groups.set(`${from} ${to}`, group);
        group.labels.push({ text, transitions: [transition] });
      }
    }
  }
  return [...groups.values()].map(({ from, to, labels }) => {
    const lines = linesOf(labels);
    const width = widthOf(lines.map((line) => [line])) + (from === to ? 2 * LOOP : 4);
    return { from, to, labels: lines, width, height: lines.length * LINE + 2 };
  });
}

/** Each state is centred over those that follow it, unless that is too wide and leaning to the left is narrower. */
function arrange(boxes: readonly Box[], arrows: readonly Arrow[]): Layout<Box, Arrow> {
  const options = { rankdir: 'TB', ranksep: 24, nodesep: 8, edgesep: 2, marginx: PADDING, marginy: PADDING } as const;
  const centred = layOut(boxes, arrows, options);
  if (centred.width <= MAX_CENTRED_WIDTH) return centred;
  const leaning = layOut(boxes, arrows, { ...options, align: 'UL' });
  return leaning.width < centred.width ? leaning : centred;
}

const layouts = new WeakMap<ChartState, Box>();

export function layoutOf(chart: ChartState): Box {
  if (!layouts.has(chart)) layouts.set(chart, boxOf(chart));
  return layouts.get(chart)!;
}

/** Lays out each state's children first, and then treats it as one box among its siblings. */
function boxOf(state: ChartState, isInitial = false): Box {
  const { path, entry, exit = [], states, initial } = state;
  const children = states.map((child) => boxOf(child, child.path === initial));
  const inside = states.length > 0 ? arrange(children, arrowsAmong(states)) : undefined;
  const length = inside ? Math.max(MAX_NOTE_LENGTH, inside.width / CHARACTER - 6) : MAX_NOTE_LENGTH / 2;
  const notes = [
    ...wrap('entry', entry.map(plain), length),
    ...wrap('exit', exit.map(plain), length),
    ...wrap('on', handledIn(state), length),
  ];
  const titleWidth = 1.1 * CHARACTER * keyOf(path).length + (isInitial ? 10 : 0);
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
