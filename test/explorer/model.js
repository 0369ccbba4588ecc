// A system as variables and moves. This file knows nothing of stagelet; search.js visits the states.

/** Stops the move in which a check has failed. */
export function fail(problem) {
  throw new Error(problem);
}

/** Holds plain data. Each distinct value gets a small number, and a state is one such number for each variable. */
class Variable {
  #model;
  #index;
  #numbers = new Map();
  #texts = [];
  #values = [];

  constructor(model, index, initial) {
    this.#model = model;
    this.#index = index;
    this.#numberOf(initial);
  }

  /** The value is shared between states, so it must not be changed. */
  get() {
    return this.#values[this.#model.read(this.#index)];
  }

  set(value) {
    this.#model.write(this.#index, this.#numberOf(value));
  }

  reset() {
    this.#model.write(this.#index, 0);
  }

  copy() {
    return JSON.parse(this.#texts[this.#model.read(this.#index)]);
  }

  /** Lets `edit` change a copy of the value, and keeps that. */
  change(edit) {
    const copy = this.copy();
    edit(copy);
    this.set(copy);
  }

  #numberOf(value) {
    const text = JSON.stringify(value);
    if (!this.#numbers.has(text)) {
      if (this.#texts.length > 0xffff) throw new RangeError('A variable has more than 65,536 values. Lower the bounds.');
      this.#numbers.set(text, this.#texts.length);
      this.#texts.push(text);
      this.#values.push(JSON.parse(text));
    }
    return this.#numbers.get(text);
  }
}

/**
 * A move is a function that reads and writes variables, and depends on nothing else. One that writes nothing cannot be
 * made in that state.
 *
 * Each move is memoised by the values that it read, in a tree whose inner nodes ask for one variable each. Most moves
 * read few variables, so their code runs for few states, and the rest cost a handful of array look-ups.
 */
export class Model {
  moves = [];
  width = 0;
  /** Set this to the function that says whether all work is over. */
  isEnd;
  #run;

  variable(initial = null) {
    return new Variable(this, this.width++, initial);
  }

  /** Something that happens sooner or later once it can. These moves alone must be enough to reach an end. */
  step(name, run) {
    this.moves.push({ name, run, isStep: true, tree: undefined });
  }

  /** Something that may never happen, such as a fault. */
  chance(name, run) {
    this.moves.push({ name, run, isStep: false, tree: undefined });
  }

  /** Gives a function that uses up one of `limit` chances, and says whether there was one left. */
  budget(limit = 0) {
    if (limit === 0 || limit === Infinity) return () => limit > 0;
    const used = this.variable(0);
    return () => {
      if (used.get() === limit) return false;
      used.set(used.get() + 1);
      return true;
    };
  }

  /** Adds a line to the trace, if one is being written. */
  log(lineOf) {
    this.#run.lines?.push(lineOf());
  }

  read(index) {
    const { state, reads, writes } = this.#run;
    if (writes.has(index)) return writes.get(index);
    reads.add(index);
    return state[index];
  }

  write(index, number) {
    const { state, reads, writes } = this.#run;
    if (reads.has(index) && state[index] === number) writes.delete(index);
    else writes.set(index, number);
  }

  /** Runs a move's code. In the result, `writes` has the index of each variable and then its new number. */
  execute({ run }, state, lines) {
    const [reads, writes] = [new Set(), new Map()];
    this.#run = { state, reads, writes, lines };
    const leaf = { asks: -1, branches: undefined, writes: undefined, result: undefined, problem: undefined };
    try {
      leaf.result = run();
      if (writes.size > 0) leaf.writes = [...writes].flat();
    } catch (error) {
      if (error instanceof RangeError) throw error;
      leaf.problem = error.message;
    }
    return { reads, leaf };
  }

  /** What a move does in a state. */
  effectOf(move, state) {
    let node = move.tree;
    while (node !== undefined && node.asks >= 0) node = node.branches[state[node.asks]];
    return node ?? this.#learn(move, state);
  }

  #learn(move, state) {
    const { reads, leaf } = this.execute(move, state);
    let [parent, key] = [move, 'tree'];
    for (const asks of reads) {
      parent[key] ??= { asks, branches: [], writes: undefined, result: undefined, problem: undefined };
      if (parent[key].asks !== asks) throw new Error(`The move '${move.name}' depends on more than the variables.`);
      [parent, key] = [parent[key].branches, state[asks]];
    }
    parent[key] = leaf;
    return leaf;
  }
}
