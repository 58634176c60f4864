import type { LiveText } from '../config/reload.ts';
import { orNothing, UserError } from '../errors.ts';
import type { KubeApi } from '../kube/api.ts';
import { byName, Watch } from '../kube/watch.ts';
import { resourcePath } from '../objects/kinds.ts';
import type { Raw } from '../objects/schema.ts';

/** The ConfigMaps in the proxy's namespace. */
export const CONFIG_MAP = {
  config: 'blackstart',
  status: 'blackstart-status',
  sweep: 'blackstart-sweep',
  released: 'blackstart-released',
};
/** In the ConfigMap `released`, an engine's own name is the key that says when it was released. */
export const adoptedKey = (engine: string): string => `${engine}.adopted`;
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
  const entries = Object.entries({ ...current?.data, ...keys }).filter(([, value]) => value !== null);
  if (!current && entries.length === 0) return;
  await api.save(configMapPath(namespace), { metadata: { name }, ...current, data: Object.fromEntries(entries) });
}

export class DamagedRecord extends UserError {}

/** A JSON document that the controller keeps in a ConfigMap. */
export async function readRecord<Value>(api: KubeApi, namespace: string, name: string): Promise<Value | undefined> {
  const text = await readKey(api, namespace, name, RECORD_KEY);
  if (text === undefined) return undefined;
  const record = orNothing(() => JSON.parse(text));
  if (record?.version === RECORD_VERSION) return record;
  const damaged = 'is damaged. Delete it, and the controller will start a new one.';
  const newer = `has format ${record?.version}, which this release cannot read. Upgrade it.`;
  throw new DamagedRecord(`ConfigMap ${namespace}/${name} ${record === undefined ? damaged : newer}`);
}

export function writeRecord(api: KubeApi, namespace: string, name: string, value: object): Promise<void> {
  return setKeys(api, namespace, name, { [RECORD_KEY]: JSON.stringify({ version: RECORD_VERSION, ...value }) });
}

/**
 * Follows the ConfigMap that the config file is mounted from. The kubelet takes up to 90 s to pass a change on.
 * It begins when it is first asked, because a watch would keep alive a process that has failed to start.
 */
export function followConfigMap(api: KubeApi, namespace: string, name: string): LiveText {
  let watch: Watch<Raw<'configmaps'>> | undefined;
  return () => {
    watch ??= new Watch(api, configMapPath(namespace), { query: byName(name) });
    return { text: watch.items[0]?.data?.[CONFIG_KEY], inTouch: watch.current };
  };
}
