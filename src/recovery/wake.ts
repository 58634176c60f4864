import { setTimeout as sleep } from 'node:timers/promises';
import { ApiError, type KubeApi } from '../kube/api.ts';
import { Configurations } from '../kube/configurations.ts';
import { FLUX_KINDS, findStalledFlux, findStalledWorkloads, type Stalled, WOKEN_ANNOTATION } from './search.ts';
import { podWebhookServices, withoutReadyEndpoints } from './webhooks.ts';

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

async function nudge(
  api: KubeApi,
  { kind, namespace, name, webhook, timedOut, path }: Stalled,
  options: WakeOptions,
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
    const unready = await withoutReadyEndpoints(api, podWebhookServices(await Configurations.read(api)));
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
  const hosts = podWebhookServices(await Configurations.read(api)).map(({ namespace }) => namespace);
  const urgent = ({ namespace }: Stalled): boolean => options.isSystem(namespace) || hosts.includes(namespace);
  for (const each of due.filter(urgent)) await nudge(api, each, options);

  const rest = due.filter((each) => !urgent(each));
  if (rest.length > 0) await waitForWebhooks(api, options.dryRun ? { ...options, maxWaitMs: 0 } : options);
  const gapMs = options.dryRun ? 0 : 1000 / options.perSecond;
  for (const each of rest) await Promise.all([nudge(api, each, options), sleep(gapMs)]);
}
