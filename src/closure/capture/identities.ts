import { types } from 'node:util';
import { Name } from '../compile.ts';
import { chainOf, isNativeCode } from '../natives.ts';
import type { Identities, IdentityTest } from '../parcel.ts';
import { stepTo } from '../trail.ts';
import { analysisOf, Detached, StandIn } from './narrowing.ts';
import { isUsers } from './origin.ts';
import type { Packer } from './packer.ts';
import { CHANGING_METHOD, type Comparison, type Use } from './uses.ts';
import { CopiedGraph, idOf } from './versions.ts';

// The functions of one attempt share their copy of an object, so that `===` holds between them as it does on the driver.
// An object that a function is seen to change stays that function's own, with all that is in it.

/** A collection is taken to be searched for objects if these first few of its members are objects. */
const SAMPLED_MEMBERS = 8;

export function identitiesIn(packer: Packer, root: object, subject: string): Identities | undefined {
  if (packer.written.size === 1) return undefined;
  const graph = new CopiedGraph(packer, root);
  const { changed, compared, comparisons } = new Survey(packer, graph, root, subject);
  const isScratch = (node: object): boolean => isEmptyCollection(node) && !compared.has(node);
  const nodes = [...graph.contents.keys()];
  const unknown = nodes.flatMap((node) => graph.childrenOf(node)).filter((child) => !graph.contents.has(child));
  const unshared = graph.withHolders([root, ...changed, ...unknown, ...nodes.filter(isScratch)]);

  // Only what the program's code names is shared. A part of something unshared may be its state, changed out of sight.
  const named = new Set([root]);
  const shared = new Set<object>();
  for (const node of named) {
    const isNaming = node instanceof StandIn || typeof node === 'function';
    if (!unshared.has(node)) shared.add(node);
    else if (node === root || (isNaming && !changed.has(node)))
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

const isEmptyCollection = (node: object): boolean =>
  Array.isArray(node) ? node.length === 0 : (types.isMap(node) || types.isSet(node)) && node.size === 0;

/** Follows what the text of each function does with its variables, over the values that those have. */
class Survey {
  readonly changed = new Set<object>();
  readonly compared = new Set<object>();
  readonly comparisons: IdentityTest[] = [];
  readonly #packer: Packer;
  readonly #graph: CopiedGraph;
  readonly #subject: string;
  readonly #seen = new Map<object, Set<Use>>();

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
          this.#follow(value, use, name === Name.this || name === Name.privates ? 'this' : name, fn === root);
    }
  }

  #follow(value: unknown, use: Use, path: string, isRoot: boolean): void {
    const node = this.#packer.standIns.get(value) ?? value;
    if (!this.#graph.isCopied(node) || this.#seen.get(node)?.has(use)) return;
    this.#seen.set(node, (this.#seen.get(node) ?? new Set<Use>()).add(use));
    if (use.elementAssigned) this.changed.add(node);
    for (const { of, against } of use.comparisons) {
      const objects = comparedIn(node, of).filter((object) => this.#graph.isCopied(object));
      for (const object of objects) this.compared.add(object);
      if (objects.length === 0) continue;
      const isWithArgument = isRoot && against === 'argument';
      this.comparisons.push({ subject: this.#subject, path, objectIds: [...objects, node].map(idOf), isWithArgument });
    }
    for (const [key, memberUse] of use.members) {
      const { value: member, get } = describe(node, key) ?? {};
      if (memberUse.assigned) this.changed.add(node);
      this.#follow(member, memberUse, path + stepTo(key.replace(/^þ/, '#')), isRoot);
      const method: unknown = get ?? (memberUse.called ? member : undefined);
      if (typeof method !== 'function') continue;
      if (isNativeCode(method) ? CHANGING_METHOD.test(key) : !isUsers(method) && !Object.isFrozen(node))
        this.changed.add(node);
      const receiver = isUsers(method) ? analysisOf(method)?.receiver : undefined;
      if (receiver) this.#follow(value, receiver, path, false);
    }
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
  if (of === 'itself') return [node];
  const found: unknown[] = [];
  for (const member of membersOf(node, of)) if (found.push(member) === SAMPLED_MEMBERS) break;
  return found;
}

function* membersOf(node: object, of: Comparison['of']): Generator<unknown> {
  if (Array.isArray(node)) yield* node;
  else if (types.isMap(node) || types.isSet(node)) yield* node.keys();
  else if (of === 'member' && !ArrayBuffer.isView(node)) {
    for (const key in node) yield Object.getOwnPropertyDescriptor(node, key)?.value;
  }
}
