import type { Config } from '../config/config.ts';
import { formatDuration, parseDuration } from '../durations.ts';
import type { KubeApi } from '../kube/api.ts';
import { Watch } from '../kube/watch.ts';
import type { Raw } from '../objects/schema.ts';
import { compareText, printable } from '../text.ts';
import type { Allowance } from '../verdict/allowance.ts';
import { configMapPath } from './records.ts';

type ConfigMap = Raw<'configmaps'>;

/** The chart's admission policy checks the author of every ConfigMap that has it. */
const LABEL = 'blackstart.io/allowance';
const NAME_PREFIX = 'blackstart-allow-';
const FORMAT = '1';
const query = { labelSelector: LABEL };

export const MOST_NAMESPACES = 20;
export const LONGEST_REASON = 300;
/** The newest count. */
export const MOST_ALLOWANCES = 100;
export const NAMESPACE_NAME = /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/;

export function allowancePath(namespace: string, id: string): string {
  return configMapPath(namespace, NAME_PREFIX + id);
}

/** It holds a length and no end, so that only the API server's clock says when it began. */
export function toConfigMap(namespaces: readonly string[], forMs: number, author: string, reason: string): object {
  return {
    metadata: { generateName: NAME_PREFIX, labels: { [LABEL]: 'true' } },
    data: { version: FORMAT, namespaces: namespaces.join(','), for: formatDuration(forMs), author, reason },
  };
}

/** Anyone who may write the namespace can make one by hand, so every limit is applied here. */
export function allowanceIn({ metadata, data = {} }: ConfigMap, { allow }: Config): Allowance | undefined {
  const { version, author, reason, revokedBy, revokedAt = '' } = data;
  const namespaces = data.namespaces?.split(',') ?? [];
  const from = Date.parse(metadata.creationTimestamp ?? '');
  const forMs = parseDuration(data.for ?? '');
  const named = namespaces.length > 0 && namespaces.length <= MOST_NAMESPACES;
  if (version !== FORMAT || !metadata.name.startsWith(NAME_PREFIX) || !from || !forMs || !author || !reason)
    return undefined;
  if (!named || !namespaces.every((each) => NAMESPACE_NAME.test(each))) return undefined;
  const end = from + Math.min(forMs, allow.maxDuration);
  const until = revokedBy === undefined ? end : Math.min(end, Math.max(from, Date.parse(revokedAt) || end));
  return {
    id: metadata.name.slice(NAME_PREFIX.length),
    namespaces,
    author: printable(author),
    reason: printable(reason, LONGEST_REASON),
    from: new Date(from).toISOString(),
    until: new Date(until).toISOString(),
    revokedBy: revokedBy === undefined ? undefined : printable(revokedBy),
  };
}

/** Oldest first, and with those that have ended. */
export function allowancesIn(configMaps: readonly ConfigMap[], config: Config): Allowance[] {
  return configMaps
    .flatMap((each) => allowanceIn(each, config) ?? [])
    .sort((a, b) => compareText(a.from, b.from))
    .slice(-MOST_ALLOWANCES);
}

export async function listAllowances(api: KubeApi, config: Config): Promise<Allowance[]> {
  return allowancesIn(await api.listAll<ConfigMap>(configMapPath(config.namespace), { query }), config);
}

export function watchAllowances(api: KubeApi, namespace: string, changed: () => void): Watch<ConfigMap> {
  return new Watch(api, configMapPath(namespace), { query, changed });
}
