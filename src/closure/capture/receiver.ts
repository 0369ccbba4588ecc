import type { Debugger, Runtime } from 'node:inspector';
import { chainOf, constructorOf, sourceOf } from '../natives.ts';
import type { Site } from './code.ts';
import { thisFromHeap } from './heap.ts';
import { idOf, type Location, post, releaseIds, session, valuesOf, withDebugger } from './inspector.ts';
import { constantHolding, isArgumentAt, ownerOfThis } from './surroundings.ts';

const receivers = new WeakMap<object, { value: unknown }>();

/** The `this` of an arrow function. `holder` is the object in which the function was found. */
export function thisOf(arrow: object, site: Site, holder: object | undefined): { value: unknown } | undefined {
  const found = receivers.get(arrow) ?? thisFromContext(arrow, site, holder) ?? thisFromHeap(arrow);
  if (found) receivers.set(arrow, found);
  return found;
}

/** An arrow has the `this` of the running call that made it, or of the object whose field it is. */
function thisFromContext(arrow: object, site: Site, holder: object | undefined): { value: unknown } | undefined {
  const { script, location } = site;
  const owner = ownerOfThis(script, location);
  if (owner?.type === 'PropertyDefinition') {
    const name = (owner.key as { name?: string }).name ?? '';
    const holdsIt = holder && Object.getOwnPropertyDescriptor(holder, name)?.value === arrow;
    return holdsIt && classesOf(holder).some((type) => sourceOf(type).includes(site.source))
      ? { value: holder }
      : undefined;
  }
  const isOwner = (place: Location): boolean => place.scriptId === script.id && ownerOfThis(script, place) === owner;
  const constant = constantHolding(script, location);
  // The method may be running on one object while it passes on an arrow that it made earlier for another.
  const madeIt: FrameTest = (place, read) =>
    isOwner(place) && (constant ? read(constant)[0] === arrow : isArgumentAt(script, location, place));
  const candidates = owner ? runningReceivers(madeIt) : [];
  return new Set(candidates).size === 1 ? { value: candidates[0] } : undefined;
}

const classesOf = (holder: object): object[] =>
  typeof holder === 'function' ? [holder] : chainOf(holder).flatMap((link) => constructorOf(link) ?? []);

/** `read` gives the value of a name in the call, or an empty list if it has none there. */
type FrameTest = (place: Location, read: (name: string) => unknown[]) => boolean;

/** Pauses for an instant, to read `this` in the wanted calls among those now running. */
function runningReceivers(isWanted: FrameTest): unknown[] {
  let found: unknown[] = [];
  const onPause = ({ params }: { params: Debugger.PausedEventDataType }): void => {
    found = params.callFrames.flatMap(({ callFrameId, location }) => {
      const read = (expression: string): unknown[] => {
        const request = { callFrameId, expression, objectGroup: 'stagelet', silent: true };
        const { result, exceptionDetails } = post<Runtime.EvaluateReturnType>('Debugger.evaluateOnCallFrame', request);
        return exceptionDetails ? [] : valuesOf([result]);
      };
      return isWanted(location as Location, read) ? read('this') : [];
    });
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
