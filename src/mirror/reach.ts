import { createHash } from 'node:crypto';
import type { Config } from '../config/config.ts';
import { ApiError, type KubeApi } from '../kube/api.ts';
import { resourcePath } from '../kube/kinds.ts';
import { KIND_NAMES, type Webhook, type WebhookConfiguration } from '../kube/objects.ts';
import { type Reached, readReachMessage } from '../wire/reach.ts';
import { reachPath } from '../wire/route.ts';
import { clientConfigFor, type ProxyTarget } from './build.ts';
import { MANAGED_LABELS, NAMESPACE_NAME_LABEL, REACH_CONFIGURATION } from './names.ts';
import { canonical, normalize } from './source.ts';

const REACH_LABEL = 'blackstart.io/reach';
/** The API server keeps a connection for each path, so several paths sample several replicas. */
const PATHS_PER_ENGINE = 3;

/** What a dry run through the test webhook showed. */
export interface Reach {
  reached: boolean;
  /** Every replica that answered sees the engine healthy. */
  healthy: boolean;
  cause?: string;
  lastAdmittedAt?: string;
}

function entryFor(namespace: string, engine: string, index: number, target: ProxyTarget): Webhook {
  const clientConfig = clientConfigFor(target, reachPath(engine, index));
  // The label follows the target, so an answer cannot come through an older entry that the API server still holds.
  const value = createHash('sha256').update(canonical(clientConfig)).digest('hex').slice(0, 16);
  const entry: Webhook = {
    name: `${index}.${engine}.reach.blackstart.io`,
    clientConfig,
    rules: [
      {
        operations: ['CREATE'],
        apiGroups: ['coordination.k8s.io'],
        apiVersions: ['v1'],
        resources: ['leases'],
        scope: 'Namespaced',
      },
    ],
    namespaceSelector: { matchLabels: { [NAMESPACE_NAME_LABEL]: namespace } },
    objectSelector: { matchLabels: { [REACH_LABEL]: value } },
    sideEffects: 'None',
    admissionReviewVersions: ['v1'],
    timeoutSeconds: 3,
  };
  return normalize(entry, 'mutating');
}

/** Matches nothing but specially labelled Leases in the proxy's namespace, so it can block nobody. */
export function reachConfiguration({ namespace, engines }: Config, target: ProxyTarget): WebhookConfiguration {
  return {
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: KIND_NAMES.mutating,
    metadata: {
      name: REACH_CONFIGURATION,
      labels: MANAGED_LABELS,
      annotations: { 'admissions.enforcer/disabled': 'true' },
    },
    webhooks: engines.flatMap(({ name }) =>
      Array.from({ length: PATHS_PER_ENGINE }, (_, index) => entryFor(namespace, name, index, target)),
    ),
  };
}

async function ask(api: KubeApi, namespace: string, entry: Webhook): Promise<Reached | string> {
  const body = { metadata: { generateName: 'blackstart-reach-', labels: entry.objectSelector?.matchLabels } };
  try {
    await api.request('POST', resourcePath('leases', namespace), {
      body,
      query: { dryRun: 'All' },
      timeoutMs: 5000,
    });
    return 'the API server has not loaded the test webhook yet';
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    return readReachMessage(error.message) ?? error.message.replace(/^.*failed to call webhook: /, '');
  }
}

export async function testReach(
  api: KubeApi,
  namespace: string,
  configuration: WebhookConfiguration,
  engine: string,
): Promise<Reach> {
  const entries = (configuration.webhooks ?? []).filter(({ name }) => name.split('.')[1] === engine);
  if (entries.length === 0)
    return { reached: false, healthy: false, cause: `the controller does not know engine "${engine}" yet` };
  const results = await Promise.all(entries.map((entry) => ask(api, namespace, entry)));
  const failure = results.find((result) => typeof result === 'string');
  if (failure !== undefined)
    return { reached: false, healthy: false, cause: `the API server cannot reach the proxy: ${failure}` };
  const answers = results as Reached[];
  const unwell = answers.find(({ state }) => state !== 'healthy');
  const lastAdmittedAt = answers
    .flatMap((answer) => answer.lastAdmittedAt ?? [])
    .sort()
    .at(-1);
  const cause = unwell && `the proxy finds engine "${engine}" ${unwell.state}: ${unwell.cause}`;
  return { reached: true, healthy: !unwell, cause, lastAdmittedAt };
}
