import { unique } from '../collections.ts';
import { isDirect } from '../plan/names.ts';
import { wake, withoutReadyEndpoints } from '../recovery/wake.ts';
import { compileGlobs } from '../verdict/rule.ts';
import type { EngineRoute, TermContext } from './enforcement.ts';
import type { Task } from './loop.ts';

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
function directRoute({ api, view, tester }: TermContext): EngineRoute & { refresh(): Promise<void> } {
  let lookAt = 0;
  const route = { answering: false, setbacks: 0, refresh };
  async function refresh(): Promise<void> {
    const proxyAway = [...tester.latest.values()].some(({ reached }) => !reached);
    if (proxyAway && performance.now() < lookAt) return;
    const direct = proxyAway ? view.pairs.filter(({ mirror }) => mirror?.webhooks?.some(isDirect)) : [];
    const services = unique(direct.flatMap(({ engine }) => engine.service ?? []));
    lookAt = services.length > 0 ? performance.now() + ENDPOINTS_POLL_MS : 0;
    route.answering = services.length > 0 && (await withoutReadyEndpoints(api, services)).length === 0;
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
    return POLL_MS;
  };
}
