import type { Describer } from '../describer.ts';
import { constructorOf, isWeakCollection } from '../../serializer/natives.ts';
import { toBytes, type TypeDescription } from '../../serializer/format.ts';
import { variableSeenBy } from './module-scope.ts';
import { isForeign, hiddenState, isPackagesOwn, weakEntriesOf } from './instances.ts';
import { behaviourOf, idForType, isInternal, isSettled, referenceTo } from './origin.ts';
import { pack } from './packer.ts';
import { notePackagesOfRecords } from './settings.ts';

const settled = new WeakMap<WeakKey, TypeDescription>();

/** The program's own classes are described afresh each time, since what their methods capture may have changed. */
function describe(value: WeakKey): TypeDescription {
  let description = settled.get(value);
  if (description) return description;
  const isPrototype = typeof value === 'object' && !isWeakCollection(value);
  const prototype = isPrototype ? (value as object) : undefined;
  const type = prototype && constructorOf(prototype);
  const subject = `the class ${type?.name ?? 'of a record'} with its records`;
  const packer = pack(value, { subject, type, lenient: true });
  notePackagesOfRecords(packer.allModules);
  const isCopied = prototype && behaviourOf(prototype) && !referenceTo(prototype);
  description = { id: isCopied ? idForType(prototype) : undefined, bytes: toBytes(packer.message()) };
  if (!prototype || referenceTo(prototype) || isSettled(prototype)) settled.set(value, description);
  return description;
}

export const classDescriber: Describer = {
  describe,
  hiddenState,
  weakEntriesOf,
  isForeign,
  isInternal,
  isPackagesOwn,
  variableSeenBy,
};
