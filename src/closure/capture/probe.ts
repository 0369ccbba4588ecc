import type { Debugger, Runtime } from 'node:inspector';
import { ANYTHING } from '../privates.ts';
import type { Site } from './code.ts';
import { idOf, type Location, post, releaseIds, session, valuesOf, withDebugger } from './inspector.ts';
import { ownerOfThis } from './surroundings.ts';

// `[[Scopes]]` leaves out `this`, and does not say whether two scopes are one. A paused call tells both.

type Look<T> = (frames: Debugger.CallFrame[]) => T;

/** Calls a function, looks at it before its first statement, and unwinds the call so that none of it runs. */
function pauseAtEntry<T>(fn: object, look: Look<T>): { seen: T } | undefined {
  let outcome: { seen: T } | undefined;
  let launched = false;
  let paused = false;
  function launchProbe(): void {
    if (launched) return;
    launched = true;
    Reflect.apply(fn as () => void, undefined, Array<unknown>(32).fill(ANYTHING));
  }
  const onPause = ({ params: { callFrames } }: { params: Debugger.PausedEventDataType }): void => {
    if (paused) return void post('Debugger.resume');
    paused = true;
    try {
      outcome = { seen: look(callFrames) };
    } catch {
      // The caller refuses the function. What matters here is that the call is unwound.
    }
    post('Debugger.restartFrame', { callFrameId: callFrames[1]!.callFrameId, mode: 'StepInto' });
  };
  return withDebugger(() => {
    session().on('Debugger.paused', onPause);
    try {
      post('Debugger.setBreakpointOnFunctionCall', { objectId: idOf(fn) });
      launchProbe();
      return outcome;
    } finally {
      session().off('Debugger.paused', onPause);
      releaseIds();
    }
  });
}

function evaluate({ callFrameId }: Debugger.CallFrame, expression: string): unknown {
  const params = { callFrameId, expression, objectGroup: 'stagelet', silent: true };
  const answer = post<Runtime.EvaluateReturnType>('Debugger.evaluateOnCallFrame', params);
  if (answer.exceptionDetails) throw new Error(answer.exceptionDetails.text);
  return valuesOf([answer.result])[0];
}

let unwinds: boolean | undefined;

/** V8 cannot unwind an async function or a generator. A harmless trial shows that it does unwind the others. */
export function canProbe({ analysis }: Site): boolean {
  if (unwinds === undefined) {
    let ran = false;
    unwinds = pauseAtEntry(() => (ran = true), () => true) !== undefined && !ran;
  }
  return unwinds && !analysis.resumable && analysis.form !== 'class';
}

const receivers = new WeakMap<object, { seen: unknown }>();

/** The `this` of an arrow function. `holder` is the object in which the function was found. */
export function thisOf(fn: object, site: Site, holder: object | undefined): { seen: unknown } | undefined {
  const found =
    receivers.get(fn) ??
    (canProbe(site) ? pauseAtEntry(fn, ([frame]) => evaluate(frame!, 'this')) : thisFromContext(fn, site, holder));
  if (found) receivers.set(fn, found);
  return found;
}

/** An async arrow has the `this` of the running method that it is written in, or of the object whose field it is. */
function thisFromContext(fn: object, site: Site, holder: object | undefined): { seen: unknown } | undefined {
  const { script, location } = site;
  const owner = ownerOfThis(script, location);
  if (owner?.type === 'PropertyDefinition') {
    const name = (owner.key as { name?: string }).name ?? '';
    return holder && Object.getOwnPropertyDescriptor(holder, name)?.value === fn ? { seen: holder } : undefined;
  }
  const candidates = pauseAtEntry(
    () => 0,
    (frames) =>
      frames
        .filter((frame) => frame.location.scriptId === script.id)
        .filter((frame) => ownerOfThis(script, frame.location as Location) === owner)
        .map((frame) => evaluate(frame, 'this')),
  )?.seen;
  return new Set(candidates).size === 1 ? { seen: candidates![0] } : undefined;
}

/** Runs `look` while a variable that `fn` captured holds a value that nothing else holds. */
export function whileMarked<T>(fn: object, name: string, look: (mark: unknown) => T): T | undefined {
  return pauseAtEntry(fn, ([frame]) => {
    const mark = evaluate(frame!, `${name} = { before: ${name} }`);
    try {
      return look(mark);
    } finally {
      evaluate(frame!, `void (${name} = ${name}.before)`);
    }
  })?.seen;
}
