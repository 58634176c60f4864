import { toBase64 } from '../../src/objects/kinds.ts';
import { localService, pod } from '../cluster/support/objects.ts';
import { allows, denies, startEngine } from '../support/engine.ts';
import { ca } from '../support/pki.ts';
import { configuration, parked, webhook } from '../support/webhooks.ts';
import { startCluster, startController, VALIDATING } from './support.ts';

export const since = new Date(Date.now() - 60_000).toISOString();
export const nameIn = ({ review }) => review.request.name;
export const policy = (call) => (nameIn(call) === 'bad' ? denies : allows)(call);
export const verdictsIn = ({ findings }) => Object.fromEntries(findings.map(({ pod, verdict }) => [pod, verdict]));

/** Pods got in unchecked, and a controller starts. Each of `behaviours` is an endpoint of the engine, on a real socket. */
export async function afterAnOutage(behaviours, options = {}) {
  const { pods = ['poison', 'bad', 'good'].map((name) => pod('kube-system', name)), engineKeys } = options;
  const { validating = [{}], mutating = [], namespaceLabels, ...keys } = options.cluster ?? {};
  const engines = await Promise.all([behaviours].flat().map((behave) => startEngine({ behave })));
  const configurations = { validating: ['one'], mutating: ['one'] };
  const cluster = await startCluster({
    engineKeys: { serverName: 'localhost', configurations, ...engineKeys },
    ...keys,
  });
  const { store, config } = cluster;
  const { service } = config.engines[0];
  const source = (all) =>
    configuration(
      'one',
      all.map(({ path, ...fields }) =>
        webhook({
          clientConfig: { service: { ...service, path }, caBundle: toBase64(ca.cert) },
          timeoutSeconds: 1,
          ...parked,
          ...fields,
        }),
      ),
    );
  store.put(VALIDATING, source(validating));
  store.put('mutatingwebhookconfigurations', source(mutating));
  const [front, ...slices] = localService({ ...service, targetPorts: engines.map(({ port }) => port) });
  store.put('services', front);
  for (const slice of slices) store.put('endpointslices', { ...slice, endpoints: [{ addresses: ['127.0.0.1'] }] });
  store.put('namespaces', { metadata: { name: 'kube-system', labels: namespaceLabels } });
  for (const { metadata, ...rest } of pods)
    store.put('pods', { ...rest, metadata: { ...metadata, creationTimestamp: since } });
  const stored = { version: 1, enforcingAt: since, findings: [], omitted: 0 };
  const metadata = { namespace: 'blackstart', name: 'blackstart-sweep' };
  if (options.onRecord !== false)
    store.put('configmaps', { metadata, data: { 'record.json': JSON.stringify(stored) } });
  return {
    cluster,
    engines,
    ...(await startController(cluster)),
    record: () => JSON.parse(store.get('configmaps', metadata.name, metadata.namespace).data['record.json']),
    listings: () => cluster.calls.filter((call) => call.resource === 'pods' && !call.namespace).length,
  };
}
