import type { Registry } from 'prom-client';
import { bundleExpiry, certificatesIn, expiryOf } from '../certificates/read.ts';
import type { TlsMaterial } from '../config/settings.ts';
import type { SourceStatus } from '../mirror/assess.ts';
import { registerCertificateExpiry, registerSourceMetrics } from '../telemetry/cluster-metrics.ts';
import { type Sample, sampledGauge } from '../telemetry/process-metrics.ts';
import { isInForce } from '../verdict/allowance.ts';
import { isOpen } from '../verdict/decide.ts';
import type { EndpointState } from '../verdict/health.ts';
import { hasEnded } from '../verdict/rule.ts';
import { outageOf } from '../verdict/standing.ts';
import type { EngineStateName } from '../wire/reach.ts';
import type { Intake } from './intake.ts';
import type { JournalPage } from './journal.ts';
import type { Lane, Lanes } from './lanes.ts';
import type { FailOpen } from './recorder.ts';

export interface EngineStatus {
  name: string;
  state: EngineStateName;
  since: string;
  cause?: string;
  starting: boolean;
  canaryMissed: boolean;
  endpoints: { url: string; state: EndpointState; cause?: string }[];
  openRules: string[];
}

/** The body of /status. */
export interface ProxyStatus {
  ready: boolean;
  engines: EngineStatus[];
  sources: SourceStatus[];
  /** Newest first. Absent for a caller that may not read names. */
  recentFailOpens?: FailOpen[];
  reloadError?: string;
  /** Absent from replicas of an earlier release, as is `allowances`. */
  configDigest?: string;
  /** The ids of those in force. */
  allowances?: string[];
}

/** The body of /fail-opens. */
export interface FailOpenPage extends JournalPage {
  ready: boolean;
  engines: Pick<EngineStatus, 'name' | 'state' | 'since'>[];
}

function engineStatus({ engine, rules }: Lane): EngineStatus {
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
  lanes: Lanes,
  ready: boolean,
  { reloadError, configDigest }: Pick<ProxyStatus, 'reloadError' | 'configDigest'>,
  withNames: boolean,
): ProxyStatus {
  const all = [...lanes.byName.values()];
  const recentFailOpens = withNames
    ? all.flatMap(({ recorder }) => recorder.recent.toReversed()).sort((a, b) => b.at.localeCompare(a.at))
    : undefined;
  const allowances = lanes.allowances.filter((each) => isInForce(each, Date.now())).map(({ id }) => id);
  const engines = all.map(engineStatus);
  return { ready, engines, sources: lanes.sources(), recentFailOpens, reloadError, configDigest, allowances };
}

export function failOpens(lanes: Lanes, ready: boolean, run: string | undefined, cursor: number): FailOpenPage {
  const engines = [...lanes.byName.values()].map(({ engine: { name, standing, since } }) => ({
    name,
    state: standing.state,
    since: since.toISOString(),
  }));
  return { ...lanes.journal.page(run, cursor), ready, engines };
}

export function registerStateMetrics(
  registry: Registry,
  lanes: Lanes,
  intake: Intake,
  serving: () => TlsMaterial,
): void {
  const engines = () => [...lanes.byName.values()].map((lane) => lane.engine);
  sampledGauge(
    registry,
    'blackstart_engine_state',
    "1 for the engine's state as this replica sees it.",
    ['engine', 'state'],
    () =>
      engines().flatMap(({ name, standing: { state: current } }) =>
        ['cold', 'healthy', 'down'].map((state): Sample => [{ engine: name, state }, Number(state === current)]),
      ),
  );
  sampledGauge(
    registry,
    'blackstart_canary_missed',
    '1 while an endpoint gets traffic without having denied the canary.',
    ['engine'],
    () => engines().map(({ name, canaryMissed }) => [{ engine: name }, Number(canaryMissed)]),
  );
  sampledGauge(registry, 'blackstart_in_flight_bytes', 'Bytes of requests held in memory.', [], () => [
    [{}, intake.bytes],
  ]);
  registerSourceMetrics(registry, () => lanes.sources());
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
