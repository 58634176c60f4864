import { createHash } from 'node:crypto';
import type { Config } from '../config/config.ts';
import { KIND_NAMES } from '../objects/kinds.ts';
import { canonical, NAMESPACE_NAME_LABEL, type Webhook, type WebhookConfiguration } from '../objects/webhooks.ts';
import { reachPath } from '../wire/route.ts';
import { MANAGED_LABELS, REACH_CONFIGURATION } from './names.ts';
import { normalize } from './source.ts';
import { clientConfigFor, type ProxyTarget } from './target.ts';

const REACH_LABEL = 'blackstart.io/reach';
/** The API server keeps a connection for each path, so several paths sample several replicas. */
const PATHS_PER_ENGINE = 3;

/** Stands where the other entries have their engine's name. */
const DIRECT_TEST = 'blackstart-direct-test';

const LEASE_CREATES = {
  operations: ['CREATE'],
  apiGroups: ['coordination.k8s.io'],
  apiVersions: ['v1'],
  resources: ['leases'],
};

type ClientConfig = Webhook['clientConfig'];

/** The label follows `tested`, so an answer cannot come through an older entry that the API server still holds. */
function reachEntry(namespace: string, name: string, clientConfig: ClientConfig, tested = clientConfig): Webhook {
  const value = createHash('sha256').update(canonical(tested)).digest('hex').slice(0, 16);
  const entry: Webhook = {
    name: `${name}.reach.blackstart.io`,
    clientConfig,
    rules: [{ ...LEASE_CREATES, scope: 'Namespaced' }],
    namespaceSelector: { matchLabels: { [NAMESPACE_NAME_LABEL]: namespace } },
    objectSelector: { matchLabels: { [REACH_LABEL]: value } },
    sideEffects: 'None',
    admissionReviewVersions: ['v1'],
    timeoutSeconds: 2,
  };
  return normalize(entry, 'mutating');
}

/**
 * The engine is called at a path that it does not serve, so that it evaluates nothing. Should it allow the request all
 * the same, the proxy's answer shows that the API server had loaded these entries.
 */
function directTest(namespace: string, engine: string, { service, caBundle }: ClientConfig, proxy: ProxyTarget) {
  const path = reachPath(engine, PATHS_PER_ENGINE);
  const tested = { caBundle, service: service && { ...service, path } };
  return [
    reachEntry(namespace, `engine.${DIRECT_TEST}.${engine}`, tested),
    reachEntry(namespace, `proxy.${DIRECT_TEST}.${engine}`, clientConfigFor(proxy, path), tested),
  ];
}

/** Matches nothing but specially labelled Leases in the proxy's namespace, so it can block nobody. */
export function reachConfiguration(
  { namespace, engines }: Config,
  target: ProxyTarget,
  direct: ReadonlyMap<string, ClientConfig> = new Map(),
): WebhookConfiguration {
  return {
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: KIND_NAMES.mutating,
    metadata: {
      name: REACH_CONFIGURATION,
      labels: MANAGED_LABELS,
      annotations: { 'admissions.enforcer/disabled': 'true' },
    },
    webhooks: [
      ...engines.flatMap(({ name }) =>
        Array.from({ length: PATHS_PER_ENGINE }, (_, index) =>
          reachEntry(namespace, `${index}.${name}`, clientConfigFor(target, reachPath(name, index))),
        ),
      ),
      ...[...direct].flatMap(([name, clientConfig]) => directTest(namespace, name, clientConfig, target)),
    ],
  };
}

export function reachEntriesOf({ webhooks = [] }: WebhookConfiguration, engine: string): Webhook[] {
  return webhooks.filter(({ name }) => name.split('.')[1] === engine);
}

export function directTestOf({ webhooks = [] }: WebhookConfiguration, engine: string): Webhook | undefined {
  return webhooks.find(({ name }) => name.startsWith(`engine.${DIRECT_TEST}.${engine}.`));
}
