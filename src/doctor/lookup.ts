import { groupBy } from '../collections.ts';
import type { Slim } from '../kube/schema.ts';
import { selectorMatches } from '../kube/webhook-match.ts';
import type { Snapshot } from './snapshot.ts';

/** Computes once for each object. Only for what is no longer changed, such as a snapshot that has been read. */
export function remembering<Key extends object, Value>(compute: (key: Key) => Value): (key: Key) => Value {
  const known = new WeakMap<Key, Value>();
  return (key) => {
    if (!known.has(key)) known.set(key, compute(key));
    return known.get(key) as Value;
  };
}

type Namespaced = { metadata: { namespace: string } };

const byNamespace = remembering((objects: readonly Namespaced[]) =>
  groupBy(objects, (each) => each.metadata.namespace),
);

/** From one of a snapshot's lists, with no walk through all of it. */
export function within<Item extends Namespaced>(objects: readonly Item[], namespace: string): readonly Item[] {
  return (byNamespace(objects).get(namespace) ?? []) as Item[];
}

export function findService(
  { services }: Snapshot,
  { namespace, name }: { namespace: string; name: string },
): Slim<'services'> | undefined {
  return within(services, namespace).find(({ metadata }) => metadata.name === name);
}

/** A Service with no selector selects nothing. */
export function selects({ spec }: Slim<'services'>, labels: Record<string, string>): boolean {
  return Object.keys(spec.selector).length > 0 && selectorMatches({ matchLabels: spec.selector }, labels);
}
