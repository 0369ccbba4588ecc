import type { AnyNode, Function as FunctionNode, Identifier, ObjectPattern, Property } from 'acorn';
import { LruCache } from '../lru-cache.ts';
import type { Outline } from '../outline.ts';
import { parseFunction } from './analyse.ts';
import { childrenOf } from './syntax.ts';
import { memberName } from './uses.ts';

// Which fields of a record a function reads. A field that is missed gives a wrong answer in silence, so only a few forms
// are understood, and any other use of the record means all its fields. Scopes are ignored: whatever has the parameter's
// name counts as the record, which can only add doubt.

/** What a function's own text does with one parameter. */
interface ParameterUse {
  readonly fields: string[];
  /** The calls that it is an argument of. Each callee is a variable that the function does not declare. */
  readonly passedTo: { readonly callee: string; readonly index: number }[];
}

const uses = new LruCache<{ use: ParameterUse | undefined }>(1024);

/** The fields that a function may read of the argument at an index, or undefined if it may read any. */
export function fieldsRead(outline: Outline | undefined, index = 0): Set<string> | undefined {
  const fields = new Set<string>();
  const followed = new Map<Outline, Set<number>>();
  const pending = [{ outline, index }];
  for (const { outline, index } of pending) {
    if (!outline) return undefined;
    if (followed.get(outline)?.has(index)) continue;
    followed.set(outline, new Set(followed.get(outline)).add(index));
    const { use } = uses.get(`${index}:${outline.source}`, () => ({ use: useOfParameter(outline.source, index) }));
    if (!use) return undefined;
    for (const field of use.fields) fields.add(field);
    for (const call of use.passedTo)
      pending.push({ outline: outline.captured.get(call.callee)?.outline, index: call.index });
  }
  // What a record inherits, such as `hasOwnProperty` or `__proto__`, may lead to any field.
  return [...fields].some((field) => field in Object.prototype) ? undefined : fields;
}

/** The name that a property of a pattern takes from its object, unless that is computed. */
export function keyOf(property: ObjectPattern['properties'][number]): string | undefined {
  if (property.type === 'RestElement' || property.computed) return undefined;
  const { key } = property;
  return key.type === 'Identifier' ? key.name : String((key as { value: unknown }).value);
}

/** Whether an identifier is the name of a property, rather than of a variable. */
function namesProperty(node: AnyNode, parent: AnyNode): boolean {
  if (parent.type === 'MemberExpression') return parent.property === node && !parent.computed;
  return parent.type === 'Property' && parent.key === node && parent.value !== node && !(parent as Property).computed;
}

function useOfParameter(source: string, index: number): ParameterUse | undefined {
  const { root } = parseFunction(source);
  if (!('params' in root)) return undefined;
  const parents = new Map<AnyNode, AnyNode>();
  const nodes: AnyNode[] = [root];
  for (const node of nodes) {
    if (node.type === 'WithStatement' || (node.type === 'Identifier' && /^(?:arguments|eval)$/.test(node.name)))
      return undefined;
    for (const child of childrenOf(node)) {
      parents.set(child, node);
      nodes.push(child);
    }
  }
  const mentionsOf = ({ name }: Identifier): AnyNode[] =>
    nodes.filter(
      (node) => node.type === 'Identifier' && node.name === name && !namesProperty(node, parents.get(node)!),
    );

  function isCalled(node: AnyNode): boolean {
    const parent = parents.get(node)!;
    if (parent.type === 'ChainExpression') return isCalled(parent);
    return ('callee' in parent && parent.callee === node) || ('tag' in parent && parent.tag === node);
  }

  const use: ParameterUse = { fields: [], passedTo: [] };
  function addFields(names: readonly (string | undefined)[]): boolean {
    use.fields.push(...names.filter((name) => name !== undefined));
    return !names.includes(undefined);
  }
  const addPattern = (pattern: AnyNode): boolean =>
    pattern.type === 'ObjectPattern' && addFields(pattern.properties.map(keyOf));

  /** Adds what one mention of the record does with it, and says whether that is understood. */
  function addMention(node: AnyNode): boolean {
    const parent = parents.get(node)!;
    // A method would get the record as `this`.
    if (parent.type === 'MemberExpression')
      return parent.object === node && !isCalled(parent) && addFields([memberName(parent)]);
    if (parent.type === 'VariableDeclarator') return parent.init === node && addPattern(parent.id);
    if (parent.type !== 'CallExpression' || parent.callee === node || parent.callee.type !== 'Identifier') return false;
    use.passedTo.push({ callee: parent.callee.name, index: (parent.arguments as AnyNode[]).indexOf(node) });
    // A name that is only ever called has no declaration here.
    return mentionsOf(parent.callee).every(isCalled) && parent.arguments.every(({ type }) => type !== 'SpreadElement');
  }

  const { params } = root as FunctionNode;
  if (params.slice(0, index + 1).some(({ type }) => type === 'RestElement')) return undefined;
  const parameter = params[index]?.type === 'AssignmentPattern' ? params[index].left : params[index];
  if (!parameter) return use;
  const isUnderstood =
    parameter.type === 'Identifier'
      ? mentionsOf(parameter).every((node) => node === parameter || addMention(node))
      : addPattern(parameter);
  return isUnderstood ? use : undefined;
}
