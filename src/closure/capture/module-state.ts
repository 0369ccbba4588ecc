import { types } from 'node:util';
import type { AnyNode, CallExpression } from 'acorn';
import type { Reference as Mention, Scope, Variable } from 'eslint-scope';
import type { Script } from './scripts.ts';
import { nodesAround } from './surroundings.ts';
import { CHANGING_METHOD, memberName } from './uses.ts';

// Which of a module's variables hold what the module has done since it was loaded, and so differ between processes.

const runsAfterLoading = ({ from }: Mention, { scope }: Variable): boolean =>
  from.variableScope !== scope.variableScope;

export const isReassigned = (variable: Variable): boolean =>
  variable.references.some((mention) => mention.isWrite() && runsAfterLoading(mention, variable));

/** The mention itself, then the nodes around it. */
const outwardsFrom = ({ identifier }: Mention, script: Script): AnyNode[] =>
  nodesAround(script, identifier.range![0]).reverse();

/** Whether one of the module's functions assigns to a member of the value, or adds to it or takes from it. */
export function isChangedInPlace(variable: Variable, script: Script): boolean {
  return variable.references.some((mention) => {
    if (!runsAfterLoading(mention, variable)) return false;
    const nodes = outwardsFrom(mention, script);
    const end = nodes.findIndex(
      (node, i) => i > 0 && !(node.type === 'MemberExpression' && node.object === nodes[i - 1]),
    );
    const [access, user] = [nodes[end - 1]!, nodes[end]!];
    if (access.type !== 'MemberExpression') return false;
    if (user.type === 'CallExpression') return user.callee === access && CHANGING_METHOD.test(memberName(access) ?? '');
    return user.type === 'UpdateExpression' || (user.type === 'AssignmentExpression' && user.left === access);
  });
}

/** Whether one of the module's functions sets members of the value by name, as in settings and unlike in a cache. */
export function isConfigured(variable: Variable, script: Script): boolean {
  return variable.references.some((mention) => {
    if (!runsAfterLoading(mention, variable)) return false;
    const [node, parent, user] = outwardsFrom(mention, script) as [AnyNode, AnyNode, AnyNode];
    if (parent.type === 'CallExpression') return isMerge(parent) && parent.arguments[0] === node;
    const isNamed = parent.type === 'MemberExpression' && !parent.computed;
    return isNamed && user.type === 'AssignmentExpression' && user.left === parent;
  });
}

const isMerge = ({ callee }: CallExpression): boolean =>
  callee.type === 'MemberExpression' && memberName(callee) === 'assign';

export function isComparedByIdentity({ references }: Variable, script: Script): boolean {
  return references.some((mention) => {
    const user = outwardsFrom(mention, script)[1]!;
    return user.type === 'SwitchCase' || (user.type === 'BinaryExpression' && /^[!=]==$/.test(user.operator));
  });
}

/** The variables that are named in the text which gives this one its value. */
export function variablesBehind(variable: Variable): Variable[] {
  const texts = [
    ...variable.defs.filter(({ type }) => type !== 'Parameter').map(({ node }) => node as AnyNode),
    ...variable.references.flatMap(({ writeExpr }) => (writeExpr as AnyNode | null | undefined) ?? []),
  ];
  const isInside = (node: unknown): boolean =>
    texts.some(({ start, end }) => start <= (node as AnyNode).start && (node as AnyNode).end <= end);
  const { references, childScopes }: Scope = variable.scope;
  return [
    ...references.filter(({ identifier }) => isInside(identifier)),
    ...childScopes.filter(({ block }) => isInside(block)).flatMap(({ through }) => through),
  ].flatMap(({ resolved }) => resolved ?? []);
}

/** Whether it is a plain object, an array, a Map or a Set that can change and has something in it. */
export function isFilled(value: unknown): boolean {
  if (typeof value !== 'object' || value === null || types.isProxy(value)) return false;
  if (types.isMap(value) || types.isSet(value)) return value.size > 0;
  if (ArrayBuffer.isView(value) || Object.isFrozen(value)) return false;
  if (Array.isArray(value)) return value.length > 0;
  const prototype = Object.getPrototypeOf(value) as object | null;
  return (prototype === null || Object.getPrototypeOf(prototype) === null) && Reflect.ownKeys(value).length > 0;
}
