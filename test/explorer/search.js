// Visits every state of a model, breadth first. No state is skipped, and states are compared whole, never by hash alone.

/** A typed array that grows. */
class List {
  length = 0;

  constructor(Type) {
    this.items = new Type(1024);
  }

  #reserve(count) {
    if (this.length + count <= this.items.length) return;
    const { items } = this;
    this.items = new items.constructor(Math.ceil(items.length * 1.5) + count);
    this.items.set(items);
  }

  push(item) {
    this.#reserve(1);
    this.items[this.length++] = item;
  }

  pushAll(items) {
    this.#reserve(items.length);
    this.items.set(items, this.length);
    this.length += items.length;
  }
}

/** A state's hash is the sum of these over its variables, so a move changes it only by the few that it writes. */
function hashOf(index, number) {
  const mixed = Math.imul(number, 0x9e3779b1 + Math.imul(index, 0x7feb352e));
  return Math.imul(mixed ^ (mixed >>> 15), 0x846ca68b);
}

/** Numbers states in the order of their arrival. It is a hash table with linear probing, in typed arrays. */
class StateSet {
  size = 0;
  /** The state that was loaded last. */
  state;
  /** The same memory, two variables to a word. */
  #words;
  #hash = 0;
  /** Each state's words, and then its hash. */
  #rows = new List(Int32Array);
  /** Pairs of a hash and one more than a state's number. */
  #table = new Int32Array(1024);
  #before;

  /** It starts with the state in which every variable has its first value. */
  constructor(width) {
    this.#words = new Int32Array(Math.ceil(width / 2));
    this.state = new Uint16Array(this.#words.buffer);
    this.#before = new Uint16Array(width * 2);
    this.addSuccessor([]);
  }

  load(number) {
    const words = this.#words;
    const rows = this.#rows.items;
    const start = number * (words.length + 1);
    for (let at = 0; at < words.length; at++) words[at] = rows[start + at];
    this.#hash = rows[start + words.length];
  }

  /** Gives the number of the loaded state with these writes, which is a new number if it has not been seen. */
  addSuccessor(writes) {
    const { state } = this;
    const before = this.#before;
    let hash = this.#hash;
    for (let at = 0; at < writes.length; at += 2) {
      const index = writes[at];
      before[at] = state[index];
      state[index] = writes[at + 1];
      hash = (hash + hashOf(index, state[index]) - hashOf(index, before[at])) | 0;
    }
    const number = this.#findOrAdd(hash);
    for (let at = 0; at < writes.length; at += 2) state[writes[at]] = before[at];
    return number;
  }

  #findOrAdd(hash) {
    const table = this.#table;
    let place = placeOf(hash, table);
    for (; table[place + 1] !== 0; place = (place + 2) & (table.length - 1))
      if (table[place] === hash && this.#equals(table[place + 1] - 1)) return table[place + 1] - 1;
    this.#rows.pushAll(this.#words);
    this.#rows.push(hash);
    table[place] = hash;
    table[place + 1] = ++this.size;
    if (this.size * 4 > table.length) this.#grow();
    return this.size - 1;
  }

  #equals(number) {
    const words = this.#words;
    const rows = this.#rows.items;
    const start = number * (words.length + 1);
    for (let at = 0; at < words.length; at++) if (rows[start + at] !== words[at]) return false;
    return true;
  }

  #grow() {
    const old = this.#table;
    const table = new Int32Array(old.length * 2);
    for (let from = 0; from < old.length; from += 2) {
      if (old[from + 1] === 0) continue;
      let place = placeOf(old[from], table);
      while (table[place + 1] !== 0) place = (place + 2) & (table.length - 1);
      table[place] = old[from];
      table[place + 1] = old[from + 1];
    }
    this.#table = table;
  }
}

const placeOf = (hash, table) => ((hash ^ (hash >>> 16)) << 1) & (table.length - 1);

/** The first state from which steps alone lead to no end, or -1. `reachesEnd` starts with the ends, and is filled in. */
function firstStuck(reachesEnd, firstSteps, steps) {
  // Most steps lead to a later state, so a few backward sweeps are enough.
  for (let hasChanged = true; hasChanged; ) {
    hasChanged = false;
    for (let number = reachesEnd.length - 1; number >= 0; number--) {
      for (let at = firstSteps[number]; !reachesEnd[number] && at < firstSteps[number + 1]; at++) {
        reachesEnd[number] = reachesEnd[steps[at]];
        hasChanged ||= reachesEnd[number] === 1;
      }
    }
  }
  return reachesEnd.indexOf(0);
}

/** Runs some moves again from the start, to write down what happens in each. */
function traceOf(model, moves) {
  const state = new Uint16Array(model.width);
  return moves.map((move) => {
    const lines = [];
    const { writes = [] } = model.execute(move, state, lines).leaf;
    for (let at = 0; at < writes.length; at += 2) state[writes[at]] = writes[at + 1];
    return { move: move.name, lines };
  });
}

/**
 * Gives the numbers of `states` and `transitions`, and the `depth`: how many moves the furthest state is from the start.
 * If a move fails, or a state cannot reach an end, it also gives a `failure` with the shortest trace that leads there.
 */
export function search(model) {
  const { moves, width } = model;
  const states = new StateSet(width);
  const [parents, lastMoves, ends] = [new List(Int32Array), new List(Uint16Array), new List(Uint8Array)];
  // The states that steps lead to, and where those of each state begin.
  const [steps, firstSteps] = [new List(Int32Array), new List(Int32Array)];
  const { state } = states;
  const isEnd = { name: 'isEnd', run: model.isEnd, isStep: false, tree: undefined };
  let transitions = 0;

  const pathTo = (number) => (number === 0 ? [] : [...pathTo(parents.items[number]), moves[lastMoves.items[number]]]);
  const report = (failure) => ({ states: states.size, transitions, depth: pathTo(states.size - 1).length, failure });

  parents.push(0);
  lastMoves.push(0);
  for (let number = 0; number < states.size; number++) {
    states.load(number);
    ends.push(model.effectOf(isEnd, state).result ? 1 : 0);
    firstSteps.push(steps.length);
    for (let index = 0; index < moves.length; index++) {
      const move = moves[index];
      const { writes, problem } = model.effectOf(move, state);
      if (problem !== undefined) return report({ problem, trace: traceOf(model, [...pathTo(number), move]) });
      if (writes === undefined) continue;
      const target = states.addSuccessor(writes);
      transitions++;
      if (move.isStep) steps.push(target);
      if (target < parents.length) continue;
      parents.push(number);
      lastMoves.push(index);
    }
  }
  firstSteps.push(steps.length);
  const stuck = firstStuck(ends.items.subarray(0, ends.length), firstSteps.items, steps.items);
  const problem = 'From here no end can be reached, unless a fault comes to the rescue.';
  return report(stuck < 0 ? undefined : { problem, trace: traceOf(model, pathTo(stuck)) });
}

export function describeFailure({ problem, trace }) {
  const moves = trace.flatMap(({ move, lines }, at) => [`${String(at + 1).padStart(3)}. ${move}`, ...lines.map((line) => `       ${line}`)]);
  return [...moves, problem].join('\n');
}
