import { type AnyNode, parse, type Program } from 'acorn';
import { parse as parseTolerantly } from 'acorn-loose';
import { analyze, type ScopeManager } from 'eslint-scope';

/** Parses a fragment that may have been cut from a module, a class or an async function. */
export function parseLoosely(text: string, sourceType: 'script' | 'module' = 'script'): Program {
  return parse(text, {
    ecmaVersion: 'latest',
    sourceType,
    ranges: true,
    checkPrivateFields: false,
    allowSuperOutsideMethod: true,
    allowImportExportEverywhere: true,
    allowReturnOutsideFunction: true,
  });
}

export function scopesOf(program: Program): ScopeManager {
  const options = { ecmaVersion: 2025, sourceType: program.sourceType, optimistic: true, ignoreEval: true };
  return analyze(program as never, { ...options, nodejsScope: program.sourceType === 'script' } as never);
}

export function childrenOf(node: AnyNode): AnyNode[] {
  const children: AnyNode[] = [];
  const add = (child: AnyNode | null | undefined): unknown => typeof child?.type === 'string' && children.push(child);
  for (const value of Object.values(node)) {
    if (Array.isArray(value)) value.forEach(add);
    else add(value);
  }
  return children;
}

/** Whether `this` means something else inside `child` than around `parent`. */
export function rebindsThis(parent: AnyNode, child: AnyNode): boolean {
  if (parent.type === 'PropertyDefinition') return child === parent.value;
  return parent.type === 'FunctionExpression' || parent.type === 'FunctionDeclaration' || parent.type === 'StaticBlock';
}

/** Whether the node is a function that may run later, unlike those in which compilers and test runners wrap a module. */
export function runsLater(node: AnyNode, parent: AnyNode | undefined): boolean {
  const isWrapper =
    parent?.type === 'ExpressionStatement' || (parent?.type === 'CallExpression' && parent.callee === node);
  return 'params' in node && !isWrapper;
}

/** What can be made out of a text that is not all JavaScript. That is enough to find its imports and its calls. */
export function parseAroundErrors(text: string): Program {
  return parseTolerantly(text, { ecmaVersion: 'latest', sourceType: 'module', ranges: true });
}
