import { types } from 'node:util';
import { Name } from '../compile.ts';
import { chainOf, isNativeCode } from '../../serializer/natives.ts';
import type { Identities, IdentityTest } from '../serialized-closure.ts';
import { stepTo } from '../../serializer/path.ts';
import { analysisOf, Detached, StandIn } from './narrowing.ts';
import { isUsers } from './origin.ts';
import type { Packer } from './packer.ts';
import { type Call, CHANGING_METHOD, type Comparison, type Use } from './uses.ts';
import { CopiedGraph, idOf } from './versions.ts';

// The functions of one attempt share their copy of an object, so that `===` holds between them as it does on the driver.
// An object that a function is seen to change stays that function's own, with all that is in it.

/** How many members of a collection are looked at. The rest are assumed to be like them. */
const SAMPLED_MEMBERS = 8;

export function identitiesIn(packer: Packer, root: object, subject: string): Identities | undefined {
  if (packer.written.size === 1) return undefined;
  const graph = new CopiedGraph(packer, root);
  const { changed, compared, comparisons } = new IdentityAnalysis(packer, graph, root, subject);
  const nodes = [...graph.contents.keys()];
  // Code names an empty collection in order to fill it, though that may happen out of sight.
  const scratch = nodes
    .filter(isNaming)
    .flatMap((node) => graph.childrenOf(node))
    .filter((child) => isEmptyCollection(child) && !compared.has(child));
  const unknown = nodes.flatMap((node) => graph.childrenOf(node)).filter((child) => !graph.contents.has(child));
  const unshared = graph.withHolders([root, ...changed, ...unknown, ...scratch]);

  // Only what the program's code names is shared. A part of something unshared may be its state, changed out of sight.
  const named = new Set([root]);
  const shared = new Set<object>();
  for (const node of named) {
    if (!unshared.has(node)) shared.add(node);
    else if (node === root || (isNaming(node) && !changed.has(node)))
      for (const child of graph.childrenOf(node)) named.add(child);
  }
  for (const node of shared) for (const child of graph.childrenOf(node)) shared.add(child);

  const versions = graph.versionsOf(shared);
  return {
    versions: new Map(Array.from(versions, ([node, version]) => [packer.written.get(node)!, version])),
    objects: new Map([...nodes, ...unknown].map((node) => [idOf(node), versions.get(node)])),
    comparisons,
  };
}

/** Whether the program's code names each thing in it. */
const isNaming = (node: object): boolean => node instanceof StandIn || typeof node === 'function';

const isEmptyCollection = (node: object): boolean =>
  Array.isArray(node) ? node.length === 0 : (types.isMap(node) || types.isSet(node)) && node.size === 0;

/** How the program names a value, and whether the text at hand is that of the function which gets the records. */
interface Mention {
  readonly path: string;
  readonly isRoot: boolean;
}

interface Argument {
  readonly value: unknown;
  readonly index: number;
  readonly place: Mention | undefined;
}

/** The parameters of each function that a call may reach, and the captured values that it may be given. */
interface CallSides {
  readonly callees: Set<readonly Use[]>;
  readonly arguments: Argument[];
}

/** Follows what the text of each function does with its variables, over the values that those have. */
class IdentityAnalysis {
  readonly changed = new Set<object>();
  readonly compared = new Set<object>();
  readonly comparisons: IdentityTest[] = [];
  readonly #packer: Packer;
  readonly #graph: CopiedGraph;
  readonly #subject: string;
  readonly #seen = new Map<object, Set<Use>>();
  readonly #calls = new Map<Call, CallSides>();

  constructor(packer: Packer, graph: CopiedGraph, root: object, subject: string) {
    this.#packer = packer;
    this.#graph = graph;
    this.#subject = subject;
    for (const [fn, { site, variables }] of packer.functions) {
      if (variables.some(({ use }) => use.assigned)) this.changed.add(fn);
      // What a package's closure does to the state that it sees is not followed.
      if (site.script.packageFolder) this.changed.add(fn);
      else
        for (const { name, value, use } of variables)
          this.#follow(value, use, {
            path: name === Name.this || name === Name.privates ? 'this' : name,
            isRoot: fn === root,
          });
    }
  }

  #follow(value: unknown, use: Use, place: Mention | undefined): void {
    const node = this.#packer.standIns.get(value) ?? value;
    // A class that is built once for an executor is not copied, nor are its methods.
    const isOwnCode = typeof node === 'function' && !this.#packer.referenced.has(node) && isUsers(node);
    if (!(isOwnCode || this.#graph.isCopied(node)) || this.#seen.get(node)?.has(use)) return;
    this.#seen.set(node, (this.#seen.get(node) ?? new Set<Use>()).add(use));
    if (use.elementAssigned) this.changed.add(node);
    if (place) for (const comparison of use.comparisons) this.#compare(node, comparison, place);
    for (const alias of use.aliases) this.#follow(value, alias, place);
    for (const element of use.elements) {
      for (const member of sampleOf(valuesIn(node))) this.#follow(member, element, undefined);
    }
    this.#followCalls(value, use, place && { ...place, isRoot: false });
    for (const [key, memberUse] of use.members) {
      const { value: member, get } = describe(node, key) ?? {};
      if (memberUse.assigned) this.changed.add(node);
      this.#follow(member, memberUse, place && { ...place, path: place.path + stepTo(key.replace(/^þ/, '#')) });
      const method: unknown = get ?? (memberUse.called ? member : undefined);
      if (typeof method !== 'function') continue;
      if (isNativeCode(method) ? CHANGING_METHOD.test(key) : !isUsers(method) && !Object.isFrozen(node))
        this.changed.add(node);
      const receiver = isUsers(method) ? analysisOf(method)?.receiver : undefined;
      if (receiver) this.#follow(value, receiver, place && { ...place, isRoot: false });
    }
  }

  /** Follows arguments into the program's own functions. Either side of a call may be met first. */
  #followCalls(value: unknown, { calls, passedTo }: Use, place: Mention | undefined): void {
    const enter = (parameters: readonly Use[], argument: Argument): void => {
      const parameter = parameters[argument.index];
      if (parameter) this.#follow(argument.value, parameter, argument.place);
    };
    const isCalled = calls.length > 0 && typeof value === 'function' && isUsers(value);
    const parameters = isCalled ? (analysisOf(value)?.parameters ?? []) : [];
    for (const call of calls.map((it) => this.#sidesOf(it))) {
      call.callees.add(parameters);
      for (const argument of call.arguments) enter(parameters, argument);
    }
    for (const { call, index } of passedTo) {
      const [sides, argument] = [this.#sidesOf(call), { value, index, place }];
      sides.arguments.push(argument);
      for (const callee of sides.callees) enter(callee, argument);
    }
  }

  #sidesOf(call: Call): CallSides {
    if (!this.#calls.has(call)) this.#calls.set(call, { callees: new Set(), arguments: [] });
    return this.#calls.get(call)!;
  }

  #compare(node: object, { of, against }: Comparison, { path, isRoot }: Mention): void {
    const objects = comparedIn(node, of).filter((object) => this.#graph.isCopied(object));
    for (const object of objects) this.compared.add(object);
    if (objects.length === 0) return;
    const isWithArgument = isRoot && against === 'argument';
    this.comparisons.push({ subject: this.#subject, path, objectIds: [...objects, node].map(idOf), isWithArgument });
  }
}

function describe(node: object, key: string): PropertyDescriptor | undefined {
  if (!(node instanceof StandIn)) {
    return chainOf(node).flatMap((link) => Object.getOwnPropertyDescriptor(link, key) ?? [])[0];
  }
  const { value, get } = node.members.get(key)?.descriptor ?? {};
  const method = (part: unknown): never => (part instanceof Detached ? part.method : part) as never;
  return { value: method(value), get: method(get) };
}

/** The value itself, or the first few of the things in it that a comparison may meet. */
function comparedIn(node: object, of: Comparison['of']): unknown[] {
  // A Buffer is searched for the bytes of another.
  if (of === 'sought') return Buffer.isBuffer(node) ? [] : [node];
  if (of === 'itself') return [node];
  if (types.isMap(node)) return sampleOf(node.keys());
  return of === 'member' || Array.isArray(node) || types.isSet(node) ? sampleOf(valuesIn(node)) : [];
}

function sampleOf(values: Iterable<unknown>): unknown[] {
  const found: unknown[] = [];
  for (const value of values) if (found.push(value) === SAMPLED_MEMBERS) break;
  return found;
}

function* valuesIn(node: object): Generator<unknown> {
  if (Array.isArray(node) || types.isMap(node) || types.isSet(node)) yield* node.values();
  else if (!ArrayBuffer.isView(node) && !(node instanceof StandIn)) {
    for (const key in node) yield Object.getOwnPropertyDescriptor(node, key)?.value;
  }
}
