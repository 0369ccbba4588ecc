interface Table<Key, Value> {
  get(key: Key): Value | undefined;
  set(key: Key, value: Value): unknown;
}

/** The value that a map or a weak map has for a key. If it has none, it is given the one that `create` makes. */
export function getOrInsert<Key, Value>(table: Table<Key, Value>, key: Key, create: () => NoInfer<Value>): Value {
  const known = table.get(key);
  if (known !== undefined) return known;
  const value = create();
  table.set(key, value);
  return value;
}
