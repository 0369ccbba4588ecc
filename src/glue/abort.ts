/** An action or task was cancelled, or an attempt killed. */
export class AbortError extends Error {
  override readonly name: string = 'AbortError';
  readonly code: string = 'ABORT_ERR';
}

/** A signal gets one listener of ours, since Node warns of a leak when many share one. */
const callbacksBySignal = new WeakMap<AbortSignal, Set<() => void>>();

/** Calls back when the signal aborts, or at once if it has. Gives a function that stops the waiting. */
export function onAbort(signal: AbortSignal | undefined, callback: () => void): () => void {
  if (signal?.aborted) callback();
  if (!signal || signal.aborted) return () => {};
  const callbacks = callbacksBySignal.get(signal) ?? new Set();
  if (callbacks.size === 0) signal.addEventListener('abort', notify);
  callbacksBySignal.set(signal, callbacks.add(callback));
  return () => {
    if (callbacks.delete(callback) && callbacks.size === 0) signal.removeEventListener('abort', notify);
  };
}

function notify(this: AbortSignal): void {
  for (const callback of callbacksBySignal.get(this)!) callback();
}
