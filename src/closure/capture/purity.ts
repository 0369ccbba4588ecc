import type { AnyNode } from 'acorn';
import { type Code, fromBytes, type Message, Op, type Tokens } from '../../serializer/format.ts';
import type { Handle, SerializedClosure } from '../serialized-closure.ts';
import { childrenOf, parseLoosely, scopesOf } from './syntax.ts';
import { memberName } from './uses.ts';

// A function is pure if it changes nothing and its result follows from its arguments, so that nobody can tell where, in
// what order or how often it is called. Only what is listed here counts as pure. Methods are known by their names alone.

const words = (list: string): ReadonlySet<string> => new Set(list.trim().split(/\s+/));

const CONSTANTS = words('undefined NaN Infinity');
const FUNCTIONS = words(`
  Array BigInt Boolean Date Error Map Number RangeError Set String TypeError
  decodeURIComponent encodeURIComponent isFinite isNaN parseFloat parseInt`);
const NAMESPACES = words('Array Date JSON Math Number Object String');
const METHODS = words(`
  abs acos asin atan atan2 cbrt ceil cos exp floor fround hypot imul log log10 log2 max min pow round sign sin sqrt tan trunc
  at charAt charCodeAt codePointAt concat endsWith exec fromCharCode includes indexOf lastIndexOf localeCompare match
  normalize padEnd padStart repeat replace replaceAll slice split startsWith substring test toLowerCase toUpperCase trim
  trimEnd trimStart entries every filter find findIndex findLast flat flatMap from fromEntries get has hasOwn isArray join
  keys map reduce some toReversed toSorted values isFinite isInteger isNaN isSafeInteger parse parseFloat parseInt
  stringify toFixed toISOString toString getDate getDay getFullYear getHours getMinutes getMonth getTime getUTCDate
  getUTCDay getUTCFullYear getUTCHours getUTCMinutes getUTCMonth`);
/** The operations of a token stream that bring in code whose text is not at hand. */
const FOREIGN: ReadonlySet<unknown> = new Set([Op.type, Op.reference, Op.recipe, Op.missing]);

/** Whether every function in a closure is pure. `isConstant` tells that of a handle, such as a broadcast. */
export function isPure(closure: SerializedClosure, isConstant: (handle: Handle) => boolean): boolean {
  const { bytes, parts, handles, identities } = closure;
  // A shuffle would put a copy in the place of the object that it looks for.
  if (identities?.comparisons.length || !handles.every(isConstant)) return false;
  const { pieces, functions = [] } = fromBytes<Message>(bytes);
  const tokensOf = (piece: Message['pieces'][number]): Tokens =>
    Array.isArray(piece)
      ? piece
      : fromBytes(typeof piece === 'string' ? parts.find(({ id }) => id === piece)!.bytes : piece);
  return [...new Set(functions)].every(isPureCode) && pieces.every((piece) => isPlain(tokensOf(piece)));
}

/** A captured regular expression may remember where it last matched. */
const isPlain = (tokens: Tokens): boolean =>
  tokens.every((token, at) => token !== null || !(FOREIGN.has(tokens[at + 1]) || tokens[at + 2] === 'RegExp'));

function isPureCode({ text, method, names }: Code): boolean {
  let program;
  try {
    program = parseLoosely(method ? `({${text}\n})` : `(${text}\n)`);
  } catch {
    return false;
  }
  const parents = new Map<AnyNode, AnyNode>();
  const nodes: AnyNode[] = [program];
  for (const node of nodes) {
    for (const child of childrenOf(node)) {
      parents.set(child, node);
      nodes.push(child);
    }
  }
  return (
    nodes.every(isPureNode) &&
    scopesOf(program).globalScope!.through.every((reference) => {
      const node = reference.identifier as unknown as AnyNode & { name: string };
      return !reference.isWrite() && (names.includes(node.name) || isPureGlobal(node, parents.get(node)!));
    })
  );
}

function isPureGlobal(node: AnyNode & { name: string }, parent: AnyNode): boolean {
  if (parent.type === 'MemberExpression' && parent.object === node) {
    const member = memberName(parent) ?? '';
    return NAMESPACES.has(node.name) && (METHODS.has(member) || /^[A-Z][A-Z\d_]*$/.test(member));
  }
  // Called in any other way, it tells the time.
  if (node.name === 'Date') return parent.type === 'NewExpression' && parent.arguments.length > 0;
  return CONSTANTS.has(node.name) || FUNCTIONS.has(node.name);
}

const namesMember = (node: AnyNode): boolean => node.type === 'MemberExpression' || childrenOf(node).some(namesMember);

function isPureNode(node: AnyNode): boolean {
  switch (node.type) {
    case 'AssignmentExpression':
    case 'ForInStatement':
    case 'ForOfStatement':
      return !namesMember(node.left);
    case 'UpdateExpression':
      return !namesMember(node.argument);
    case 'UnaryExpression':
      return node.operator !== 'delete';
    case 'CallExpression':
    case 'NewExpression':
      // A name is that of a listed global, or of a function whose own text is checked.
      return node.callee.type === 'MemberExpression'
        ? METHODS.has(memberName(node.callee) ?? '')
        : node.callee.type === 'Identifier';
    case 'ClassDeclaration':
    case 'ClassExpression':
    case 'ImportExpression':
    case 'TaggedTemplateExpression':
    case 'WithStatement':
      return false;
    default:
      return true;
  }
}
