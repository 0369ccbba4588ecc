const values: Record<string, object> = {};
const paths = new Map<unknown, readonly string[]>();

/** Names stagelet's own exports, which travel by name. The driver and the executors register the same names. */
export function registerIntrinsics(added: Record<string, object>): void {
  Object.assign(values, added);
  for (const [name, value] of Object.entries(added)) {
    paths.set(value, [name]);
    for (const [key, { value: member }] of Object.entries(Object.getOwnPropertyDescriptors(value))) {
      if ((typeof member === 'function' || key === 'prototype') && !paths.has(member)) paths.set(member, [name, key]);
    }
  }
}

export function intrinsicAt([name, key]: readonly string[]): unknown {
  const value: unknown = key === undefined ? values[name!] : Reflect.get(values[name!] ?? {}, key);
  if (value === undefined) throw new Error(`'stagelet' has no ${name} here. Use the same version everywhere.`);
  return value;
}

export const intrinsicPath = (value: unknown): readonly string[] | undefined => paths.get(value);
