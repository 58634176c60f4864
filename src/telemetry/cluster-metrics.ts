import type { Registry } from 'prom-client';
import { SOURCE_PROBLEMS, type SourceStatus } from '../mirror/assess.ts';
import { type Sample, sampledGauge } from './process-metrics.ts';

/** Both processes report these, since either may be the one that is down. */
export function registerSourceMetrics(registry: Registry, sources: () => SourceStatus[]): void {
  const help = '1 while a source webhook configuration or its mirror has this problem.';
  sampledGauge(registry, 'blackstart_mirror_problem', help, ['engine', 'kind', 'source', 'problem'], () =>
    sources().flatMap(({ engine, kind, name, problems }) =>
      SOURCE_PROBLEMS.map((problem): Sample => [{ engine, kind, source: name, problem }, Number(problem in problems)]),
    ),
  );
  const direct = '1 while a mirror has entries that call the engine itself, whose requests the proxy never sees.';
  sampledGauge(registry, 'blackstart_mirror_direct', direct, ['engine', 'kind', 'source'], () =>
    sources().map(({ engine, kind, name, route }) => [{ engine, kind, source: name }, Number(route === 'covered')]),
  );
  const failing = "1 while a mirror's entries call the engine itself, because the proxy is away.";
  sampledGauge(registry, 'blackstart_mirror_failover', failing, ['engine', 'kind', 'source'], () =>
    sources().map(({ engine, kind, name, failover }) => [{ engine, kind, source: name }, Number(failover)]),
  );
}

/** `expiries` gives milliseconds by certificate, and undefined for one that is not in use. */
export function registerCertificateExpiry(
  registry: Registry,
  expiries: () => Record<string, number | undefined>,
): void {
  sampledGauge(
    registry,
    'blackstart_certificate_expiry_timestamp_seconds',
    'When a certificate expires.',
    ['certificate'],
    () =>
      Object.entries(expiries()).flatMap(([certificate, ms]): Sample[] => (ms ? [[{ certificate }, ms / 1000]] : [])),
  );
}
