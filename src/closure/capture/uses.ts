import type { AnyNode, CallExpression, MemberExpression, ObjectPattern } from 'acorn';
import type { Variable } from 'eslint-scope';
import type { Locals, Operand } from './locals.ts';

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
  /** What is done with it under other names. Unlike `members`, this and the lists below may leave things out. */
  readonly aliases: Use[];
  /** What is done with members that the text does not name, as in a loop over them. */
  readonly elements: Use[];
  /** The calls in which it is the function, and those in which it is an argument. */
  readonly calls: Call[];
  readonly passedTo: { readonly call: Call; readonly index: number }[];
}

/** Stands for one call in a function's text. */
export type Call = symbol;

/** A test of identity, as `===`, `switch` and a Set make, against something that may have come from a record. */
export interface Comparison {
  /**
   * The value itself, the value as what a method such as `has` is to find, a member with a computed name, or what such a
   * method would look through.
   */
  readonly of: 'itself' | 'sought' | 'member' | 'contents';
  readonly against: Operand;
}

export const noUse = (): Use => ({
  assigned: false,
  whole: false,
  called: false,
  elementAssigned: false,
  comparisons: [],
  members: new Map(),
  aliases: [],
  elements: [],
  calls: [],
  passedTo: [],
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

const GIVES_ELEMENT = /^(?:at|get|find|findLast)$/;
const VISITS_ELEMENTS = /^(?:every|filter|find|flatMap|forEach|map|some)$/;

/** Follows each mention of a value outwards through the syntax tree, to see what becomes of it. */
export class UseFinder {
  readonly #parents: ReadonlyMap<AnyNode, AnyNode>;
  readonly #locals: Locals;
  readonly #usesOfLocals = new Map<Variable, Use>();
  readonly #calls = new Map<AnyNode, Call>();

  constructor(parents: ReadonlyMap<AnyNode, AnyNode>, locals: Locals) {
    this.#parents = parents;
    this.#locals = locals;
  }

  /** Adds to `use` what happens to the value of `node`. */
  follow(use: Use, node: AnyNode): void {
    const parent = this.#parents.get(node)!;
    if (parent.type === 'ChainExpression') return this.follow(use, parent);
    if (parent.type === 'MemberExpression' && parent.object === node) return this.#member(use, parent);
    if (parent.type === 'VariableDeclarator' && parent.init === node) return this.#bind(use, parent.id);
    if (this.#isAssigned(node)) use.assigned = true;
    else if (onlyTestsPresence(parent, node)) return;
    use.whole = true;
    use.called ||= ('callee' in parent && parent.callee === node) || ('tag' in parent && parent.tag === node);
    this.#compare(use, 'itself', this.#comparedWith(node));
    this.#compare(use, 'sought', this.#searchedFor(node));
    this.#passOn(use, node, parent);
  }

  /** What happens to a value that is given to a parameter, or to another variable or pattern. */
  useOf(pattern: AnyNode): Use {
    const use = noUse();
    this.#bind(use, pattern);
    return use;
  }

  #useOfValue(node: AnyNode): Use {
    const use = noUse();
    this.follow(use, node);
    return use;
  }

  #bind(use: Use, pattern: AnyNode): void {
    if (pattern.type === 'ObjectPattern') return this.#takeApart(use, pattern);
    use.whole = true;
    if (pattern.type === 'AssignmentPattern') use.aliases.push(this.useOf(pattern.left));
    if (pattern.type === 'ArrayPattern')
      use.elements.push(...pattern.elements.flatMap((it) => (it ? this.useOf(it) : [])));
    const variable = this.#locals.variableOf(pattern);
    if (!variable) return;
    if (!this.#usesOfLocals.has(variable)) {
      const local = noUse();
      this.#usesOfLocals.set(variable, local);
      for (const read of this.#locals.readsOf(variable)) this.follow(local, read);
    }
    use.aliases.push(this.#usesOfLocals.get(variable)!);
  }

  #takeApart(use: Use, { properties }: ObjectPattern): void {
    for (const property of properties) {
      if (property.type === 'RestElement' || property.computed) {
        use.whole = true;
        continue;
      }
      const { key, value } = property;
      this.#bind(
        memberOf(use, key.type === 'Identifier' ? key.name : String((key as { value: unknown }).value)),
        value,
      );
    }
  }

  /** Follows a value that is taken whole, for as far as the text tells. */
  #passOn(use: Use, node: AnyNode, parent: AnyNode): void {
    if (mayEvaluateTo(parent, node)) {
      use.aliases.push(this.#useOfValue(parent));
    } else if (parent.type === 'AssignmentExpression' && parent.right === node) {
      use.aliases.push(this.useOf(parent.left));
    } else if (parent.type === 'ForOfStatement' && parent.right === node) {
      const { left } = parent;
      use.elements.push(this.useOf(left.type === 'VariableDeclaration' ? left.declarations[0]!.id : left));
    } else if (parent.type === 'CallExpression') {
      if (!this.#calls.has(parent)) this.#calls.set(parent, Symbol());
      const [call, index] = [this.#calls.get(parent)!, (parent.arguments as AnyNode[]).indexOf(node)];
      if (index < 0) use.calls.push(call);
      else use.passedTo.push({ call, index });
      use.elementAssigned ||= index === 0 && methodOf(parent) === 'assign';
    }
  }

  #member(use: Use, access: MemberExpression): void {
    const name = memberName(access);
    if (name === undefined) {
      use.whole = true;
      use.elementAssigned ||= this.#isAssigned(access);
      use.elements.push(this.#useOfValue(access));
      return this.#compare(use, 'member', [...this.#comparedWith(access), ...this.#searchedFor(access)]);
    }
    const call = this.#parents.get(access)!;
    if (call.type === 'CallExpression' && call.callee === access) {
      const [first] = call.arguments;
      if (SEARCH.test(name)) this.#compare(use, 'contents', call.arguments.slice(0, 1));
      if (GIVES_ELEMENT.test(name)) use.elements.push(this.#useOfValue(call));
      if (VISITS_ELEMENTS.test(name) && first && 'params' in first && first.params[0]) {
        use.elements.push(this.useOf(first.params[0]));
      }
    }
    this.follow(memberOf(use, name), access);
  }

  #compare(use: Use, of: Comparison['of'], others: readonly AnyNode[]): void {
    for (const other of others) {
      const against = this.#locals.operandOf(other);
      if (against) use.comparisons.push({ of, against });
    }
  }

  #comparedWith(node: AnyNode): AnyNode[] {
    const parent = this.#parents.get(node)!;
    if (parent.type === 'BinaryExpression' && /^[!=]==?$/.test(parent.operator)) {
      return [parent.left === node ? parent.right : parent.left];
    }
    if (parent.type === 'SwitchCase') return [(this.#parents.get(parent) as { discriminant: AnyNode }).discriminant];
    if (parent.type === 'ArrayExpression') {
      // As in `[a, b].includes(value)`.
      const call = this.#parents.get(this.#parents.get(parent)!);
      return call?.type === 'CallExpression' && SEARCH.test(methodOf(call)) ? call.arguments.slice(0, 1) : [];
    }
    if (parent.type !== 'CallExpression' || methodOf(parent) !== 'is' || parent.arguments.length !== 2) return [];
    return parent.arguments.filter((other) => other !== node);
  }

  /** The collection in which the value is looked for. */
  #searchedFor(node: AnyNode): AnyNode[] {
    const call = this.#parents.get(node)!;
    const isSought = call.type === 'CallExpression' && call.arguments[0] === node && SEARCH.test(methodOf(call));
    return isSought ? [(call.callee as MemberExpression).object] : [];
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

const methodOf = ({ callee }: CallExpression): string =>
  (callee.type === 'MemberExpression' && memberName(callee)) || '';

const mayEvaluateTo = (parent: AnyNode, node: AnyNode): boolean =>
  parent.type === 'LogicalExpression' ||
  parent.type === 'ConditionalExpression' ||
  (parent.type === 'SequenceExpression' && parent.expressions.at(-1) === node);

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
