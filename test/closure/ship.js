import { capture, prepare } from '../../src/closure/index.ts';

export const pack = (value, options) => capture(value, { name: 'the function passed to map()', ...options });

export function load({ bytes, parts }) {
  return prepare(bytes, (id) => parts.find((part) => part.id === id).bytes);
}

/** A copy of the value, rebuilt in this process. */
export const ship = async (value) => (await load(pack(value)))();

export function thrownBy(action) {
  try {
    action();
  } catch (error) {
    return error;
  }
  throw new Error('Nothing was thrown.');
}
