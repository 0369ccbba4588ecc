import { isBrandCheck } from '../identity.ts';
import { sourceOf } from '../../serializer/natives.ts';
import { Flag } from '../../serializer/format.ts';
import type { Property } from '../../serializer/graph-writer.ts';
import { type ComputedKey, STOP_FIELD } from './classes.ts';
import type { Internals } from './inspector.ts';

export function ownProperties(holder: object, keys: (string | symbol)[] = Reflect.ownKeys(holder)): Property[] {
  return keys.map((key) => [key, Object.getOwnPropertyDescriptor(holder, key)!]);
}

const partsOf = ({ value, get, set }: PropertyDescriptor): unknown[] =>
  get || set ? [get, set].filter(Boolean) : [value];

/** Whether a member is still the method that the text of the class defines under this key. */
export function isFromClassText(classText: string, [key, descriptor]: Property): boolean {
  const name = typeof key === 'symbol' ? `[${key.description}]` : key;
  return (
    !descriptor.enumerable &&
    partsOf(descriptor).every(
      (part) =>
        typeof part === 'function' &&
        part.prototype?.constructor !== part &&
        [name, `get ${name}`, `set ${name}`].includes(part.name) &&
        classText.includes(sourceOf(part)),
    )
  );
}

/** What evaluating its text does not give a function, or its prototype. */
export function addedProperties(holder: object, fn: object, classText: string | undefined): Property[] {
  return ownProperties(holder).filter((property) => {
    const [key, { value, enumerable }] = property;
    if (holder !== fn && key === 'constructor' && value === fn) return false;
    if (holder === fn && (key === 'prototype' || isBrandCheck(value))) return false;
    const given = /^(?:name|length|arguments|caller)$/.test(String(key)) && !enumerable && typeof value !== 'function';
    if (holder === fn && given) return false;
    return classText === undefined || !isFromClassText(classText, property);
  });
}

export function privateProperties({ privateFields }: Internals): Property[] {
  const fields = privateFields.filter(([name]) => name !== STOP_FIELD);
  return fields.map(([name, value], i) => {
    const earlier = fields.slice(0, i).filter(([other]) => other === name).length;
    return [`${earlier}${name}`, { value }, Flag.private];
  });
}

/** The value that a computed key had when the class was defined, if that can still be told. */
export function computedKey(type: object, key: ComputedKey, { scopes }: Internals): unknown {
  if ('variable' in key) return scopes.find(({ object }) => Object.hasOwn(object, key.variable))?.object[key.variable];
  const holder = key.static ? type : (Reflect.get(type, 'prototype') as object);
  const found = ownProperties(holder).find(([, descriptor]) =>
    partsOf(descriptor).some((part) => typeof part === 'function' && sourceOf(part) === key.method),
  );
  // A method that has been replaced since is defined under a key that nothing uses.
  return found?.[0] ?? Symbol.for('stagelet.replaced');
}
