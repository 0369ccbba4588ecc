export const sortedValues = <T>(items: readonly T[], valueOf: (item: T) => number): Float64Array =>
  new Float64Array(items.map(valueOf)).sort();

/** `share` is from 0, for the least, to 1, for the greatest. */
export const quantile = (sorted: Float64Array, share: number): number =>
  sorted[Math.floor((sorted.length - 1) * share)]!;
