import { setTimeout as sleep } from 'node:timers/promises';
import { parentPort } from 'node:worker_threads';

/** A task may have left something behind that writes for ever. */
const MAX_WRITE_WAIT_MS = 2000;

/**
 * Node does not list every write among the active resources, so the sure sign that all are done is an idle event loop.
 * A socket or a timer may keep the loop busy for good, and then only the listed writes are worth waiting for.
 */
function mayBeWriting(): boolean {
  const names = process.getActiveResourcesInfo();
  return names.some((name) => name.startsWith('FSReq')) || names.every((name) => /^(?:Pipe|TTY)Wrap$/.test(name));
}

async function finishWrites(): Promise<void> {
  const channel = parentPort ?? process.channel!;
  let isIdle = false;
  process.once('beforeExit', () => {
    isIdle = true;
    channel.ref();
  });
  channel.unref();
  const deadline = performance.now() + MAX_WRITE_WAIT_MS;
  while (!isIdle && mayBeWriting() && performance.now() < deadline) await sleep(1, undefined, { ref: false });
  channel.ref();
}

/**
 * An executor is ended from outside, so it does beforehand what a program does as it ends. Loggers rely on both: writes
 * that are under way finish, and listeners for `exit` flush what is buffered.
 */
export async function prepareToExit(): Promise<void> {
  await finishWrites();
  const listeners = process.listeners('exit');
  process.removeAllListeners('exit');
  for (const listener of listeners) listener.call(process, 0);
}
