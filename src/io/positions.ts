/**
 * Where in its split each record of a batch starts, as an index of lines or rows. Records mostly follow one another, so
 * only the jumps are kept, as at a blank line or after a record of several lines.
 */
export class Positions {
  readonly #jumps: [record: number, position: number][] = [];
  /** A record's position less its index, since the last jump. */
  #lead = NaN;

  /** For a batch whose records follow one another, unless `mark` says otherwise. */
  static from(position: number): Positions {
    const positions = new Positions();
    positions.mark(0, position);
    return positions;
  }

  /** Notes the position of the record at an index. The records after it follow one by one, until the next mark. */
  mark(record: number, position: number): void {
    if (position - record === this.#lead) return;
    this.#lead = position - record;
    this.#jumps.push([record, position]);
  }

  of(record: number): number {
    const [first, position] = this.#jumps.findLast(([first]) => first <= record)!;
    return position + record - first;
  }
}
