/**
 * A `Map` for large values that come and go quickly, such as the actors of short tasks.
 *
 * When V8 rebuilds a `Map`'s table, the old one keeps its entries and points to the new. So until a full collection, one
 * table in the old generation keeps alive every value that came after it, and each is copied twice. Here such a table holds
 * only boxes, which are emptied on deletion.
 */
export class TurnoverMap<Key extends string | number, Value extends object> {
  readonly #boxes = new Map<Key, { value: Value | undefined }>();

  get size(): number {
    return this.#boxes.size;
  }

  get(key: Key): Value | undefined {
    return this.#boxes.get(key)?.value;
  }

  set(key: Key, value: Value): void {
    this.#boxes.set(key, { value });
  }

  delete(key: Key): void {
    const box = this.#boxes.get(key);
    if (box) box.value = undefined;
    this.#boxes.delete(key);
  }

  keys(): Iterable<Key> {
    return this.#boxes.keys();
  }

  *values(): Generator<Value> {
    for (const { value } of this.#boxes.values()) yield value!;
  }
}
