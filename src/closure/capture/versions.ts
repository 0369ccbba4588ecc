import { types } from 'node:util';
import { chainOf, kindOfPrototype, NATIVES } from '../../serializer/natives.ts';
import { TRAVEL } from '../serialized-closure.ts';
import { isSimpleArray } from '../../serializer/graph-writer.ts';
import { Detached, MAX_REMEMBERED_VALUES, StandIn } from './narrowing.ts';
import type { Packer } from './packer.ts';

// An object keeps its version from one capture to the next for as long as nothing in it, at any depth, has changed.

/** Stands for an object without keeping it alive. */
class Version {
  static #count = 0;
  readonly number = Version.#count++;
  /** What the object held: primitives, and the versions of other objects. */
  contents: readonly unknown[] = [];
}

const ids = new WeakMap<WeakKey, Version>();
const latest = new WeakMap<object, Version>();

/** The id of an object, which unlike its version stays the same when the object changes. */
function tokenOf(object: object): Version {
  if (!ids.has(object)) ids.set(object, new Version());
  return ids.get(object)!;
}

export const idOf = (object: object): number => tokenOf(object).number;

/** A stand-in is made for one capture, so its history is kept beside its original's. */
const historyKey = (node: object): object => (node instanceof StandIn ? tokenOf(node.original) : node);

/** The objects that a packer copied, as a graph. */
export class CopiedGraph {
  /** What each holds directly. An object that is too large is left out. */
  readonly contents = new Map<object, unknown[]>();
  readonly #packer: Packer;

  constructor(packer: Packer, root: object) {
    this.#packer = packer;
    let room = MAX_REMEMBERED_VALUES;
    // Breadth first, so that a large table leaves room for the small objects beside it.
    const queue = new Set([root]);
    for (const node of queue) {
      const isOpaque = TRAVEL in node || packer.inBulk.has(node) || sizeOf(node) > room;
      const contents = isOpaque ? undefined : this.#contentsOf(node);
      if (!contents || contents.length > room) continue;
      room -= contents.length;
      this.contents.set(node, contents);
      for (const child of this.childrenOf(node)) queue.add(child);
    }
  }

  isCopied(value: unknown): value is object {
    if (Object(value) !== value) return false;
    const { written, referenced, functions, inputs } = this.#packer;
    if (!written.has(value) || referenced.has(value)) return false;
    return typeof value !== 'function' || functions.has(value) || inputs.has(value);
  }

  childrenOf(node: object): object[] {
    return (this.contents.get(node) ?? []).filter((value) => this.isCopied(value));
  }

  /** These nodes, and all that hold one of them at any depth. */
  withHolders(nodes: Iterable<object>): Set<object> {
    const holders = new Map<object, object[]>();
    for (const node of this.contents.keys()) {
      for (const child of this.childrenOf(node)) {
        if (!holders.has(child)) holders.set(child, []);
        holders.get(child)!.push(node);
      }
    }
    const found = new Set(nodes);
    for (const node of found) for (const holder of holders.get(node) ?? []) found.add(holder);
    return found;
  }

  /** Gives each node its version. Whatever a node holds must be among them too. */
  versionsOf(nodes: ReadonlySet<object>): Map<object, number> {
    const remembered = (node: object): unknown[] =>
      this.contents.get(node)!.map((value) => {
        if (this.isCopied(value)) return latest.get(historyKey(value));
        return Object(value) === value ? tokenOf(value as object) : value;
      });
    const hasChanged = (node: object): boolean => {
      const [before, now] = [latest.get(historyKey(node))?.contents, remembered(node)];
      return before?.length !== now.length || now.some((value, i) => !Object.is(value, before[i]));
    };
    const changed = [...this.withHolders([...nodes].filter(hasChanged))].filter((node) => nodes.has(node));
    for (const node of changed) latest.set(historyKey(node), new Version());
    for (const node of changed) latest.get(historyKey(node))!.contents = remembered(node);
    return new Map(Array.from(nodes, (node) => [node, latest.get(historyKey(node))!.number]));
  }

  #contentsOf(node: object): unknown[] {
    const { functions, inputs, privates, standIns } = this.#packer;
    const contents: unknown[] = [...(inputs.get(node) ?? [])];
    const addProperty = (key: unknown, { value, get, set }: PropertyDescriptor): unknown =>
      contents.push(key, get ?? value, ...(set ? [set] : []));
    for (const { value } of functions.get(node)?.variables ?? []) contents.push(value);
    if (node instanceof StandIn) {
      for (const [key, { descriptor }] of node.members) addProperty(key, descriptor);
    } else if (ArrayBuffer.isView(node)) {
      contents.push(
        node.buffer,
        node.byteOffset,
        node.byteLength,
        textOf(node.buffer, node.byteOffset, node.byteLength),
      );
      // Only a subclass travels with further properties.
      const keys = kindOfPrototype(Object.getPrototypeOf(node) as object) ? [] : Reflect.ownKeys(node);
      for (const key of keys.slice((node as Uint8Array).length))
        addProperty(key, Object.getOwnPropertyDescriptor(node, key)!);
    } else if (Array.isArray(node) && Object.getPrototypeOf(node) === Array.prototype && isSimpleArray(node)) {
      for (const element of node) contents.push(element);
    } else if (!(node instanceof Detached)) {
      contents.push(Object.getPrototypeOf(node), stateOf(node));
      for (const key of Reflect.ownKeys(node)) addProperty(key, Object.getOwnPropertyDescriptor(node, key)!);
      for (const [key, descriptor] of privates.get(node) ?? []) addProperty(key, descriptor);
      if (types.isMap(node)) Map.prototype.forEach.call(node, (value, key) => contents.push(key, value));
      if (types.isSet(node)) Set.prototype.forEach.call(node, (value) => contents.push(value));
    }
    const { holders, constantTypes } = this.#packer;
    // A class can change while its methods and its prototype stay the same objects, as when it captured a variable.
    for (const value of holders.size + constantTypes.size > 0 ? contents : []) {
      if (holders.has(value) && !this.isCopied(value)) contents.push(holders.get(value));
      if (constantTypes.has(value)) contents.push(constantTypes.get(value));
    }
    return standIns.size === 0 ? contents : contents.map((value) => standIns.get(value) ?? value);
  }
}

function sizeOf(node: object): number {
  if (Array.isArray(node)) return node.length;
  if (types.isMap(node) || types.isSet(node)) return node.size;
  return ArrayBuffer.isView(node) || types.isArrayBuffer(node) ? node.byteLength : 0;
}

const textOf = (buffer: ArrayBufferLike, offset?: number, length?: number): string =>
  Buffer.from(buffer, offset, length).toString('latin1');

/** What a built-in object keeps outside its properties. */
function stateOf(node: object): string | undefined {
  if (types.isArrayBuffer(node)) return textOf(node);
  const kind = chainOf(Object.getPrototypeOf(node) as object | null)
    .map(kindOfPrototype)
    .find(Boolean);
  return /^(?:Date|RegExp|URL|URLSearchParams)$/.test(kind ?? '')
    ? String(NATIVES[kind!]!.state!(node as never))
    : undefined;
}
