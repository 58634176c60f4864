import { setTimeout as sleep } from 'node:timers/promises';
import type { Config } from '../config/config.ts';
import { formatDuration } from '../durations.ts';
import { isParked } from '../engines/parking.ts';
import { orUserError, UserError } from '../errors.ts';
import {
  allowanceIn,
  allowancePath,
  LONGEST_REASON,
  listAllowances,
  MOST_NAMESPACES,
  NAMESPACE_NAME,
  toConfigMap,
} from '../installation/allowances.ts';
import { isListed, listProxyPods } from '../installation/pods.ts';
import { configMapPath } from '../installation/records.ts';
import type { KubeApi } from '../kube/api.ts';
import { unlessStatus } from '../kube/errors.ts';
import { resourcePath } from '../objects/kinds.ts';
import type { Raw } from '../objects/schema.ts';
import { allowedIn, hasFailedOver, isHalved, isManaged, skipsProxy } from '../plan/names.ts';
import { allPairs, managedWebhooks, type Pair } from '../plan/source.ts';
import { waitWhile } from '../retry.ts';
import { printable } from '../text.ts';
import { type Allowance, isInForce } from '../verdict/allowance.ts';
import { type Replica, readReplicas } from './replicas.ts';

export interface AllowanceRequest {
  namespaces: string[];
  forMs: number;
  reason: string;
}

const SHORTEST_MS = 1000;
const KEEP_MS = 7 * 86_400_000;
const POLL_MS = 100;
/** Time for an API server to load a mirror that it has stored. */
const LOAD_MS = 500;

/** What can be told without a cluster. */
export function checkAllowanceRequest({ namespaces, forMs, reason }: AllowanceRequest): void {
  const odd = namespaces.find((name) => !NAMESPACE_NAME.test(name));
  if (odd !== undefined)
    throw new UserError(`"${printable(odd)}" is no namespace's name. Name each one in full, with spaces between them.`);
  if (namespaces.length > MOST_NAMESPACES)
    throw new UserError(`an allowance takes at most ${MOST_NAMESPACES} namespaces, not ${namespaces.length}`);
  if (forMs < SHORTEST_MS) throw new UserError('--for must be at least 1s');
  if (reason.trim() === '') throw new UserError('--reason must not be empty');
  if (reason.length > LONGEST_REASON)
    throw new UserError(`--reason takes at most ${LONGEST_REASON} characters, not ${reason.length}`);
}

async function whoAmI(api: KubeApi): Promise<string> {
  type Review = { status: { userInfo: { username: string } } };
  const path = '/apis/authentication.k8s.io/v1/selfsubjectreviews';
  return (await api.request<Review>('POST', path, { body: {} })).body.status.userInfo.username;
}

async function requireNamespace(api: KubeApi, name: string): Promise<void> {
  if (!(await api.get(resourcePath('namespaces', undefined, name))))
    throw new UserError(`namespace ${name} does not exist, so nothing was allowed`);
}

/** The history keeps those that were in force in an outage. */
async function forgetOld(api: KubeApi, config: Config): Promise<void> {
  for (const { id, until } of await listAllowances(api, config))
    if (Date.now() - Date.parse(until) > KEEP_MS) await api.delete(allowancePath(config.namespace, id));
}

export async function grant(
  api: KubeApi,
  config: Config,
  { namespaces, forMs, reason }: AllowanceRequest,
): Promise<Allowance> {
  const { enabled, maxDuration } = config.allow;
  if (!enabled) throw new UserError('allowances are turned off in this installation, by allow.enabled in its config');
  if (forMs > maxDuration)
    throw new UserError(`--for may be at most ${formatDuration(maxDuration)}, by allow.maxDuration in the config`);
  // Both are courtesies, and must not stop someone who has just the rights to allow.
  await Promise.all(namespaces.map((name) => unlessStatus(requireNamespace(api, name), 403)));
  await unlessStatus(forgetOld(api, config), 403);
  const body = toConfigMap(namespaces, forMs, await whoAmI(api), reason);
  const stored = await api.request<Raw<'configmaps'>>('POST', configMapPath(config.namespace), { body });
  return allowanceIn(stored.body, config) as Allowance;
}

/** One that has ended is left as it is. */
export async function revoke(api: KubeApi, config: Config, id: string): Promise<Allowance> {
  const stored = NAMESPACE_NAME.test(id) && (await api.get<Raw<'configmaps'>>(allowancePath(config.namespace, id)));
  const allowance = stored && allowanceIn(stored, config);
  if (!stored || !allowance)
    throw new UserError(`there is no allowance "${printable(id)}". \`blackstart allow --list\` gives their ids.`);
  // By the replicas' clocks it may still be in force.
  if (allowance.revokedBy !== undefined || !isInForce(allowance, Date.now() - 3_600_000)) return allowance;
  const data = { ...stored.data, revokedBy: await whoAmI(api), revokedAt: new Date().toISOString() };
  return allowanceIn(await api.save(configMapPath(config.namespace), { ...stored, data }), config) as Allowance;
}

function replicaLag({ pod, status, error }: Replica, { id }: Allowance, wanted: boolean): string[] {
  if (!status) return [`${pod}: ${error}`];
  return status.allowances.includes(id) === wanted ? [] : [`${pod} has not taken it. See its log.`];
}

/** Why the API server would not send these namespaces' writes to the proxy, which alone applies an allowance. */
function whyPastProxy(pair: Pair, namespaces: readonly string[]): string | undefined {
  const { engine, name, mirror, inPlace } = pair;
  const holder = inPlace ? name : mirror?.metadata.name;
  if (managedWebhooks(pair).some((webhook) => !isParked(webhook) && webhook.failurePolicy !== 'Ignore'))
    return `${name} is not parked, so it refuses writes by itself. Run \`blackstart adopt ${engine.name}\`.`;
  if (hasFailedOver(mirror))
    return `${holder} is in failover, and calls the engine until the proxy works again. See \`blackstart status\`.`;
  if (isHalved(mirror)) return `${holder} sends only lifeline requests to the proxy. See \`blackstart status\`.`;
  if (!mirror || !skipsProxy(mirror) || namespaces.every((each) => allowedIn(mirror).includes(each))) return undefined;
  const advice = isManaged(mirror)
    ? 'It needs the controller: see `blackstart status`'
    : 'It is kept by hand, so add a rule and write it again with `blackstart mirror`';
  return `${holder} still sends these namespaces past the proxy. ${advice}.`;
}

async function mirrorLag(api: KubeApi, config: Config, { namespaces }: Allowance): Promise<string[]> {
  const pairs = allPairs(config, (await api.configurations()).find);
  return pairs.flatMap((pair) => whyPastProxy(pair, namespaces) ?? []);
}

async function lagOf(api: KubeApi, config: Config, allowance: Allowance, wanted: boolean): Promise<string[]> {
  const [replicas, mirrors] = await Promise.all([
    listProxyPods(api, config.namespace).then((pods) => readReplicas(api, config, pods.filter(isListed))),
    wanted ? mirrorLag(api, config, allowance) : [],
  ]);
  const none =
    wanted && replicas.length === 0 ? ['no replica of the proxy is ready, and only a replica can apply it'] : [];
  return [...none, ...replicas.flatMap((each) => replicaLag(each, allowance, wanted)), ...mirrors];
}

/** Waits until the allowance is in force everywhere, or if not `wanted` nowhere. Resolves with what still lags. */
export async function settle(
  api: KubeApi,
  config: Config,
  allowance: Allowance,
  wanted: boolean,
  timeoutMs: number,
): Promise<string[]> {
  const lagging = async (): Promise<string[] | undefined> => {
    const lag = await orUserError(lagOf(api, config, allowance, wanted));
    return lag instanceof UserError ? [lag.message] : lag.length > 0 ? lag : undefined;
  };
  const lag = await waitWhile(lagging, timeoutMs, POLL_MS);
  if (!lag && wanted) await sleep(LOAD_MS);
  return lag ?? [];
}
