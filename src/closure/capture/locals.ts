import type { AnyNode } from 'acorn';
import type { ScopeManager, Variable } from 'eslint-scope';

/** Where a value may have come from: an argument of the function, or something else that the function did not capture. */
export type Operand = 'argument' | 'local';

/** The variables that a function declares, its parameters and those of the functions inside it included. */
export class Locals {
  readonly #root: AnyNode;
  readonly #parents: ReadonlyMap<AnyNode, AnyNode>;
  readonly #variables = new Map<unknown, Variable>();

  constructor(root: AnyNode, parents: ReadonlyMap<AnyNode, AnyNode>, { scopes }: ScopeManager) {
    this.#root = root;
    this.#parents = parents;
    for (const variable of scopes.flatMap(({ variables }) => variables)) {
      for (const identifier of variable.identifiers) this.#variables.set(identifier, variable);
      for (const { identifier } of variable.references) this.#variables.set(identifier, variable);
    }
  }

  /** The variable that an identifier declares or mentions. */
  variableOf(node: AnyNode): Variable | undefined {
    return this.#variables.get(node);
  }

  readsOf({ references }: Variable): AnyNode[] {
    const reads = references.filter((mention) => mention.isRead());
    return reads.map(({ identifier }) => identifier as AnyNode).filter((node) => this.#parents.has(node));
  }

  /** Gives nothing for a literal, and for what may be a captured value, a part of one, or the result of calling one. */
  operandOf(node: AnyNode, seen = new Set<Variable>()): Operand | undefined {
    if (node.type === 'ThisExpression') return 'local';
    const variable = this.variableOf(node);
    // This variable's sources have been counted already, and this answer adds nothing to them.
    if (variable && seen.has(variable)) return 'argument';
    if (variable) seen.add(variable);
    const parameter = variable?.defs.find(({ type }) => type === 'Parameter')?.node as AnyNode | undefined;
    if (parameter === this.#root) return 'argument';
    const writes = variable?.references.flatMap(({ writeExpr }) => (writeExpr as AnyNode | null | undefined) ?? []);
    const sources = writes ?? sourcesOf(node);
    if (parameter) {
      // The callback of a method is given parts of the method's object.
      const call = this.#parents.get(parameter)!;
      if (call.type !== 'CallExpression' || call.callee.type !== 'MemberExpression') return 'local';
      sources.push(call.callee.object);
    }
    const operands = sources.filter(({ type }) => type !== 'Literal').map((source) => this.operandOf(source, seen));
    if (operands.length === 0 || operands.includes(undefined)) return undefined;
    return operands.includes('local') ? 'local' : 'argument';
  }
}

/** The expressions of which this one gives one, or a part. */
function sourcesOf(node: AnyNode): AnyNode[] {
  switch (node.type) {
    case 'MemberExpression':
      return [node.object];
    case 'CallExpression':
      return node.callee.type === 'MemberExpression' ? [node.callee.object] : [];
    case 'ChainExpression':
      return [node.expression];
    case 'LogicalExpression':
      return [node.left, node.right];
    case 'ConditionalExpression':
      return [node.consequent, node.alternate];
    case 'SpreadElement':
      return [node.argument];
    case 'ArrayExpression':
      return node.elements.flatMap((element) => element ?? []);
    default:
      return [];
  }
}
