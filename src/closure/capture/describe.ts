import type { Describer } from '../describer.ts';
import { constructorOf } from '../natives.ts';
import { toBytes, type TypeDescription } from '../tape.ts';
import { behaviourOf, hiddenState, idForType, isInternal, isSettled, referenceToObject } from './origin.ts';
import { pack } from './packer.ts';

const settled = new WeakMap<object, TypeDescription>();

/** The program's own classes are described afresh each time, since what their methods capture may have changed. */
function describe(prototype: object): TypeDescription {
  let description = settled.get(prototype);
  if (description) return description;
  const type = constructorOf(prototype);
  const subject = `the class ${type?.name ?? 'of a record'} with its records`;
  const bytes = toBytes(pack(prototype, { subject, type, lenient: true }).message());
  const member = behaviourOf(prototype);
  description = { id: member && !referenceToObject(prototype, member) ? idForType(prototype) : undefined, bytes };
  if (isSettled(prototype)) settled.set(prototype, description);
  return description;
}

export const classDescriber: Describer = { describe, hiddenState, isInternal };
