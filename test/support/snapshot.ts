import { snapshotOfInventory } from '../../src/advice/read/files.ts';
import { Inventory } from '../../src/advice/read/inventory.ts';
import { readInput } from '../../src/manifests/input.ts';

const NO_FILES = await readInput([], () => {});

/** `live` holds what only a cluster can tell. */
export function snapshotOf(objects, live = {}) {
  const inventory = new Inventory('default');
  const origin = { path: '', identity: '', namespaces: [undefined] };
  for (const object of objects.flat(2)) inventory.add({ object, at: 'test' }, origin);
  return { ...snapshotOfInventory(inventory, NO_FILES, { now: Date.now() }), ...live };
}
