import { setTimeout as sleep } from 'node:timers/promises';
import { podWebhooksIn } from '../admission/match.ts';
import { type KubeApi, METADATA_ONLY } from '../kube/api.ts';
import { ApiError, unlessStatus } from '../kube/errors.ts';
import { Evidence, fluxStallOf, isPassing, type Stall } from '../model/stalled.ts';
import { type EndpointSlice, hasReadyEndpoint, type ServiceName, slicesOf } from '../objects/endpoints.ts';
import { KINDS, type KubeObject, resourcePath } from '../objects/kinds.ts';
import type { Raw, Resource } from '../objects/schema.ts';
import type { Configurations, Webhook } from '../objects/webhooks.ts';
import { isEntry } from '../plan/in-place.ts';
import { isDirect } from '../plan/names.ts';
import { isMirror } from '../plan/source.ts';

export const WOKEN_ANNOTATION = 'blackstart.io/woken-at';

const WORKLOADS = ['daemonsets', 'replicasets', 'statefulsets', 'jobs'] as const;
const FLUX = ['kustomizations', 'helmreleases'] as const;
export const FLUX_KINDS = FLUX.map((resource) => KINDS[resource].kind);
export const WAKE_KINDS = [...WORKLOADS.map((resource) => KINDS[resource].kind), ...FLUX_KINDS];

/** Something that a nudge would set going again. */
export interface Stalled extends Stall {
  kind: string;
  namespace: string;
  name: string;
  path: string;
  /** Milliseconds; 0 if it never was. */
  wokenAt: number;
}

function stalled(resource: Resource, { metadata }: KubeObject, stall: Stall): Stalled {
  const { namespace = '', name, annotations } = metadata;
  const wokenAt = Date.parse(annotations?.[WOKEN_ANNOTATION] ?? '') || 0;
  const path = resourcePath(resource, namespace, name);
  return { ...stall, kind: KINDS[resource].kind, namespace, name, path, wokenAt };
}

async function gatherEvidence(api: KubeApi, namespace?: string): Promise<Evidence> {
  const evidence = new Evidence();
  // A list of metadata holds no phase, so the API server sorts the pods.
  const addPods = async (state: 'live' | 'failed', fieldSelector: string): Promise<void> => {
    const options = { query: { fieldSelector }, accept: METADATA_ONLY };
    for await (const pod of api.list<KubeObject>(resourcePath('pods', namespace), options)) evidence.addPod(pod, state);
  };
  const addEvents = async (): Promise<void> => {
    const query = { fieldSelector: 'reason=FailedCreate' };
    for await (const event of api.list<Raw<'events'>>(resourcePath('events', namespace), { query }))
      evidence.addEvent(event);
  };
  await Promise.all([
    addPods('live', 'status.phase!=Succeeded,status.phase!=Failed'),
    addPods('failed', 'status.phase=Failed'),
    addEvents(),
  ]);
  return evidence;
}

/** Workloads that lack pods, except those known to lack them for some reason other than a webhook. */
export async function findStalledWorkloads(api: KubeApi, namespace?: string): Promise<Stalled[]> {
  const evidence = await gatherEvidence(api, namespace);
  const found: Stalled[] = [];
  for (const resource of WORKLOADS) {
    for await (const workload of api.list<Raw<typeof resource>>(resourcePath(resource, namespace))) {
      const typed = { ...workload, kind: KINDS[resource].kind };
      const stall = evidence.stallOf(typed, true) ?? evidence.suspicionOf(typed);
      if (stall && (!stall.message || isPassing(stall.message))) found.push(stalled(resource, workload, stall));
    }
  }
  return found;
}

export async function findStalledFlux(api: KubeApi): Promise<Stalled[]> {
  const found: Stalled[] = [];
  for (const resource of FLUX) {
    // The cluster may not have this part of Flux.
    for (const object of (await unlessStatus(api.listAll<Raw<typeof resource>>(resourcePath(resource)), 404)) ?? []) {
      const stall = fluxStallOf(object);
      if (stall) found.push(stalled(resource, object, stall));
    }
  }
  return found;
}

/** The Services of the webhooks that would change a tenant's new pod, or refuse it by being away. */
export function podWebhookServices(configurations: Configurations): ServiceName[] {
  const services = configurations.all.flatMap(({ kind, object }) => {
    const webhooks = podWebhooksIn(object);
    // Where entries send tenants' pods straight to the engine, they need not wait for the proxy.
    const isProxied = (webhook: Webhook): boolean => !isDirect(webhook) && (isMirror(object) || isEntry(webhook));
    return (webhooks.some(isDirect) ? webhooks.filter((each) => !isProxied(each)) : webhooks)
      .filter(({ failurePolicy }) => kind === 'mutating' || failurePolicy !== 'Ignore')
      .flatMap(({ clientConfig }) => clientConfig.service ?? []);
  });
  return [...new Map(services.map(({ namespace, name }) => [`${namespace}/${name}`, { namespace, name }])).values()];
}

export async function withoutReadyEndpoints(api: KubeApi, services: readonly ServiceName[]): Promise<string[]> {
  const unready: string[] = [];
  for (const service of services) {
    const { path, query } = slicesOf(service);
    if (!hasReadyEndpoint(await api.listAll<EndpointSlice>(path, { query })))
      unready.push(`${service.namespace}/${service.name}`);
  }
  return unready;
}

export interface Woken extends Pick<Stalled, 'kind' | 'namespace' | 'name' | 'webhook' | 'timedOut'> {
  /** Why the nudge was refused, if it was. */
  error?: string;
}

export interface WakeOptions {
  isSystem(namespace: string): boolean;
  flux: boolean;
  perSecond: number;
  maxWaitMs: number;
  /** What was woken after this time, and has not failed since, is not woken again. */
  since: number;
  dryRun?: boolean;
  signal?: AbortSignal;
  waiting(services: string[]): void;
  woke(woken: Woken): void;
}

const WEBHOOK_POLL_MS = 500;

/** Any change to an object queues it at once, past its controller's back-off. The pod template is never touched. */
function annotationsFor(kind: string): Record<string, string> {
  const now = new Date().toISOString();
  return {
    [WOKEN_ANNOTATION]: now,
    ...(FLUX_KINDS.includes(kind) ? { 'reconcile.fluxcd.io/requestedAt': now } : {}),
    // A HelmRelease that has used up its retries needs both, with one value.
    ...(kind === 'HelmRelease' ? { 'reconcile.fluxcd.io/resetAt': now } : {}),
  };
}

export async function nudge(
  api: KubeApi,
  { kind, namespace, name, webhook, timedOut, path }: Stalled,
  options: Pick<WakeOptions, 'signal' | 'dryRun' | 'woke'>,
): Promise<void> {
  options.signal?.throwIfAborted();
  const woken = { kind, namespace, name, webhook, timedOut };
  try {
    if (!options.dryRun) await api.patch(path, { metadata: { annotations: annotationsFor(kind) } });
    options.woke(woken);
  } catch (error) {
    if (!(error instanceof ApiError) || error.status === 0) throw error;
    if (error.status !== 404) options.woke({ ...woken, error: error.message });
  }
}

/** Waits, for a bounded time, so that a woken pod is not refused again and does not miss its sidecar. */
async function waitForWebhooks(api: KubeApi, options: WakeOptions): Promise<void> {
  const deadline = performance.now() + options.maxWaitMs;
  let reported = '';
  for (;;) {
    const unready = await withoutReadyEndpoints(api, podWebhookServices(await api.configurations()));
    if (unready.length > 0 && unready.join() !== reported) options.waiting(unready);
    if (unready.length === 0 || performance.now() >= deadline) return;
    reported = unready.join();
    await sleep(WEBHOOK_POLL_MS, undefined, { signal: options.signal });
  }
}

/** System namespaces go first and at once, with those of the webhooks that all other pods wait for. */
export async function wake(api: KubeApi, options: WakeOptions): Promise<void> {
  const found = [...(await findStalledWorkloads(api)), ...(options.flux ? await findStalledFlux(api) : [])];
  // Failures are recorded to the second, so one in the same second as the last nudge may have come after it.
  const due = found.filter(({ wokenAt, failedAt = 0 }) => wokenAt <= options.since || wokenAt < failedAt + 1000);
  if (due.length === 0) return;
  const hosts = podWebhookServices(await api.configurations()).map(({ namespace }) => namespace);
  const urgent = ({ namespace }: Stalled): boolean => options.isSystem(namespace) || hosts.includes(namespace);
  for (const each of due.filter(urgent)) await nudge(api, each, options);

  const rest = due.filter((each) => !urgent(each));
  if (rest.length > 0) await waitForWebhooks(api, options.dryRun ? { ...options, maxWaitMs: 0 } : options);
  const gapMs = options.dryRun ? 0 : 1000 / options.perSecond;
  for (const each of rest) await Promise.all([nudge(api, each, options), sleep(gapMs)]);
}
