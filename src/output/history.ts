import { dirname } from 'node:path';
import type { Scheduler } from '../scheduler/scheduler.ts';

// A new part file may have the name and the size of the one that it replaced. Only the driver can tell them apart.

let saves = 0;
/** The number of the latest save to each local folder. */
const histories = new WeakMap<Scheduler, Map<string, number>>();

export function noteSave(scheduler: Scheduler, folder: string): void {
  const history = histories.get(scheduler) ?? new Map<string, number>();
  saves++;
  history.set(folder, saves);
  histories.set(scheduler, history);
}

/** Gives a test of whether the context has saved over a local file, from now on. */
export function watchSaves(scheduler: Scheduler): (file: string) => boolean {
  const since = saves;
  return (file) => {
    const history = histories.get(scheduler);
    for (let path = file; history && path !== dirname(path); path = dirname(path))
      if ((history.get(path) ?? 0) > since) return true;
    return false;
  };
}
