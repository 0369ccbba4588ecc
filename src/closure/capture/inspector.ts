import { type Runtime, Session } from 'node:inspector';
import { setImmediate } from 'node:timers';
import { ClosureError } from '../errors.ts';
import { isSandboxed, mainGlobal } from '../realm.ts';

/** One of the scopes that a function closes over, with a snapshot of its variables. */
export interface Scope {
  readonly description: string;
  readonly object: Record<string, unknown>;
}

export interface Location {
  readonly scriptId: string;
  readonly lineNumber: number;
  readonly columnNumber: number;
}

export interface Internals {
  /** Absent for native and bound functions. */
  readonly location?: Location;
  /** Innermost first; the last is the global object. */
  readonly scopes: readonly Scope[];
  /** The target, `this` and arguments of a bound function. */
  readonly bound?: unknown[];
  readonly privateFields: readonly (readonly [string, unknown])[];
  readonly privateMethods: readonly (readonly [string, unknown])[];
}

interface Properties {
  result: { name: string; value: Runtime.RemoteObject }[];
  internalProperties?: { name: string; value: Runtime.RemoteObject }[];
  privateProperties?: { name: string; value?: Runtime.RemoteObject }[];
}

const GROUP = 'stagelet';

/** The inspector knows objects by id alone. Real values pass to and from it through this one object. */
const hatch: { value?: unknown } = {};
let hatchId: string | undefined;
let connected: Session | undefined;

/** A session with this very thread. It opens no port, and answers synchronously. */
export function session(): Session {
  if (!connected) {
    try {
      const created = new Session();
      created.connect();
      connected = created;
    } catch (cause) {
      const advice = 'Run a Node that has the inspector, and without --permission.';
      throw new ClosureError(`Cannot read what functions capture without node:inspector. ${advice}`, '', { cause });
    }
    // A session would keep a sandbox in memory after its test file has ended.
    if (isSandboxed) setImmediate(disconnect);
    // The inspector evaluates in Node's own context, whichever one stagelet was loaded into.
    Reflect.set(mainGlobal, Symbol.for('stagelet.hatch'), hatch);
    const expression = `this[Symbol.for('stagelet.hatch')]`;
    hatchId = post<{ result: Runtime.RemoteObject }>('Runtime.evaluate', { expression }).result.objectId;
    Reflect.deleteProperty(mainGlobal, Symbol.for('stagelet.hatch'));
  }
  return connected;
}

function disconnect(): void {
  connected?.disconnect();
  connected = undefined;
}

export function post<T>(method: string, params: object = {}): T {
  let outcome: [Error | null, unknown] | undefined;
  session().post(method, params, (error, result) => (outcome = [error, result]));
  if (outcome![0]) throw outcome![0];
  return outcome![1] as T;
}

function callOnHatch(functionDeclaration: string, args: Runtime.CallArgument[]): Runtime.RemoteObject {
  session();
  const params = { objectId: hatchId, functionDeclaration, arguments: args, objectGroup: GROUP };
  return post<{ result: Runtime.RemoteObject }>('Runtime.callFunctionOn', params).result;
}

/** The id holds the object alive until `releaseIds`. */
export function idOf(value: object): string {
  hatch.value = value;
  const { objectId } = callOnHatch('function () { return this.value; }', []);
  hatch.value = undefined;
  return objectId!;
}

export function releaseIds(): void {
  post('Runtime.releaseObjectGroup', { objectGroup: GROUP });
}

export function valuesOf(remotes: Runtime.RemoteObject[]): unknown[] {
  if (remotes.length === 0) return [];
  const args = remotes.map(({ objectId, value, unserializableValue }) => ({ objectId, value, unserializableValue }));
  callOnHatch('function (...values) { this.value = values; }', args);
  const values = hatch.value as unknown[];
  hatch.value = undefined;
  return values;
}

/** The value of a variable whose declaration has not run yet. Node 20 gives undefined instead. */
export const UNINITIALISED = Object.freeze({});

/** On later versions of Node, even asking for the descriptor of such a variable throws. */
function markUninitialised(scope: Scope): Scope {
  // These two are the program's own objects rather than snapshots.
  if (/^(?:Global|With)/.test(scope.description)) return scope;
  for (const name of Object.keys(scope.object)) {
    try {
      Reflect.get(scope.object, name);
    } catch {
      Reflect.deleteProperty(scope.object, name);
      scope.object[name] = UNINITIALISED;
    }
  }
  return scope;
}

/** What has been read in the capture under way, during which the program stands still. */
let capture: { readonly internals: Map<object, Internals>; hasDebugger: boolean } | undefined;

/** Within `work`, each object is read once, and the Debugger domain is turned on at most once. */
export function asOneInspection<T>(work: () => T): T {
  if (capture) return work();
  const current = { internals: new Map(), hasDebugger: false };
  capture = current;
  try {
    return work();
  } finally {
    capture = undefined;
    if (current.hasDebugger) post('Debugger.disable');
  }
}

/** The Debugger domain slows every `await` while it is on, so it is on only until the inspection ends. */
export function withDebugger<T>(use: () => T): T {
  return asOneInspection(() => {
    if (!capture!.hasDebugger) post('Debugger.enable');
    capture!.hasDebugger = true;
    return use();
  });
}

export function internalsOf(value: object): Internals {
  return asOneInspection(() => {
    readAhead([value]);
    return capture!.internals.get(value)!;
  });
}

/** Drops what was read, after stagelet itself has changed a variable during the inspection. */
export function freshInternalsOf(value: object): Internals {
  const before = capture?.internals.get(value);
  capture?.internals.delete(value);
  const internals = internalsOf(value);
  if (before) capture!.internals.set(value, before);
  else capture?.internals.delete(value);
  return internals;
}

/** Reads several objects for `internalsOf` at once, which takes half as long as one by one. */
export function readAhead(objects: readonly object[]): void {
  const unread = capture ? [...new Set(objects)].filter((object) => !capture!.internals.has(object)) : [];
  try {
    // Each value that is fetched is an argument of one call.
    for (let start = 0; start < unread.length; start += 1000) read(unread.slice(start, start + 1000));
  } finally {
    if (unread.length > 0) releaseIds();
  }
}

const propertiesOf = (objectId: string): Properties =>
  post<Properties>('Runtime.getProperties', { objectId, ownProperties: true });

const SLOTS = ['[[Scopes]]', '[[TargetFunction]]', '[[BoundThis]]', '[[BoundArgs]]', '[[PrivateMethods]]'];

function read(objects: readonly object[]): void {
  const ids =
    objects.length === 1
      ? [idOf(objects[0]!)]
      : propertiesOf(idOf(objects))
          .result.slice(0, objects.length)
          .map(({ value }) => value.objectId!);
  const found = ids.map(propertiesOf).map(({ internalProperties = [], privateProperties = [] }) => ({
    slots: new Map(internalProperties.map(({ name, value }) => [name, value])),
    fields: privateProperties.filter(({ value }) => value),
  }));
  const remotes = found.flatMap(({ slots, fields }) => [
    ...SLOTS.flatMap((name) => slots.get(name) ?? []),
    ...fields.map(({ value }) => value!),
  ]);
  const values = valuesOf(remotes).values();
  found.forEach(({ slots, fields }, index) => {
    const [scopes = [], target, self, args, methods = []] = SLOTS.map((name) =>
      slots.has(name) ? values.next().value : undefined,
    );
    capture!.internals.set(objects[index]!, {
      location: slots.get('[[FunctionLocation]]')?.value as Location | undefined,
      scopes: Array.from(scopes as Scope[], markUninitialised),
      bound: target ? [target, self, ...Array.from(args as unknown[])] : undefined,
      privateFields: fields.map(({ name }) => [name, values.next().value]),
      privateMethods: Array.from(methods as { name: string; value: unknown }[], ({ name, value }) => [name, value]),
    });
  });
}
