import type { Debugger } from 'node:inspector';
import { isDeepStrictEqual } from 'node:util';
import type { AnyNode, Function as FunctionNode, Property } from 'acorn';
import { sourceOf } from '../../serializer/natives.ts';
import { mainGlobal } from '../realm.ts';
import { LruCache } from '../lru-cache.ts';
import {
  idOf,
  type Internals,
  internalsOf,
  type Location,
  post,
  releaseIds,
  session,
  withDebugger,
} from './inspector.ts';
import { childrenOf, parseLoosely } from './syntax.ts';

// `[[Scopes]]` leaves out `this`, and does not say whether two scopes are one. Code that runs inside a function can tell
// both, and the condition of a breakpoint is such code. So the function is called under a breakpoint at its start, whose
// condition hands out a value and ends the call. The condition is false, since a pause would stop an attached debugger.

/** Globals that exist only during the call, spelled so that no program has them already. */
const CALL = 'þcall';
const ON_START = 'þonStart';

/** The trial call takes this many arguments, so that it runs out of stack before the real call would. */
const STACK_MARGIN = 4096;

interface Call {
  readonly args: readonly unknown[];
  /** Whether it may pass over V8's first place for a breakpoint, as when that is in a parameter's default value. */
  readonly mayBranch: boolean;
}

interface Breakpoint {
  readonly breakpointId: string;
  readonly actualLocation?: Location;
}

/**
 * Evaluates an expression as if it stood in the function, without running any of the function. Gives nothing where that
 * cannot be promised.
 */
export function evaluateInside<T extends object>(fn: object, expression: string): T | undefined {
  const call = callFor(sourceOf(fn));
  if (!call) return undefined;
  return withDebugger(() => (canStopCalls() ? (stopAtStart(fn, call, expression) as T | undefined) : undefined));
}

let trialRuns = 0;
const trial = (): number => trialRuns++;
/** An inspection reads the internals of `trial` once, so they stand for that inspection. */
const verdicts = new WeakMap<Internals, boolean>();

/** V8 ignores breakpoints in some states, as when the caller was typed into the console of a paused debugger. */
function canStopCalls(): boolean {
  const inspection = internalsOf(trial);
  if (!verdicts.has(inspection)) {
    const before = trialRuns;
    const handed = stopAtStart(trial, { args: Array<unknown>(STACK_MARGIN), mayBranch: false }, 'true');
    verdicts.set(inspection, handed === true && trialRuns === before);
  }
  return verdicts.get(inspection)!;
}

/** V8 acts on this when it leaves the breakpoint. It unwinds to `Runtime.evaluate`, and runs no `finally`. */
const terminate = (): void => session().post('Runtime.terminateExecution');

function spendTermination({ params }: { params: Debugger.PausedEventDataType }): void {
  session().post('Debugger.evaluateOnCallFrame', { callFrameId: params.callFrames[0]!.callFrameId, expression: '0' });
}

function stopAtStart(fn: object, { args, mayBranch }: Call, expression: string): unknown {
  const { location: start, scopes } = internalsOf(fn);
  const global = scopes.at(-1)?.object;
  let value: unknown;
  const onStart = (handed: unknown): false => {
    terminate();
    value = handed;
    return false;
  };
  if (!global || !Reflect.defineProperty(global, ON_START, { value: onStart, configurable: true })) return undefined;
  Reflect.set(mainGlobal, CALL, () => void Reflect.apply(fn as () => unknown, undefined, args));
  // The user may have a breakpoint at the same place. The first thing evaluated in that pause would be terminated in
  // place of the call, so the request is spent when the pause begins and made again when it ends.
  session().on('Debugger.paused', spendTermination).on('Debugger.resumed', terminate);
  const breakpoints: Breakpoint[] = [];
  try {
    const condition = `${ON_START}(${expression})`;
    breakpoints.push(post('Debugger.setBreakpointOnFunctionCall', { objectId: idOf(fn), condition }));
    for (const location of mayBranch ? breakableLocations(start!) : []) {
      const breakpoint = post<Breakpoint>('Debugger.setBreakpoint', { location, condition });
      breakpoints.push(breakpoint);
      // Where a statement begins with a function, V8 puts the breakpoint inside that function.
      if (!isDeepStrictEqual({ ...breakpoint.actualLocation }, location)) return undefined;
    }
    // The only answer is an error, which says that the call was terminated.
    session().post('Runtime.evaluate', { expression: `${CALL}()`, silent: true });
    return value;
  } finally {
    for (const { breakpointId } of breakpoints) post('Debugger.removeBreakpoint', { breakpointId });
    session().off('Debugger.paused', spendTermination).off('Debugger.resumed', terminate);
    Reflect.deleteProperty(mainGlobal, CALL);
    Reflect.deleteProperty(global, ON_START);
    releaseIds();
  }
}

function breakableLocations(start: Location): Location[] {
  const found = post<{ locations: Location[] }>('Debugger.getPossibleBreakpoints', { start, restrictToFunction: true });
  return found.locations.map(({ scriptId, lineNumber, columnNumber }) => ({ scriptId, lineNumber, columnNumber }));
}

const calls = new LruCache<Call | null>(1024);

/** A call that reaches a place for a breakpoint before it computes anything, or null if there is no such call. */
function callFor(source: string): Call | null {
  return calls.get(source, () => {
    const fn = parseFunction(source);
    if (!fn || fn.generator || fn.params.some(needsRealArgument)) return null;
    const opening = openingOf(fn);
    // V8 has no place for a breakpoint ahead of a class declaration, whose heritage and static members run code.
    if (opening.some((statement) => holds(statement, 'ClassBody'))) return null;
    // A placeholder fits every pattern and leaves no default value to be evaluated. No list of parameters, and no array
    // pattern in it, has more elements than the text before the body has characters.
    const placeholder: object = new Proxy({}, { get: (_, key) => (key === Symbol.iterator ? iterate : placeholder) });
    const args = Array<unknown>(fn.body.start).fill(placeholder);
    const iterate = (): Iterator<unknown> => args.values();
    const hasDefaults = fn.params.some((pattern) => holds(pattern, 'AssignmentPattern'));
    return { args, mayBranch: hasDefaults || opening.some((statement) => holds(statement, 'CatchClause')) };
  });
}

/** Gives nothing for a class, or for a method whose name is private. */
function parseFunction(source: string): FunctionNode | undefined {
  for (const text of [`[${source}\n]`, `[{${source}\n}]`]) {
    try {
      const [element] = childrenOf(childrenOf(parseLoosely(text).body[0]!)[0]!) as [AnyNode];
      const node = element.type === 'ObjectExpression' ? (element.properties[0] as Property).value : element;
      return 'params' in node ? node : undefined;
    } catch {
      // A method is not an expression, except inside an object.
    }
  }
  return undefined;
}

/** Whether binding the parameter may run code whatever the argument is. */
function needsRealArgument(pattern: AnyNode): boolean {
  if (pattern.type === 'Property') return pattern.computed || needsRealArgument(pattern.value);
  if (pattern.type === 'AssignmentPattern') return needsRealArgument(pattern.left);
  if (pattern.type === 'RestElement') return pattern.argument.type !== 'Identifier';
  return childrenOf(pattern).some(needsRealArgument);
}

/** The statements up to the first that surely has a place for a breakpoint. */
function openingOf({ body }: FunctionNode): AnyNode[] {
  if (body.type !== 'BlockStatement') return [body];
  const first = body.body.findIndex(takesBreakpoint);
  return first < 0 ? body.body : body.body.slice(0, first + 1);
}

function takesBreakpoint(statement: AnyNode): boolean {
  if (statement.type === 'VariableDeclaration') return statement.declarations.some(({ init }) => init);
  if (statement.type === 'ExpressionStatement') return statement.expression.type !== 'Literal';
  return statement.type === 'ReturnStatement' || statement.type === 'IfStatement';
}

/** Leaves out the functions inside the node. */
const holds = (node: AnyNode, type: AnyNode['type']): boolean =>
  node.type === type || (!('params' in node) && childrenOf(node).some((child) => holds(child, type)));
