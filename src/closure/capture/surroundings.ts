import type { AnyNode, Program } from 'acorn';
import type { ScopeManager, Variable } from 'eslint-scope';
import type { Location } from './inspector.ts';
import { offsetOf, type Script, textOf } from './scripts.ts';
import { childrenOf, parseAroundErrors, parseLoosely, scopesOf } from './syntax.ts';

// What a function's own text does not tell, and the script around it does.

const parsed = new WeakMap<Script, { program?: Program; scopes?: ScopeManager }>();

function parsedForm(script: Script): { program?: Program; scopes?: ScopeManager } {
  if (!parsed.has(script)) {
    try {
      parsed.set(script, { program: parseLoosely(textOf(script), script.isModule ? 'module' : 'script') });
    } catch {
      // Syntax newer than the parser, elsewhere in the file, is no reason to refuse a function.
      parsed.set(script, script.isUncompiled ? { program: parseAroundErrors(textOf(script)) } : {});
    }
  }
  return parsed.get(script)!;
}

/** The syntax tree of a whole script, if it can be parsed. */
export const programOf = (script: Script): Program | undefined => parsedForm(script).program;

/** The declarations of a whole script, and their mentions. */
export function declarationsOf(script: Script): ScopeManager | undefined {
  const form = parsedForm(script);
  form.scopes ??= form.program && scopesOf(form.program);
  return form.scopes;
}

/** The variable that a name means at a place. */
export function variableAt(script: Script, location: Location, name: string): Variable | undefined {
  const manager = declarationsOf(script);
  return nodesAround(script, offsetOf(script, location))
    .flatMap((node) => manager!.acquireAll(node as never) ?? [])
    .map((scope) => scope.set.get(name))
    .findLast(Boolean);
}

/** The nodes that contain an offset, outermost first. */
export function nodesAround(script: Script, offset: number): AnyNode[] {
  const nodes = [];
  let node: AnyNode | undefined = parsedForm(script).program;
  for (; node; node = childrenOf(node).find(({ start, end }) => start <= offset && offset < end)) nodes.push(node);
  return nodes;
}

const strictness = new WeakMap<Script, Map<number, boolean>>();

export function isStrict(script: Script, location: Location): boolean {
  if (script.isModule || /^(?:#!.*\s*)?(?:\/\*rebuilt\*\/)?['"]use strict['"]/.test(textOf(script))) return true;
  const known = strictness.get(script) ?? new Map<number, boolean>();
  const offset = offsetOf(script, location);
  if (!known.has(offset)) {
    const strict = nodesAround(script, offset).some((node) => {
      if (node.type === 'ClassBody') return true;
      const body = node.type === 'Program' || node.type === 'BlockStatement' ? node.body : [];
      return body.some((statement) => 'directive' in statement && statement.directive === 'use strict');
    });
    strictness.set(script, known.set(offset, strict));
  }
  return known.get(offset)!;
}

const isFunction = (node: AnyNode): boolean => node.type.includes('Function');

export function isDeclaration(script: Script, location: Location): boolean {
  return nodesAround(script, offsetOf(script, location)).findLast(isFunction)?.type === 'FunctionDeclaration';
}

const NEVER_UNDEFINED =
  /^(?:Literal|TemplateLiteral|(?:Array|Object|New|Class|Binary|Function|ArrowFunction)Expression)$/;

/** Where the calls now running, or awaiting this one, stand in a script. */
function runningOffsets(script: Script): number[] {
  const { prepareStackTrace, stackTraceLimit } = Error;
  const holder: { stack?: NodeJS.CallSite[] } = {};
  try {
    Object.assign(Error, { prepareStackTrace: (_: unknown, sites: unknown) => sites, stackTraceLimit: 200 });
    Error.captureStackTrace(holder);
    return holder
      .stack!.filter((site) => [script.url, script.file].includes(site.getFileName() ?? ''))
      .map((site) => ({ lineNumber: site.getLineNumber()! - 1, columnNumber: site.getColumnNumber()! - 1 }))
      .map((place) => offsetOf(script, place));
  } finally {
    Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  }
}

/** Whether a variable that reads as `undefined` does so because its declaration has not run yet. */
export function isDeclaredLater(script: Script, location: Location, name: string): boolean {
  const variable = variableAt(script, location, name);
  const declaration = variable?.defs[0]?.node as AnyNode | undefined;
  if (declaration?.type === 'ClassDeclaration') return true;
  if (declaration?.type !== 'VariableDeclarator' || !declaration.init) return false;
  const constant = variable!.references.every((reference) => reference.init || !reference.isWrite());
  if (constant && variable!.defs[0]!.parent && declaration.id.type === 'Identifier') {
    // A `var` in a branch that was not taken stays undefined for good.
    const unconditional = nodesAround(script, declaration.start).at(-4) === (variable!.scope.block as unknown);
    const isVar = (variable!.defs[0]!.parent as { kind?: string }).kind === 'var';
    if ((!isVar || unconditional) && NEVER_UNDEFINED.test(declaration.init.type)) return true;
  }
  const owner = (offset: number): unknown => nodesAround(script, offset).findLast(isFunction);
  const running = runningOffsets(script).find((offset) => owner(offset) === owner(declaration.start));
  return running !== undefined && running < declaration.end;
}
