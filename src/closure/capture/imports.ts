import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { AnyNode, CallExpression, ImportExpression } from 'acorn';
import type { Variable } from 'eslint-scope';
import { packageNameOf } from '../modules.ts';
import type { Script } from './scripts.ts';
import { memberName } from './uses.ts';

// What a script imports, read from its syntax in any of the forms that Node, compilers and test runners give an import.

/** A part of a module's exports. Compilers add and drop `default`, so a path may have it or not. */
export interface Import {
  readonly specifier: string;
  readonly path: readonly string[];
}

/** Finds the variable that an identifier means. */
export type Resolve = (identifier: AnyNode) => Variable | undefined;

const LOADER = /^(?:_*require|__vite_ssr_(?:dynamic_)?import__)$/;
const INTEROP = /^_+(?:import|interop|toESM)/;

function nameOfCallee({ callee }: CallExpression): string {
  return callee.type === 'Identifier' ? callee.name : (callee.type === 'MemberExpression' && memberName(callee)) || '';
}

/** The specifier, if the node is a call that loads a module by a literal name. */
export function specifierLoadedBy(node: AnyNode): string | undefined {
  const isLoad = node.type === 'CallExpression' && node.callee.type === 'Identifier' && LOADER.test(node.callee.name);
  const argument = isLoad ? node.arguments[0] : node.type === 'ImportExpression' && (node as ImportExpression).source;
  return argument && argument.type === 'Literal' && typeof argument.value === 'string' ? argument.value : undefined;
}

/** What an expression is, if it leads to an import through nothing but members and constants. */
export function importIn(node: AnyNode, resolve: Resolve, seen = new Set<Variable>()): Import | undefined {
  const specifier = specifierLoadedBy(node);
  if (specifier !== undefined) return { specifier, path: [] };
  switch (node.type) {
    case 'Identifier': {
      const variable = resolve(node);
      return variable && !seen.has(variable) ? importHeldBy(variable, resolve, seen.add(variable)) : undefined;
    }
    case 'MemberExpression':
      return extend(importIn(node.object, resolve, seen), [memberName(node) ?? '[]']);
    case 'AwaitExpression':
      return importIn(node.argument, resolve, seen);
    case 'ChainExpression':
      return importIn(node.expression, resolve, seen);
    case 'SequenceExpression':
      return importIn(node.expressions.at(-1)!, resolve, seen);
    case 'CallExpression':
      return INTEROP.test(nameOfCallee(node)) && node.arguments[0]
        ? importIn(node.arguments[0], resolve, seen)
        : undefined;
    default:
      return undefined;
  }
}

const extend = (base: Import | undefined, path: string[]): Import | undefined =>
  base && { specifier: base.specifier, path: [...base.path, ...path] };

export function importHeldBy(variable: Variable, resolve: Resolve, seen?: Set<Variable>): Import | undefined {
  const [definition] = variable.defs;
  const node = definition?.node as AnyNode | undefined;
  if (definition?.type === 'ImportBinding') {
    const specifier = String(definition.parent.source.value);
    if (node!.type !== 'ImportSpecifier') return { specifier, path: [] };
    return {
      specifier,
      path: [node.imported.type === 'Identifier' ? node.imported.name : String(node.imported.value)],
    };
  }
  if (node?.type !== 'VariableDeclarator' || !node.init) return undefined;
  const base = importIn(node.init, resolve, seen);
  if (node.id.type !== 'ObjectPattern') return base;
  const property = node.id.properties.find(
    (it) => it.type === 'Property' && it.value === (definition!.name as unknown),
  );
  return property?.type === 'Property' && property.key.type === 'Identifier'
    ? extend(base, [property.key.name])
    : undefined;
}

/** The name of the package that a specifier means, if it means one. */
export function packageIn(specifier: string): string | undefined {
  if (/[\\/]node_modules[\\/]/.test(specifier)) return packageNameOf(specifier);
  return /^(?:@[^/:]+\/)?[^./#:][^/:]*(?=\/|$)/.exec(specifier)?.[0];
}

const withoutExtension = (file: string): string => file.replace(/(?:[\\/]index)?(?:\.[cm]?[jt]sx?)?$/, '');

/** Whether a specifier in a script names this file by its path. Compilers leave the extension out, or change it. */
export function namesFile(specifier: string, { file: importer = '' }: Script, file: string): boolean {
  const target = withoutExtension(file);
  if (specifier.startsWith('file:')) return withoutExtension(fileURLToPath(specifier)) === target;
  if (specifier.startsWith('.')) return withoutExtension(join(dirname(importer), specifier)) === target;
  // Vite rewrites it to a path from the project's root.
  return specifier.startsWith('/') && target.endsWith(withoutExtension(join(specifier.replace(/^\/@fs/, ''))));
}
