import type { AnyNode, Function as FunctionNode } from 'acorn';
import {
  type ComparisonOperator,
  type Condition,
  type Constant,
  type FieldTest,
  leavesOf,
  type Outline,
} from '../outline.ts';
import { parseFunction } from './analyse.ts';
import { keyOf } from './fields-read.ts';
import { memberName } from './uses.ts';

const OPAQUE: Condition = { kind: 'opaque' };

/** Each comparison, with the one that means the same when its sides change places. */
const MIRRORED: Readonly<Record<ComparisonOperator, ComparisonOperator>> = {
  '<': '>',
  '<=': '>=',
  '>': '<',
  '>=': '<=',
  '==': '==',
  '!=': '!=',
  '===': '===',
  '!==': '!==',
};

/** The dates that mean the same in every time zone. */
const UTC_DATE = /^\d{4}-\d\d-\d\d(?:T[\d:.]+Z)?$/;

const conditions = new WeakMap<Outline, Condition>();

/** What a filter's function asks of a record. It must be one expression, after any destructuring of the record. */
export function conditionOf(outline: Outline | undefined): Condition {
  if (!outline) return OPAQUE;
  if (!conditions.has(outline)) conditions.set(outline, new ConditionReader(outline).read());
  return conditions.get(outline)!;
}

class ConditionReader {
  readonly #outline: Outline;
  /** What the names that the function declares stand for. */
  readonly #locals = new Map<string, 'record' | 'function' | { field: string }>();
  #hasCapturedDate = false;

  constructor(outline: Outline) {
    this.#outline = outline;
  }

  read(): Condition {
    const { root } = parseFunction(this.#outline.source);
    const answer = 'params' in root ? this.#answerOf(root as FunctionNode) : undefined;
    const condition = answer ? this.#condition(answer) : OPAQUE;
    // An opaque part might change the date between one record and the next.
    return this.#hasCapturedDate && leavesOf(condition).includes(OPAQUE) ? OPAQUE : condition;
  }

  /** The expression that the function returns, if all that comes before it only gives names to fields. */
  #answerOf({ id, params, body, async, generator }: FunctionNode): AnyNode | undefined {
    if (async || generator || params.length !== 1) return undefined;
    if (id) this.#locals.set(id.name, 'function');
    const [parameter] = params as [AnyNode];
    if (parameter.type === 'Identifier') this.#locals.set(parameter.name, 'record');
    else if (!this.#takeApart(parameter)) return undefined;
    if (body.type !== 'BlockStatement') return body;
    const isNaming = (statement: AnyNode): boolean =>
      statement.type === 'VariableDeclaration' &&
      statement.declarations.every(({ id, init }) => init && this.#localOf(init) === 'record' && this.#takeApart(id));
    const last = body.body.at(-1);
    return last?.type === 'ReturnStatement' && body.body.slice(0, -1).every(isNaming)
      ? (last.argument ?? undefined)
      : undefined;
  }

  #takeApart(pattern: AnyNode): boolean {
    if (pattern.type !== 'ObjectPattern') return false;
    return pattern.properties.every((property) => {
      const field = keyOf(property);
      if (field === undefined || property.type !== 'Property' || property.value.type !== 'Identifier') return false;
      this.#locals.set(property.value.name, { field });
      return true;
    });
  }

  #localOf(node: AnyNode): 'record' | 'function' | { field: string } | undefined {
    return node.type === 'Identifier' ? this.#locals.get(node.name) : undefined;
  }

  /** Whether a node names the standard global of that name. */
  #isGlobal(node: AnyNode, name: string): boolean {
    return (
      node.type === 'Identifier' && node.name === name && !this.#locals.has(name) && !this.#outline.captured.has(name)
    );
  }

  #condition(node: AnyNode): Condition {
    if (node.type === 'LogicalExpression' && node.operator !== '??')
      return { kind: node.operator, left: this.#condition(node.left), right: this.#condition(node.right) };
    if (node.type === 'UnaryExpression' && node.operator === '!')
      return { kind: '!', operand: this.#condition(node.argument) };
    if (node.type !== 'BinaryExpression' || !(node.operator in MIRRORED)) return this.#field(node) ?? OPAQUE;
    const operator = node.operator as ComparisonOperator;
    return (
      this.#comparison(node.left, operator, node.right) ??
      this.#comparison(node.right, MIRRORED[operator], node.left) ??
      OPAQUE
    );
  }

  #comparison(left: AnyNode, operator: ComparisonOperator, right: AnyNode): FieldTest | undefined {
    const test = this.#field(left);
    const other = test && this.#constant(right);
    return other && { ...test, against: { operator, constant: other.constant } };
  }

  #field(node: AnyNode): FieldTest | undefined {
    if (node.type === 'ChainExpression') return this.#field(node.expression);
    if (node.type === 'CallExpression' && this.#isGlobal(node.callee, 'Number') && node.arguments.length === 1) {
      const test = this.#field(node.arguments[0]!);
      return test && { ...test, asNumber: true };
    }
    const local = this.#localOf(node);
    const isMember = node.type === 'MemberExpression' && this.#localOf(node.object) === 'record';
    const field = isMember ? memberName(node) : typeof local === 'object' ? local.field : undefined;
    return field === undefined ? undefined : { kind: 'field', field, asNumber: false };
  }

  #constant(node: AnyNode): { constant?: Constant } | undefined {
    switch (node.type) {
      case 'Literal':
        return node.regex ? undefined : { constant: node.value as Constant };
      case 'UnaryExpression': {
        const value = node.argument.type === 'Literal' ? node.argument.value : undefined;
        if (typeof value !== 'number' && typeof value !== 'bigint') return undefined;
        return node.operator === '-' ? { constant: -value } : node.operator === 'void' ? {} : undefined;
      }
      case 'NewExpression': {
        const [text, ...others] = node.arguments.map((each) => each.type === 'Literal' && each.value);
        const isDate = this.#isGlobal(node.callee, 'Date') && others.length === 0;
        return isDate && typeof text === 'string' && UTC_DATE.test(text) ? { constant: new Date(text) } : undefined;
      }
      case 'Identifier': {
        if (this.#isGlobal(node, 'undefined')) return {};
        const held = this.#locals.has(node.name) ? undefined : this.#outline.captured.get(node.name);
        this.#hasCapturedDate ||= held?.constant instanceof Date;
        return held && 'constant' in held ? held : undefined;
      }
      default:
        return undefined;
    }
  }
}
