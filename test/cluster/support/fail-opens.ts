import { expect } from 'vitest';
import type { Json } from './api.ts';
import type { Cluster } from './cluster.ts';
import { startPrometheus } from './prometheus.ts';

/** The calls that failed open, as the audit log has them: those that the API server admitted alone, and the proxy's. */
export function auditedFailOpens(cluster: Cluster): { alone: number; byProxy: number } {
  const keys = cluster
    .auditEvents()
    .filter(({ stage }) => stage !== 'ResponseStarted')
    .flatMap(({ annotations }) => Object.keys(annotations ?? {}));
  const count = (pattern: RegExp) => keys.filter((key) => pattern.test(key)).length;
  return { alone: count(/^failed-open\./), byProxy: count(/\/failed-open$/) };
}

/**
 * Starts a Prometheus that has seen nothing so far, and scrapes only Blackstart. Resolves with a way to ask by how much
 * the counter has risen for these reasons, which is `increase()` without its guess at the time since the last scrape.
 */
export async function watchFromNow(cluster: Cluster, discovery: Json) {
  const prometheus = await startPrometheus(cluster, { ...discovery, scrape_interval: '3s' }, 0);
  await expect.poll(() => prometheus.ask('min(up)')).toEqual([1]);
  const risen = async (reasons: string): Promise<number | undefined> => {
    const series = `blackstart_fail_open_total{reason=~"${reasons}"}[1h]`;
    return (await prometheus.ask(`sum(max_over_time(${series}) - min_over_time(${series}))`))[0];
  };
  return { ...prometheus, risen };
}
