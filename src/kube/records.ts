import { UserError } from '../errors.ts';
import type { KubeApi } from './api.ts';
import { resourcePath } from './kinds.ts';
import type { Raw } from './schema.ts';

/** The ConfigMaps in the proxy's namespace. */
export const CONFIG_MAP = {
  config: 'blackstart',
  status: 'blackstart-status',
  sweep: 'blackstart-sweep',
  released: 'blackstart-released',
};
/** Of its Deployment, its account and its Lease. */
export const CONTROLLER_NAME = 'blackstart-controller';
export const PROXY_PODS = { labelSelector: 'app.kubernetes.io/name=blackstart,app.kubernetes.io/component=proxy' };
export const CONFIG_KEY = 'config.yaml';
const RECORD_KEY = 'record.json';
const RECORD_VERSION = 1;

export function configMapPath(namespace: string, name?: string): string {
  return resourcePath('configmaps', namespace, name);
}

export async function readKey(api: KubeApi, namespace: string, name: string, key: string): Promise<string | undefined> {
  return (await api.get<Raw<'configmaps'>>(configMapPath(namespace, name)))?.data?.[key];
}

/** Sets keys of a ConfigMap, creating it if need be. A null value removes its key. */
export async function setKeys(
  api: KubeApi,
  namespace: string,
  name: string,
  keys: Record<string, string | null>,
): Promise<void> {
  const current = await api.get<Raw<'configmaps'>>(configMapPath(namespace, name));
  const entries = Object.entries({ ...current?.data, ...keys }).filter(
    (entry): entry is [string, string] => entry[1] !== null,
  );
  if (!current && entries.length === 0) return;
  await api.save<Raw<'configmaps'>>(configMapPath(namespace), {
    metadata: { name },
    ...current,
    data: Object.fromEntries(entries),
  });
}

/** A JSON document that the controller keeps in a ConfigMap. */
export async function readRecord<Value>(api: KubeApi, namespace: string, name: string): Promise<Value | undefined> {
  const text = await readKey(api, namespace, name, RECORD_KEY);
  if (text === undefined) return undefined;
  let record: { version?: number } | null;
  try {
    record = JSON.parse(text);
  } catch {
    throw new UserError(
      `ConfigMap ${namespace}/${name} is damaged. Delete it, and the controller will start a new one.`,
    );
  }
  if (record?.version !== RECORD_VERSION) {
    throw new UserError(
      `ConfigMap ${namespace}/${name} has format ${record?.version}, which this release cannot read. Upgrade it.`,
    );
  }
  return record as Value;
}

export function writeRecord(api: KubeApi, namespace: string, name: string, value: object): Promise<void> {
  return setKeys(api, namespace, name, { [RECORD_KEY]: JSON.stringify({ version: RECORD_VERSION, ...value }) });
}
