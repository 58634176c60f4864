export function unique<Item>(items: readonly Item[]): Item[] {
  return [...new Set(items)];
}

/** Those that pass the test, and the others. */
export function partitioned<Item>(items: readonly Item[], test: (item: Item) => unknown): [Item[], Item[]] {
  const groups = groupBy(items, (item) => Boolean(test(item)));
  return [groups.get(true) ?? [], groups.get(false) ?? []];
}

export function groupBy<Item, Key>(items: readonly Item[], keyOf: (item: Item) => Key): Map<Key, [Item, ...Item[]]> {
  const groups = new Map<Key, [Item, ...Item[]]>();
  for (const item of items) append<Key, Item>(groups, keyOf(item), item);
  return groups;
}

/** Computes once for each object. Only for what is no longer changed, such as a snapshot that has been read. */
export function remembering<Key extends object, Value>(compute: (key: Key) => Value): (key: Key) => Value {
  const known = new WeakMap<Key, Value>();
  return (key) => {
    if (!known.has(key)) known.set(key, compute(key));
    return known.get(key) as Value;
  };
}

/** Computes once for arguments that are the same as JSON. */
export function memoized<Args extends unknown[], Value>(compute: (...args: Args) => Value): (...args: Args) => Value {
  const known = new Map<string, Value>();
  return (...args) => {
    const key = JSON.stringify(args);
    if (!known.has(key)) known.set(key, compute(...args));
    return known.get(key) as Value;
  };
}

/** Adds a value to the list under a key. */
export function append<Key, Value>(lists: Map<Key, Value[]>, key: Key, value: Value): void {
  if (!lists.get(key)?.push(value)) lists.set(key, [value]);
}
