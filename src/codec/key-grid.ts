/** A grid pays only where few parts make many keys. It may have this many cells for each key, and must have so many keys for each part. */
const [MAX_CELLS_PER_KEY, MIN_KEYS_PER_PART] = [8, 4];
/** More parts than this would not stay in the CPU's caches. */
const MAX_PARTS = 1 << 14;

/**
 * A short cut to keys such as `[region, product]`: arrays of one length whose parts each have few values. Each combination of
 * known parts has a cell. The parts and the cells stay in the CPU's caches, where a hash table of whole keys would not.
 */
export class KeyGrid {
  /** One more than the index of each cell's key, or 0 while that is not known. */
  readonly cells: Int32Array;
  /** For each place in a key, numbers for its values. A `Map` takes two primitives for equal exactly when keys do. */
  private readonly axes: readonly Map<unknown, number>[];

  private constructor(axes: readonly Map<unknown, number>[], cellCount: number) {
    this.axes = axes;
    this.cells = new Int32Array(cellCount);
  }

  /** A grid that has these keys, if they suit one. */
  static of(keys: readonly unknown[]): KeyGrid | undefined {
    if (!Array.isArray(keys[0])) return undefined;
    const axes = Array.from(keys[0], () => new Map<unknown, number>());
    const maxParts = Math.min(MAX_PARTS, keys.length / MIN_KEYS_PER_PART);
    let [partCount, cellCount] = [0, 1];
    for (const key of keys) {
      if (!Array.isArray(key) || key.length !== axes.length) return undefined;
      for (let at = 0; at < axes.length; at++) {
        const [axis, part] = [axes[at]!, key.at(at) as unknown];
        if (axis.has(part)) continue;
        cellCount = (cellCount / Math.max(1, axis.size)) * (axis.size + 1);
        const isTooLarge = ++partCount > maxParts || cellCount > MAX_CELLS_PER_KEY * keys.length;
        if (isTooLarge || Object(part) === part) return undefined;
        axis.set(part, axis.size);
      }
    }
    const grid = new KeyGrid(axes, cellCount);
    keys.forEach((key, index) => (grid.cells[grid.cellOf(key)] = index + 1));
    return grid;
  }

  get byteSize(): number {
    return this.axes.reduce((sum, axis) => sum + 40 * axis.size, this.cells.byteLength);
  }

  /** The key's cell, or -1 if it has none. */
  cellOf(key: unknown): number {
    const { axes } = this;
    if (!Array.isArray(key) || key.length !== axes.length) return -1;
    let cell = 0;
    for (let at = 0; at < axes.length; at++) {
      const axis = axes[at]!;
      const position = axis.get(key.at(at));
      if (position === undefined) return -1;
      cell = cell * axis.size + position;
    }
    return cell;
  }
}
