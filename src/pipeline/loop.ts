import { cloneRecord, detached, roughSize } from '../codec/index.ts';
import { recordsIn, refuseNonNumber, refuseNonPair, refusePromise } from './misuse.ts';

// A chain of steps and its sink are compiled into one loop. Written once for all chains, each call of a user's function
// would go through a site that has seen every other; with sites of its own, V8 inlines the functions and never
// allocates the pairs that pass between them. Only the fixed templates below become code: nothing of the user's does.
// No template has a `try`, since V8 optimises the user's own loops less well once they are inlined into one.

export type RecordFunction = (...args: never[]) => unknown;

export interface Step {
  readonly kind: keyof typeof STEP_TEMPLATES;
  readonly fn?: RecordFunction;
  /** What the user called, for errors. */
  readonly method: string;
}

/** Where a loop's records end up. The loop reads `state` afresh after each pause, so its owner may swap the fields. */
export interface Sink<State = unknown> {
  readonly kind: keyof typeof SINKS;
  readonly state: State;
  readonly fns?: readonly RecordFunction[];
  readonly method: string;
}

/** What a source gives: arrays of records, columns of pairs, or whatever the user returned, as arrays and `Pulled`s. */
export type SourceKind = keyof typeof SOURCES;

/** An iterator of the user's. A loop takes each record through its steps before it asks for the next. */
export interface Pulled {
  readonly iterator: Iterator<unknown> | AsyncIterator<unknown>;
  readonly isAsync: boolean;
  done: boolean;
}

/** Where a loop is in its batch. Whoever runs it needs that to tidy up, if it throws or is left half way. */
export interface Bookmark {
  position: number;
  /** The iterators that `flatMap` steps are in the middle of, the innermost last. */
  readonly open: Iterator<unknown>[];
}

/**
 * Runs over one batch. After `budget` turns it yields its position in the batch, and takes a new budget on resuming. It
 * returns what is left. It cannot await, so it yields an asynchronous iterator whose next result it needs, and is
 * resumed with that.
 */
export type Loop = (
  batch: unknown,
  budget: number,
  steps: readonly Step[],
  sink: Sink,
  bookmark: Bookmark,
) => Generator<AsyncIterator<unknown> | number, number, number | IteratorResult<unknown>>;

/** Whether records come from an iterator, which may yield one object many times. */
export const mayReuseRecords = (source: SourceKind, steps: readonly Step[]): boolean =>
  source === 'returned' || steps.some(({ kind }) => kind === 'flatMap' || kind === 'flatMapValues');

/** Whether each record that goes in makes exactly one that comes out. */
export const isOneForOne = (steps: readonly Step[]): boolean =>
  steps.every(({ kind }) => ['map', 'keyBy', 'keys', 'values', 'mapValues'].includes(kind));

/** Names in the generated code: the record coming in and going out, the function, and its method's name. */
interface Names {
  readonly input: string;
  readonly output: string;
  readonly fn: string;
  readonly method: string;
  /** Counts a turn of a loop, and pauses when the budget is spent. */
  readonly turn: string;
}

const settled = (value: string, method: string): string =>
  `if (${value} != null && typeof ${value}.then === 'function') refusePromise(${value}, ${method});`;
const paired = (record: string, method: string): string =>
  `if (!Array.isArray(${record}) || ${record}.length !== 2) refuseNonPair(${record}, ${method});`;
const call = ({ output, fn, method }: Names, argument: string): string =>
  `const ${output}v = ${fn}(${argument}); ${settled(`${output}v`, method)}`;

/** A combining function may change its first argument, so a record that is about to become one is copied first. */
const own = (value: string): string => `(typeof ${value} === 'object' ? cloneRecord(${value}) : ${value})`;

/** What a table keeps must not be a slice of a string that is far larger than the table's account shows. */
const kept = (value: string): string => `(typeof ${value} === 'number' ? ${value} : detached(${own(value)}))`;

const each = ({ output, fn, method, turn }: Names, argument: string, rest: string): string => `
  const ${output}s = ${fn}(${argument});
  const ${output}i = Array.isArray(${output}s) ? undefined : recordsIn(${output}s, ${method});
  if (${output}i !== undefined) { hasIterator = true; bookmark.open.push(${output}i); }
  for (let index = 0; ; index++) {
    ${turn}
    let ${output}v;
    if (${output}i === undefined) {
      if (index >= ${output}s.length) break;
      ${output}v = ${output}s[index];
    } else {
      const next = ${output}i.next();
      if (next.done) break;
      ${output}v = next.value;
    }
    ${rest}
  }
  if (${output}i !== undefined) bookmark.open.pop().return?.();`;

const STEP_TEMPLATES = {
  map: (n, rest) => `${call(n, n.input)} const ${n.output} = ${n.output}v; ${rest}`,
  filter: (n, rest) => `${call(n, n.input)} if (${n.output}v) { const ${n.output} = ${n.input}; ${rest} }`,
  keyBy: (n, rest) => `${call(n, n.input)} const ${n.output} = [${n.output}v, ${n.input}]; ${rest}`,
  flatMap: (n, rest) => each(n, n.input, `const ${n.output} = ${n.output}v; ${rest}`),
  keys: (n, rest) => `${paired(n.input, n.method)} const ${n.output} = ${n.input}[0]; ${rest}`,
  values: (n, rest) => `${paired(n.input, n.method)} const ${n.output} = ${n.input}[1]; ${rest}`,
  mapValues: (n, rest) =>
    `${paired(n.input, n.method)} ${call(n, `${n.input}[1]`)} const ${n.output} = [${n.input}[0], ${n.output}v]; ${rest}`,
  flatMapValues: (n, rest) =>
    paired(n.input, n.method) + each(n, `${n.input}[1]`, `const ${n.output} = [${n.input}[0], ${n.output}v]; ${rest}`),
} satisfies Record<string, (names: Names, rest: string) => string>;

interface Pauses {
  readonly turn: string;
  /** Code that gives way for something to be awaited, during which the sink's state may be swapped. */
  awaiting(code: string): string;
}

/** The head of the loop over a batch, which ends by naming the record `r0`. */
const SOURCES = {
  records: ({ turn }) => `for (; position < batch.length; position++) {
    ${turn} const r0 = batch[position];`,
  columns: ({ turn }) => `const inputs = batch.keys, seconds = batch.values;
    for (; position < inputs.length; position++) {
    ${turn} const r0 = [inputs[position], seconds[position]];`,
  returned: ({ turn, awaiting }) => `const iterator = Array.isArray(batch) ? undefined : batch.iterator;
    hasIterator = iterator !== undefined;
    for (; iterator !== undefined || position < batch.length; position++) {
    ${turn}
    let r0;
    if (iterator === undefined) r0 = batch[position];
    else {
      let next;
      if (batch.isAsync) { ${awaiting('next = yield iterator;')} } else next = iterator.next();
      if (next.done) { batch.done = true; break; }
      r0 = next.value;
    }`,
} satisfies Record<string, (pauses: Pauses) => string>;

interface SinkTemplate {
  /** The fields of the sink's state that the loop keeps in variables. */
  readonly fields: readonly string[];
  /** Takes `record`. The sink's functions are `first` and `second`, and `mayReuse` is a constant of the loop. */
  readonly body: string;
}

/** A loop that keeps records looks at the size of one in so many. A prime does not fall in step with the data. */
const CHECK_INTERVAL = 13;
const MAX_STRIDE_BYTES = 4 << 20;

const METHOD = 'sink.method';
const FOLD = `const next = first(total, record); ${settled('next', METHOD)} total = next === record ? ${own('next')} : next;`;
/** `insert` and `update` take `value`. Once the table has been spilled, pairs are kept as they are to follow it. */
const byKey = (insert: string, update: string): string => `
  ${paired('record', METHOD)}
  const key = record[0], value = record[1];
  if (table === undefined) { keys.push(mayReuse ? ${own('key')} : key); values.push(mayReuse ? ${own('value')} : value); }
  else {
    const at = table.add(key);
    if (at === values.length) {
      if (mayReuse && typeof key === 'object') table.keys[at] = cloneRecord(key);
      ${insert}
    } else { ${update} }
  }
  ${guard('roughSize(value)')}`;
/**
 * Appends to a batch. Where an iterator may reuse an object, it first goes past that batch's `ReuseGuard`. The records of
 * an array all exist at once, so what later steps do to them is no reuse.
 */
const append = (batch: string, value: string, guardAt: number): string => `{
  const held = ${value};
  ${batch}.push(hasIterator && typeof held === 'object' && held !== null ? state.guards[${guardAt}].admit(held, ${batch}) : held);
}`;
/** Ends the stride early if records have suddenly become large, and says so in `state.surged`. */
const guard = (size: string): string => `
  if (untilCheck-- === 0) {
    untilCheck = ${CHECK_INTERVAL - 1};
    if ((strideBytes += ${CHECK_INTERVAL} * (${size})) > ${MAX_STRIDE_BYTES}) { budget = 0; state.surged = true; }
  }`;

const SINKS = {
  collect: { fields: ['records'], body: `${append('records', 'record', 0)} ${guard('roughSize(record)')}` },
  columns: {
    fields: ['keys', 'values'],
    body: `${paired('record', METHOD)} ${append('keys', 'record[0]', 0)} ${append('values', 'record[1]', 1)}
      ${guard('roughSize(record[0]) + roughSize(record[1])')}`,
  },
  count: { fields: ['total'], body: 'total++;' },
  sum: {
    fields: ['total'],
    body: `if (typeof record !== 'number') refuseNonNumber(record, ${METHOD}); total += record;`,
  },
  fold: { fields: ['total'], body: FOLD },
  reduce: {
    fields: ['total', 'empty'],
    body: `if (empty) { empty = false; total = ${own('record')}; } else { ${FOLD} }`,
  },
  /** `first` makes a key's combiner from its first value, and `second` adds a value to it. */
  combine: {
    fields: ['table', 'keys', 'values'],
    body: byKey(
      `const next = first(value); ${settled('next', METHOD)} values.push(${kept('next')});`,
      `const next = second(values[at], value); ${settled('next', METHOD)} values[at] = next === value ? ${kept('next')} : next;`,
    ),
  },
  /** Merges combiners that were just decoded, and so are nobody else's. */
  merge: {
    fields: ['table', 'keys', 'values'],
    body: byKey(
      `values.push(typeof value === 'number' ? value : detached(value));`,
      `const next = first(values[at], value); ${settled('next', METHOD)} values[at] = next;`,
    ),
  },
} satisfies Record<string, SinkTemplate>;

const HELPERS = { cloneRecord, detached, recordsIn, refuseNonNumber, refuseNonPair, refusePromise, roughSize };
let compiled = 0;

function compile(sourceKind: SourceKind, steps: readonly Step[], sink: Sink): Loop {
  const { fields, body } = SINKS[sink.kind];
  const load = fields.map((field) => `${field} = state.${field};`).join(' ');
  const save = fields.map((field) => `state.${field} = ${field};`).join(' ');
  const turn = `if (budget-- === 0) { ${save} budget = (yield position) - 1; untilCheck = strideBytes = 0; ${load} }`;
  const awaiting = (code: string): string => `${save} ${code} ${load}`;
  const chain = steps.reduceRight(
    (rest, { kind }, at) =>
      STEP_TEMPLATES[kind](
        { input: `r${at}`, output: `r${at + 1}`, fn: `f${at}`, method: `steps[${at}].method`, turn },
        rest,
      ),
    `const record = r${steps.length}; ${body}`,
  );
  // The serial number keeps V8's compilation cache from handing two chains the same function.
  const source = `'use strict'; // ${compiled++}
    return function* pipeline(batch, budget, steps, sink, bookmark) {
      ${steps.map((_, at) => `const f${at} = steps[${at}].fn;`).join(' ')}
      const state = sink.state, first = sink.fns?.[0], second = sink.fns?.[1];
      const mayReuse = ${mayReuseRecords(sourceKind, steps)};
      let ${fields.join(', ')}, position = 0, untilCheck = 0, strideBytes = 0, hasIterator = false;
      ${load}
      ${SOURCES[sourceKind]({ turn, awaiting })}
        bookmark.position = position;
        ${chain}
      }
      ${save}
      return budget;
    };
    //# sourceURL=stagelet:pipeline`;
  return new Function(...Object.keys(HELPERS), source)(...Object.values(HELPERS)) as Loop;
}

const MAX_CACHED_LOOPS = 256;
const loops = new Map<string, Loop>();
const textOf = (fn?: RecordFunction): string => (fn ? Function.prototype.toString.call(fn) : '');

/** The loop for a chain. The same code in a later attempt or stage gets the same loop, already optimised. */
export function loopFor(sourceKind: SourceKind, steps: readonly Step[], sink: Sink): Loop {
  const parts = [
    sourceKind,
    sink.kind,
    ...(sink.fns ?? []).map(textOf),
    ...steps.map(({ kind, fn }) => kind + textOf(fn)),
  ];
  const key = parts.join('\0');
  const loop = loops.get(key) ?? compile(sourceKind, steps, sink);
  loops.delete(key);
  loops.set(key, loop);
  if (loops.size > MAX_CACHED_LOOPS) loops.delete(loops.keys().next().value!);
  return loop;
}
