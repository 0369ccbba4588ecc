import { setTimeout as sleep } from 'node:timers/promises';

/** A task may have left something behind that writes for ever. */
const MAX_WRITE_WAIT_MS = 2000;

const isWriting = (): boolean => process.getActiveResourcesInfo().some((name) => name.startsWith('FSReq'));

/**
 * An executor is ended from outside, so it does beforehand what a program does as it ends. Loggers rely on both: writes
 * that are under way finish, and listeners for `exit` flush what is buffered.
 */
export async function prepareToExit(): Promise<void> {
  for (const deadline = performance.now() + MAX_WRITE_WAIT_MS; isWriting() && performance.now() < deadline;) {
    await sleep(1);
  }
  const listeners = process.listeners('exit');
  process.removeAllListeners('exit');
  for (const listener of listeners) listener.call(process, 0);
}
