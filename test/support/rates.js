/** The most of these times that lie in one interval of this length. */
export function mostInAnyInterval(times, intervalMs) {
  const sorted = times.toSorted((a, b) => a - b);
  let [first, most] = [0, 0];
  for (const [last, time] of sorted.entries()) {
    while (time - sorted[first] >= intervalMs) first++;
    most = Math.max(most, last - first + 1);
  }
  return most;
}

/** The clock of a simulated context. */
export const virtualClock = (sc) => sc.constructor.schedulerOf(sc).ports.clock;
