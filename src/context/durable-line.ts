import type { DurableEvent } from '../scheduler/events.ts';

/** What a durable RDD says on the terminal. */
export function durableLine({ name, unit, total, reused, resumed, reason }: DurableEvent): string {
  const found = `reused ${reused} of ${total} ${unit}${total === 1 ? '' : 's'}`;
  const partly = resumed > 0 ? `, and part of ${resumed} more` : '';
  return `durable('${name}'): ${found}${partly}${reason === undefined ? '' : `, since ${reason}`}.\n`;
}
