import { pino } from 'pino';
import { Registry } from 'prom-client';
import { onTestFinished } from 'vitest';
import { Controller } from '../../src/controller/controller.ts';
import { toBase64 } from '../../src/objects/kinds.ts';
import { reachReply } from '../../src/wire/reply.ts';
import { refusal, startApiServer } from '../support/api-server.ts';
import { configWith } from '../support/config.ts';
import { sumMetric } from '../support/metrics.ts';
import { ca } from '../support/pki.ts';
import { configuration, webhook } from '../support/webhooks.ts';

export const VALIDATING = 'validatingwebhookconfigurations';

export const deniedBy = (name, message, status = 400) =>
  refusal(status, `admission webhook "${name}" denied the request: ${message}`);

/**
 * A cluster with one engine and its sources. The test plays the proxy: `state` and `reached` are what it says, unless there is
 * a `reachError`, or `interceptTest` gives another reply. `intercept` sees every other call.
 */
export async function startCluster({ sources = ['one'], engineKeys, ...keys } = {}) {
  const server = await startApiServer();
  const engine = { name: 'guard', type: 'gatekeeper', configurations: { validating: sources }, ...engineKeys };
  const config = configWith({
    engines: [engine],
    certificates: { issue: false },
    wake: { enabled: false, maxWait: '1ms' },
    ...keys,
  });
  const clientConfig = { service: config.engines[0].service };
  for (const name of sources) server.store.put(VALIDATING, configuration(name, [webhook({ clientConfig })]));
  const metadata = { namespace: 'blackstart', name: 'blackstart-tls' };
  server.store.put('secrets', { metadata, data: { 'ca.crt': toBase64(ca.cert) } });
  const cluster = { ...server, config, state: 'healthy' };
  server.intercept = (call, proceed) => {
    if (call.resource !== 'leases' || !call.query.has('dryRun')) return cluster.intercept(call, proceed);
    if (cluster.reachError) return refusal(500, cluster.reachError);
    const { response } = JSON.parse(reachReply({}, { state: cluster.state, ...cluster.reached }));
    return cluster.interceptTest?.(call) ?? deniedBy('reach', response.status.message, 403);
  };
  return cluster;
}

/** With a back-off that starts at 1 s, the nth try is due 2^(n-1) - 1 seconds after the first. */
export const mostTriesSince = (start) => Math.log2((performance.now() - start) / 1000 + 1) + 1;

export async function startController(cluster) {
  const registry = new Registry();
  const controller = new Controller(await cluster.connect(), cluster.config, pino({ enabled: false }), registry);
  onTestFinished(() => controller.stop());
  const errors = async (task) => sumMetric(await registry.metrics(), 'blackstart_controller_errors_total', { task });
  return { controller, errors };
}
