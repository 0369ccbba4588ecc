import type { AnyNode, MemberExpression, ObjectPattern } from 'acorn';

/** What a function's text does with a value, and with each member of it that the text names. */
export interface Use {
  /** Whether the variable or member that holds the value is given another. */
  assigned: boolean;
  /** Whether the value goes where the text cannot follow it, so that any part of it may be read. */
  whole: boolean;
  called: boolean;
  /** Whether a member with a computed name is assigned, as in `counts[word]++`. */
  elementAssigned: boolean;
  readonly comparisons: Comparison[];
  readonly members: Map<string, Use>;
}

/** A test of identity, as `===`, `switch` and a Set make, against something that may have come from a record. */
export interface Comparison {
  /** The value itself, a member with a computed name, or what a method such as `has` would look through. */
  readonly of: 'itself' | 'member' | 'contents';
  readonly against: Operand;
}

/** `argument` is an argument of the function or a part of one, and `local` is any other variable of its own. */
export type Operand = 'argument' | 'local';

export const noUse = (): Use => ({
  assigned: false,
  whole: false,
  called: false,
  elementAssigned: false,
  comparisons: [],
  members: new Map(),
});

export function memberName({ computed, property }: MemberExpression): string | undefined {
  if (property.type === 'PrivateIdentifier') return publicName(property.name);
  if (!computed) return (property as { name: string }).name;
  return property.type === 'Literal' && typeof property.value === 'string' ? property.value : undefined;
}

/** What `#name` is called in a function that is rebuilt outside its class. It has the same length. */
export const publicName = (name: string): string => `þ${name}`;

export const isPublicName = (key: string): boolean => key.startsWith('þ');

/** The methods with which built-in collections and dates change themselves. */
export const CHANGING_METHOD =
  /^(?:add|clear|copyWithin|delete|fill|pop|push|reverse|set\w*|shift|sort|splice|unshift)$/;

const SEARCH = /^(?:has|get|includes|indexOf|lastIndexOf)$/;

/** Follows each mention of a value outwards through the syntax tree, to see what becomes of it. */
export class UseFinder {
  readonly #parents: ReadonlyMap<AnyNode, AnyNode>;
  readonly #operandOf: (node: AnyNode) => Operand | undefined;

  constructor(parents: ReadonlyMap<AnyNode, AnyNode>, operandOf: (node: AnyNode) => Operand | undefined) {
    this.#parents = parents;
    this.#operandOf = operandOf;
  }

  /** Adds to `use` what happens to the value of `node`. */
  follow(use: Use, node: AnyNode): void {
    const parent = this.#parents.get(node)!;
    if (parent.type === 'ChainExpression') return this.follow(use, parent);
    if (parent.type === 'MemberExpression' && parent.object === node) return this.#member(use, parent);
    if (parent.type === 'VariableDeclarator' && parent.init === node && parent.id.type === 'ObjectPattern') {
      return takeApart(use, parent.id);
    }
    if (this.#isAssigned(node)) use.assigned = true;
    else if (onlyTestsPresence(parent, node)) return;
    use.whole = true;
    use.called ||= ('callee' in parent && parent.callee === node) || ('tag' in parent && parent.tag === node);
    this.#compare(use, 'itself', this.#comparedWith(node));
  }

  #member(use: Use, access: MemberExpression): void {
    const name = memberName(access);
    if (name === undefined) {
      use.whole = true;
      let end: AnyNode = access;
      while ((this.#parents.get(end) as MemberExpression).object === end) end = this.#parents.get(end)!;
      use.elementAssigned ||= this.#isAssigned(end);
      return this.#compare(use, 'member', this.#comparedWith(access));
    }
    const call = this.#parents.get(access)!;
    if (SEARCH.test(name) && call.type === 'CallExpression' && call.callee === access) {
      this.#compare(use, 'contents', call.arguments.slice(0, 1));
    }
    this.follow(memberOf(use, name), access);
  }

  #compare(use: Use, of: Comparison['of'], others: readonly AnyNode[]): void {
    for (const against of others.map(this.#operandOf)) if (against) use.comparisons.push({ of, against });
  }

  #comparedWith(node: AnyNode): AnyNode[] {
    const parent = this.#parents.get(node)!;
    if (parent.type === 'BinaryExpression' && /^[!=]==?$/.test(parent.operator)) {
      return [parent.left === node ? parent.right : parent.left];
    }
    if (parent.type === 'SwitchCase') return [(this.#parents.get(parent) as { discriminant: AnyNode }).discriminant];
    if (parent.type !== 'CallExpression' || parent.callee.type !== 'MemberExpression') return [];
    const method = memberName(parent.callee) ?? '';
    if (method === 'is' && parent.arguments.length === 2) return parent.arguments.filter((other) => other !== node);
    return SEARCH.test(method) && parent.arguments[0] === node ? [parent.callee.object] : [];
  }

  #isAssigned(node: AnyNode): boolean {
    const parent = this.#parents.get(node)!;
    switch (parent.type) {
      case 'UpdateExpression':
      case 'ArrayPattern':
      case 'RestElement':
        return true;
      case 'UnaryExpression':
        return parent.operator === 'delete';
      case 'AssignmentExpression':
      case 'AssignmentPattern':
      case 'ForInStatement':
      case 'ForOfStatement':
        return parent.left === node;
      case 'Property':
        return parent.value === node && this.#parents.get(parent)!.type === 'ObjectPattern';
      default:
        return false;
    }
  }
}

function memberOf({ members }: Use, name: string): Use {
  if (!members.has(name)) members.set(name, noUse());
  return members.get(name)!;
}

function takeApart(use: Use, { properties }: ObjectPattern): void {
  for (const property of properties) {
    if (property.type === 'RestElement' || property.computed) {
      use.whole = true;
      continue;
    }
    const { key, value } = property;
    const member = memberOf(use, key.type === 'Identifier' ? key.name : String((key as { value: unknown }).value));
    if (value.type === 'ObjectPattern') takeApart(member, value);
    else member.whole = true;
  }
}

const isNullish = (node: AnyNode): boolean =>
  (node.type === 'Literal' && node.raw === 'null') ||
  (node.type === 'Identifier' && node.name === 'undefined') ||
  (node.type === 'UnaryExpression' && node.operator === 'void');

/** Whether any other object in the place of this one would give the same result. */
function onlyTestsPresence(parent: AnyNode, node: AnyNode): boolean {
  switch (parent.type) {
    case 'IfStatement':
    case 'ConditionalExpression':
      return parent.test === node;
    case 'UnaryExpression':
      return parent.operator === '!';
    case 'LogicalExpression':
      return parent.operator === '&&' && parent.left === node;
    case 'BinaryExpression':
      return /^[!=]==?$/.test(parent.operator) && isNullish(parent.left === node ? parent.right : parent.left);
    default:
      return false;
  }
}
