import { unique } from '../collections.ts';
import { TICK_MS } from '../durations.ts';
import { isDirect } from '../plan/names.ts';
import { wake, withoutReadyEndpoints } from '../recovery/wake.ts';
import { compileGlobs } from '../verdict/rule.ts';
import type { EngineRoute, TermContext } from './enforcement.ts';
import type { Task } from './loop.ts';

/** How long an engine's ready endpoints are taken on trust. Missing ones are looked for at every poll. */
const ENDPOINTS_POLL_MS = 2000;
const POLL_MS = 500;
/** A second pass catches what failed again, say on a proxy replica that recovered a moment later. */
const SECOND_PASS_MS = 10_000;
/** A new leader does not repeat what the last one did within this time. */
const HANDOVER_MS = 60_000;

/**
 * Whether direct entries can be served while the proxy is out of reach. Nobody probes the engines then, so their ready
 * endpoints are the only sign. With the proxy in reach it says no, and costs nothing.
 */
function directRoute({ api, config, view, tester }: TermContext) {
  let lookAt = 0;
  let isFirstLook = true;
  const route = { answering: false, setbacks: 0, awaitsEndpoints: false, refresh };

  /** A first test that is still out may be waiting on dropped packets. Only a canary makes its answer worth that wait. */
  function isProxyAway(): boolean {
    if (tester.latest.size > 0) return [...tester.latest.values()].some(({ reached }) => !reached);
    return !isFirstLook && !config.engines.some(({ canary }) => canary);
  }

  async function refresh(): Promise<void> {
    const proxyAway = isProxyAway();
    isFirstLook = false;
    if (proxyAway && route.answering && performance.now() < lookAt) return;
    const direct = proxyAway ? view.pairs.filter(({ mirror }) => mirror?.webhooks?.some(isDirect)) : [];
    const services = unique(direct.flatMap(({ engine }) => engine.service ?? []));
    lookAt = performance.now() + ENDPOINTS_POLL_MS;
    route.answering = services.length > 0 && (await withoutReadyEndpoints(api, services)).length === 0;
    route.awaitsEndpoints = services.length > 0 && !route.answering;
    if (!route.answering) route.setbacks++;
  }
  return route;
}

function pass({ api, config, log, metrics, signal, records }: TermContext, since: number): Promise<void> {
  const covered = config.rules.filter((rule) => !rule.resources).flatMap((rule) => rule.namespaces ?? []);
  log.info('looking for stalled workloads');
  return wake(api, {
    ...config.wake,
    maxWaitMs: config.wake.maxWait,
    isSystem: compileGlobs(['kube-system', ...covered]),
    since,
    signal,
    waiting: (services) => log.info({ services }, 'waiting for webhooks before waking'),
    woke: ({ name: objectName, error, ...rest }) => {
      metrics.woken.inc({ kind: rest.kind, result: error ? 'refused' : 'woken' });
      if (error) log.warn({ ...rest, objectName, cause: error }, 'could not wake');
      else log.info({ ...rest, objectName }, 'woke');
      if (!error) records.woken.push(`${rest.kind} ${rest.namespace}/${objectName}`);
    },
  });
}

/** Makes the next of the passes that are due since one route to the engines last failed. */
function passesAfter(route: EngineRoute, context: TermContext): () => Promise<void> {
  const isEnforcing = context.enforcement.wait(route);
  let due = { setbacks: 0, since: Date.now() - HANDOVER_MS, passes: 2, notBefore: 0 };
  return async () => {
    if (route.setbacks !== due.setbacks) due = { setbacks: route.setbacks, since: Date.now(), passes: 2, notBefore: 0 };
    if (due.passes === 0 || performance.now() < due.notBefore || !(await isEnforcing())) return;
    await pass(context, due.since);
    due = { ...due, passes: due.passes - 1, notBefore: performance.now() + SECOND_PASS_MS };
  };
}

/**
 * Wakes once policy is in force after an outage, and once on taking the lead, since an outage may have gone unseen.
 * Tenants whose requests go straight to the engine are not kept waiting for the proxy.
 */
export function wakeAfterOutages(context: TermContext): Task {
  const direct = directRoute(context);
  const steps = [direct.refresh, passesAfter(context.enforcement, context), passesAfter(direct, context)];
  return async () => {
    for (const step of steps) await step();
    return direct.awaitsEndpoints ? TICK_MS : POLL_MS;
  };
}
