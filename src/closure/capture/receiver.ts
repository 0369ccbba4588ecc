import type { Debugger, Runtime } from 'node:inspector';
import type { Site } from './code.ts';
import { thisFromHeap } from './heap.ts';
import { idOf, type Location, post, releaseIds, session, valuesOf, withDebugger } from './inspector.ts';
import { ownerOfThis } from './surroundings.ts';

const receivers = new WeakMap<object, { value: unknown }>();

/** The `this` of an arrow function. `holder` is the object in which the function was found. */
export function thisOf(arrow: object, site: Site, holder: object | undefined): { value: unknown } | undefined {
  const found = receivers.get(arrow) ?? thisFromContext(arrow, site, holder) ?? thisFromHeap(arrow);
  if (found) receivers.set(arrow, found);
  return found;
}

/** An arrow has the `this` of the running method that it is written in, or of the object whose field it is. */
function thisFromContext(arrow: object, site: Site, holder: object | undefined): { value: unknown } | undefined {
  const { script, location } = site;
  const owner = ownerOfThis(script, location);
  if (owner?.type === 'PropertyDefinition') {
    const name = (owner.key as { name?: string }).name ?? '';
    return holder && Object.getOwnPropertyDescriptor(holder, name)?.value === arrow ? { value: holder } : undefined;
  }
  const isOwner = (place: Location): boolean => place.scriptId === script.id && ownerOfThis(script, place) === owner;
  const candidates = owner ? runningReceivers(isOwner) : [];
  return new Set(candidates).size === 1 ? { value: candidates[0] } : undefined;
}

/** Pauses for an instant, to read `this` in the calls now running at the wanted places. */
function runningReceivers(isWanted: (place: Location) => boolean): unknown[] {
  let found: unknown[] = [];
  const onPause = ({ params }: { params: Debugger.PausedEventDataType }): void => {
    const results = params.callFrames
      .filter((frame) => isWanted(frame.location as Location))
      .map(({ callFrameId }) => ({ callFrameId, expression: 'this', objectGroup: 'stagelet', silent: true }))
      .map((request) => post<Runtime.EvaluateReturnType>('Debugger.evaluateOnCallFrame', request))
      .filter(({ exceptionDetails }) => !exceptionDetails);
    found = valuesOf(results.map(({ result }) => result));
    post('Debugger.resume');
  };
  const stop = (): unknown[] => found;
  return withDebugger(() => {
    session().on('Debugger.paused', onPause);
    try {
      post('Debugger.setBreakpointOnFunctionCall', { objectId: idOf(stop) });
      stop();
      return found;
    } finally {
      session().off('Debugger.paused', onPause);
      releaseIds();
    }
  });
}
