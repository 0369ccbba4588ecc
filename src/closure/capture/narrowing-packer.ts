import { types } from 'node:util';
import { intrinsicPath } from '../../serializer/intrinsics.ts';
import { STAYS } from '../../serializer/graph-writer.ts';
import { TRAVEL } from '../serialized-closure.ts';
import { revived } from '../closure-reader.ts';
import { madeFrom } from '../recipes.ts';
import { Op, USUAL } from '../../serializer/format.ts';
import { type Bulks, onlyLooksUp, type WrittenBulk } from './bulk-writer.ts';
import { importedExport } from './imported-exports.ts';
import { MAX_REMEMBERED_VALUES, type Member, Narrowed, type Narrowing, propertiesOf, StandIn } from './narrowing.ts';
import { referenceTo } from './origin.ts';
import { isModuleLike } from './references.ts';
import type { Use } from './uses.ts';
import { ValuePacker } from './value-packer.ts';
import { Unsendable, Pointer, recipe } from './variables.ts';

/** Writes stand-ins for the objects of which only some members are read, and large collections in bulk. */
export abstract class NarrowingPacker extends ValuePacker {
  /** By the object that each stands for. */
  readonly standIns = new Map<unknown, StandIn>();
  /** Whether an object has turned out to be needed whole after all, so that the capture must start again. */
  hasWidened = false;
  /** The innermost object around a refused value whose getters the driver could run instead. */
  readable: object | undefined;
  /** The collections that were written in bulk. */
  readonly inBulk = new Map<unknown, WrittenBulk>();
  readonly #narrowing: Narrowing;
  readonly #bulks: Bulks | undefined;

  constructor(subject: string, isLenient: boolean, narrowing: Narrowing, bulks?: Bulks) {
    super(subject, isLenient);
    this.#narrowing = narrowing;
    this.#bulks = bulks;
  }

  override writeAll(value: unknown): void {
    super.writeAll(value);
    // An object in a collection must stay the same object as it is anywhere else.
    const others = [this.written, this.standIns, ...[...this.inBulk.values()].map(({ objects }) => objects)];
    for (const [collection, { objects }] of this.inBulk) {
      if (others.some((other) => other !== objects && overlap(objects, other))) this.#unbulk(collection as object);
    }
  }

  protected override visit(given: unknown): void {
    if (given instanceof Narrowed && this.#lookup(given)) return;
    const value = given instanceof Narrowed ? this.#narrow(given) : given;
    const standIn = this.standIns.size > 0 ? this.standIns.get(value) : undefined;
    if (standIn && !standIn.isWhole) this.#widen(standIn.original);
    if (this.inBulk.size > 0 && this.inBulk.get(value)?.bulk.isLookup) this.#unbulk(value as object);
    super.visit(standIn ?? value);
  }

  protected override special(value: object | symbol): boolean {
    if (value instanceof StandIn) return this.emit(value, Op.object, this.shape([]), USUAL);
    if (!isNamespace(value) || referenceTo(value)) {
      if (super.special(value)) return true;
      const written = this.#bulks?.takesAll ? this.#bulks.of(value as object) : undefined;
      return written !== undefined && this.#emitBulk(value as object, written);
    }
    // Its exports are getters in all but name, so even the whole of it is written as a stand-in.
    const standIn = new StandIn(value, true);
    this.standIns.set(value, standIn);
    this.#extend(standIn, this.#narrowing.exportsOf(value));
    return this.special(standIn);
  }

  protected onRefusal(holders: unknown[]): void {
    const { hasGetters, readEarly } = this.#narrowing;
    this.readable ??= holders
      .map((holder) => (holder instanceof StandIn ? holder.original : holder) as object)
      .find((holder) => hasGetters.has(holder) && !readEarly.has(holder));
  }

  /** The stand-in that is enough for this use of a value, if there is one. */
  protected standInFor(value: unknown, use: Use): StandIn | undefined {
    const found = Object(value) === value ? this.#narrow(new Narrowed(value as object, use, 'any')) : undefined;
    return found instanceof StandIn ? found : undefined;
  }

  /** Writes a large Map or Set in which keys are only looked up, and says whether it did. */
  #lookup({ value, use, mode }: Narrowed): boolean {
    if (!this.#bulks || this.#bulks.takesAll || mode !== 'any' || !onlyLooksUp(value, use)) return false;
    if (this.has(value)) return this.repeat(value);
    const written = isCopied(value, true) ? this.#bulks.of(value) : undefined;
    // The functions of an attempt share a smaller one, with all that it holds and all that holds it.
    if (!written || written.valueCount <= MAX_REMEMBERED_VALUES) return false;
    return this.#emitBulk(value, written);
  }

  #emitBulk(collection: object, written: WrittenBulk): true {
    this.inBulk.set(collection, written);
    return this.emit(collection, Op.bulk, written.bulk);
  }

  #unbulk(collection: object): void {
    this.#bulks!.refuse(collection);
    this.hasWidened = true;
  }

  #widen(object: object): void {
    this.#narrowing.whole.add(object);
    this.hasWidened = true;
  }

  #narrow({ value, use, mode }: Narrowed): unknown {
    const known = this.standIns.get(value);
    if (known?.uses.has(use) || known?.isWhole) return known;
    const isModule = !this.has(value) && isModuleLike(value);
    const mayNarrow = !this.has(value) && (known || ((isModule || mode !== 'module') && isCopied(value)));
    const members = mayNarrow ? this.#narrowing.membersOf(value, use, isModule) : undefined;
    if (!members) return mode === 'privates' ? recipe('privates', value) : value;
    const standIn = known ?? new StandIn(value, false);
    this.standIns.set(value, standIn);
    standIn.uses.add(use);
    if (!isModule || members.some((member) => member.use.assigned)) this.noteMutable();
    this.#extend(standIn, members);
    return standIn;
  }

  #extend(standIn: StandIn, members: readonly Member[]): void {
    const fresh = members.filter((member) => {
      const uses = standIn.members.get(member.key)?.uses ?? new Set<Use>();
      const isNew =
        uses.size === 0 || (!uses.has(member.use) && Object(member.descriptor.value) === member.descriptor.value);
      standIn.members.set(member.key, { descriptor: member.descriptor, uses: uses.add(member.use) });
      // One function may put in place what another calls, and that may read anything.
      if ([...uses].some(({ called }) => called) && [...uses].some(({ assigned }) => assigned)) {
        this.#widen(standIn.original);
      }
      return isNew;
    });
    this.later(() => this.patch(standIn, propertiesOf(fresh)));
  }
}

type Keyed = ReadonlySet<unknown> | ReadonlyMap<unknown, unknown>;

function overlap(a: Keyed, b: Keyed): boolean {
  if (a.size > b.size) return overlap(b, a);
  for (const key of a.keys()) if (b.has(key)) return true;
  return false;
}

/** Whether it is a module's exports, in a form whose members cannot be copied as they are. */
function isNamespace(value: object | symbol): value is object {
  if (typeof value !== 'object') return false;
  const isTagged = Object.getPrototypeOf(value) === null && Symbol.toStringTag in value;
  return (isTagged || types.isProxy(value)) && isModuleLike(value);
}

/** Whether an object would be copied if it were not narrowed. */
function isCopied(value: object, isCollection = false): boolean {
  if (value instanceof Unsendable || value instanceof Pointer) return false;
  if (intrinsicPath(value) || madeFrom.has(value) || revived.has(value) || importedExport(value)) return false;
  // A package's namespace has many exports, and a task is to load no more of the package than it uses.
  if (types.isModuleNamespaceObject(value) || types.isProxy(value)) return true;
  // Where stagelet is linked or bundled, the methods of its own classes look like the program's, and would be followed.
  if (!isCollection && intrinsicPath(Object.getPrototypeOf(value))) return false;
  return !(STAYS in value) && !(TRAVEL in value) && !referenceTo(value);
}
