import { setImmediate } from 'node:timers/promises';
import { onTestFinished } from 'vitest';
import { EventLoop } from '../../src/testing/event-loop.ts';

/** The simulator's event loop, running by itself until the test ends. With nothing to do, it skips to its next timer. */
export function runningLoop() {
  const loop = new EventLoop([]);
  let isOver = false;
  onTestFinished(() => void (isOver = true));
  void (async () => {
    while (!isOver) {
      const step = loop.step();
      await (step ?? setImmediate());
      if (!step && !loop.isBusy && loop.nextTime < Infinity) loop.now = loop.nextTime;
    }
  })();
  return loop;
}
