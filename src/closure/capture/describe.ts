import type { Describer } from '../describer.ts';
import { constructorOf } from '../natives.ts';
import { toBytes, type TypeDescription } from '../tape.ts';
import { hiddenState, idForType, isInternal, isSettled, referenceToObject } from './origin.ts';
import { pack } from './packer.ts';
import { firstFunctionIn } from './references.ts';

const settled = new WeakMap<object, TypeDescription>();

/** The program's own classes are described afresh each time, since what their methods capture may have changed. */
function describe(prototype: object): TypeDescription {
  let description = settled.get(prototype);
  if (description) return description;
  const type = constructorOf(prototype);
  const subject = `the class ${type?.name ?? 'of a record'} with its records`;
  const bytes = toBytes(pack(prototype, { subject, type, lenient: true }).message());
  const member = type ?? firstFunctionIn(prototype);
  description = { id: member && !referenceToObject(prototype, member) ? idForType(prototype) : undefined, bytes };
  if (isSettled(prototype)) settled.set(prototype, description);
  return description;
}

export const classDescriber: Describer = { describe, hiddenState, isInternal };
