import { toConfigMap } from '../../src/installation/allowances.ts';

/** What the API server holds after `blackstart allow shop --for 1h`, unless `data` says otherwise. */
export function storedAllowance(id, data = {}, createdAt = Date.now()) {
  const made = toConfigMap(['shop'], 3_600_000, 'alice', 'the engine is down');
  const { generateName, labels } = made.metadata;
  const creationTimestamp = new Date(createdAt).toISOString();
  return {
    metadata: { namespace: 'blackstart', name: generateName + id, labels, creationTimestamp },
    data: { ...made.data, ...data },
  };
}
