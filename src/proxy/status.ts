import type { Registry } from 'prom-client';
import { bundleExpiry, certificatesIn, expiryOf, type TlsMaterial } from '../certificates/read.ts';
import type { FailOpenPage } from '../history/store/page.ts';
import type { SourceStatus } from '../plan/assess.ts';
import type { FailOpenCounter } from '../telemetry/fail-open-counter.ts';
import {
  gauge,
  gaugeBy,
  registerCertificateExpiry,
  registerSourceMetrics,
  type Sample,
  sampledGauge,
} from '../telemetry/metrics.ts';
import { compareText } from '../text.ts';
import { isInForce } from '../verdict/allowance.ts';
import { isOpen } from '../verdict/decide.ts';
import { hasEnded } from '../verdict/rule.ts';
import { outageOf } from '../verdict/standing.ts';
import type { Engine } from './engine.ts';
import type { MemoryBudget } from './memory.ts';
import type { FailOpen } from './recorder.ts';
import type { Upstream, Upstreams } from './upstreams.ts';

/** The body of /status. */
export interface ProxyStatus {
  ready: boolean;
  engines: ReturnType<typeof engineStatus>[];
  sources: SourceStatus[];
  /** Newest first. Absent for a caller that may not read names. */
  recentFailOpens?: FailOpen[];
  reloadError?: string;
  configDigest?: string;
  /** The ids of those in force. */
  allowances: string[];
}

function engineStatus({ engine, rules }: Upstream) {
  const { name, canaryMissed } = engine;
  const { state, cause, starting } = engine.standing;
  const outage = outageOf(engine, engine.clock.now());
  const open = outage ? rules.rules.filter((rule) => isOpen(rule, outage) && !hasEnded(rule, Date.now())) : [];
  return {
    name,
    state,
    since: engine.since.toISOString(),
    cause,
    starting,
    canaryMissed,
    endpoints: engine.endpoints.map(({ url, health }) => ({ url, state: health.state, cause: health.fault?.cause })),
    openRules: open.map((rule) => rule.name),
  };
}

export function proxyStatus(
  upstreams: Upstreams,
  ready: boolean,
  { reloadError, configDigest }: Pick<ProxyStatus, 'reloadError' | 'configDigest'>,
  withNames: boolean,
): ProxyStatus {
  const all = [...upstreams.byName.values()];
  const recentFailOpens = withNames
    ? all.flatMap(({ recorder }) => recorder.recent.toReversed()).sort((a, b) => compareText(b.at, a.at))
    : undefined;
  const allowances = upstreams.allowances.filter((each) => isInForce(each, Date.now())).map(({ id }) => id);
  const engines = all.map(engineStatus);
  return { ready, engines, sources: upstreams.sources(), recentFailOpens, reloadError, configDigest, allowances };
}

export function failOpens(
  upstreams: Upstreams,
  { unscraped, nextScrapeAt }: FailOpenCounter,
  ready: boolean,
  run: string | undefined,
  cursor: number,
): FailOpenPage {
  const engines = [...upstreams.byName.values()].map(({ engine: { name, standing, since } }) => ({
    name,
    state: standing.state,
    since: since.toISOString(),
  }));
  return { ...upstreams.journal.page(run, cursor), ready, engines, unscraped, nextScrapeAt };
}

export function registerStateMetrics(
  registry: Registry,
  upstreams: Upstreams,
  budget: MemoryBudget,
  serving: () => TlsMaterial,
): void {
  const engines = () => [...upstreams.byName.values()].map((upstream) => upstream.engine);
  const states = ({ name, standing }: Engine): Sample[] =>
    ['cold', 'healthy', 'down'].map((state) => [{ engine: name, state }, state === standing.state]);
  const seen = "1 for the engine's state as this replica sees it.";
  sampledGauge(registry, 'blackstart_engine_state', seen, ['engine', 'state'], () => engines().flatMap(states));
  const missed = '1 while an endpoint gets traffic without having denied the canary.';
  gaugeBy(registry, 'blackstart_canary_missed', missed, 'engine', () => engines().map((e) => [e.name, e.canaryMissed]));
  gauge(registry, 'blackstart_in_flight_bytes', 'Bytes of requests held in memory.', () => budget.bytes);
  registerSourceMetrics(registry, () => upstreams.sources());
  const leafExpiry = (pem: string | undefined): number | undefined => certificatesIn(pem).map(expiryOf)[0];
  registerCertificateExpiry(registry, () => ({
    serving: leafExpiry(serving().cert),
    'client-ca': bundleExpiry(serving().ca),
    ...Object.fromEntries(
      engines().flatMap(({ name, trust }) => [
        [`engine-ca/${name}`, bundleExpiry(trust.ca)],
        [`engine-client/${name}`, leafExpiry(trust.cert)],
      ]),
    ),
  }));
}
