import { sourceOf } from '../../serializer/natives.ts';
import { type Internals, internalsOf, readAhead } from './inspector.ts';
import { addedProperties } from './members.ts';
import { filledLate } from './references.ts';

const found = new WeakMap<object, { readonly keys: number; readonly members: object | undefined }>();

/**
 * An object with the members that the prototype of a package's class may lack on an executor. A package that makes its classes with one
 * function, and their methods with another, may fill a prototype only when the first instance is made. An executor that
 * is sent an instance has perhaps made none.
 */
export function lateMembersOf(prototype: object, type: object): object | undefined {
  const keys = Reflect.ownKeys(prototype).length;
  if (found.get(prototype)?.keys !== keys) {
    const around = callsAround(internalsOf(type));
    const members = around.length > 0 ? addedProperties(prototype, type, sourceOf(type)) : [];
    const functions = members
      .flatMap(([, { value, get, set }]) => [value, get, set])
      .filter((it) => typeof it === 'function');
    readAhead(functions);
    const isLate = functions.some((fn) => callsAround(internalsOf(fn)).some((call) => !around.includes(call)));
    if (isLate) filledLate.add(prototype);
    found.set(prototype, {
      keys,
      members: isLate ? Object.defineProperties({}, Object.fromEntries(members)) : undefined,
    });
  }
  return found.get(prototype)!.members;
}

/** The named functions in whose calls a function was made. The function around a whole module has no name. */
const callsAround = ({ scopes }: Internals): string[] =>
  scopes.map(({ description }) => description).filter((description) => description.startsWith('Closure ('));
