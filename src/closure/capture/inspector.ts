import { type Runtime, Session } from 'node:inspector';
import { ClosureError } from '../errors.ts';
import { mainGlobal } from '../realm.ts';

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
}

interface Properties {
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
    // The inspector evaluates in Node's own context, whichever one stagelet was loaded into.
    Reflect.set(mainGlobal, Symbol.for('stagelet.hatch'), hatch);
    const expression = `this[Symbol.for('stagelet.hatch')]`;
    hatchId = post<{ result: Runtime.RemoteObject }>('Runtime.evaluate', { expression }).result.objectId;
    Reflect.deleteProperty(mainGlobal, Symbol.for('stagelet.hatch'));
  }
  return connected;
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

export function internalsOf(value: object): Internals {
  try {
    const found = post<Properties>('Runtime.getProperties', { objectId: idOf(value), ownProperties: true });
    const slots = new Map(found.internalProperties?.map(({ name, value }) => [name, value]));
    const read = (...names: string[]): unknown[] => valuesOf(names.flatMap((name) => slots.get(name) ?? []));
    const [target, self, args] = read('[[TargetFunction]]', '[[BoundThis]]', '[[BoundArgs]]');
    const fields = (found.privateProperties ?? []).filter((field) => field.value);
    return {
      location: slots.get('[[FunctionLocation]]')?.value as Location | undefined,
      scopes: Array.from((read('[[Scopes]]')[0] ?? []) as Scope[], markUninitialised),
      bound: target ? [target, self, ...Array.from(args as unknown[])] : undefined,
      privateFields: valuesOf(fields.map((field) => field.value!)).map((held, i) => [fields[i]!.name, held]),
    };
  } finally {
    releaseIds();
  }
}

let debuggerUsers = 0;

/** The Debugger domain slows every `await` while it is on, so it is on only for the call. */
export function withDebugger<T>(use: () => T): T {
  if (debuggerUsers++ === 0) post('Debugger.enable');
  try {
    return use();
  } finally {
    if (--debuggerUsers === 0) post('Debugger.disable');
  }
}
