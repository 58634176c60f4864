// Builds one variant's cluster, and checks that it is what it claims to be.
import { calico } from '../../test/cluster/support/add-ons.ts';
import type { Json } from '../../test/cluster/support/api.ts';
import { helmApply, succeeded, waitForRoute } from '../../test/cluster/support/blackstart.ts';
import type { Cluster, ClusterOptions } from '../../test/cluster/support/cluster.ts';
import { apiServerPort } from '../../test/cluster/support/components.ts';
import {
  type EngineOptions,
  engineNames,
  installEngine,
  tryForbiddenPod,
  waitForEnforcement,
} from '../../test/cluster/support/engine.ts';
import { tenants } from '../../test/cluster/support/morning.ts';
import { dropUnservedClusterIps, hostAddress } from '../../test/cluster/support/network.ts';
import { addNodes, isReady } from '../../test/cluster/support/nodes.ts';
import { waitFor } from '../../test/cluster/support/processes.ts';
import type { Variant } from './variants.ts';

export const TENANT_NAMESPACE = 'shop';
const SYSTEM_NAMESPACES = ['kube-system', calico.namespace];

const ENGINE: Record<Variant['setUp'], EngineOptions> = {
  none: { policies: {} },
  exempt: { excludeNamespaces: [engineNames.namespace, ...SYSTEM_NAMESPACES] },
  blackstart: {},
  host: {},
};

const PRESETS = ['core', 'calico'];

/** The chart's, if the set-up has it. */
function valuesOf({ setUp }: Variant): Json {
  if (setUp === 'blackstart') return { config: { presets: PRESETS } };
  if (setUp !== 'host') return undefined;
  return {
    config: { presets: PRESETS, kubernetes: { apiServer: `https://${hostAddress}:${apiServerPort}` } },
    proxy: { hostNetwork: true, replicas: 1 },
  };
}

const FAILED_CALL: Record<Variant['dialling'], RegExp> = {
  endpoints: /failed calling webhook.*no endpoints available/,
  dropped: /failed calling webhook.*(deadline exceeded|timeout exceeded|i\/o timeout)/i,
};

export function clusterOptions({ dialling }: Variant): Partial<ClusterOptions> {
  return {
    controllerManager: true,
    scheduler: true,
    aggregatorRouting: dialling === 'endpoints',
    // With no nodes the scheduler retries a pod every 10 s, and a new node does not cut that wait short. It would add
    // up to 10 s to any morning, by chance.
    schedulerConfig: { podMaxBackoffSeconds: 1 },
  };
}

export async function install(cluster: Cluster, variant: Variant): Promise<void> {
  if (variant.dialling === 'dropped') await dropUnservedClusterIps();
  await addNodes(cluster);
  await cluster.createNamespace(TENANT_NAMESPACE);
  await installEngine(cluster, ENGINE[variant.setUp]);
  const values = valuesOf(variant);
  if (values) succeeded(await helmApply(cluster, values, '--wait'));
  await checkDay(cluster, variant);
  await cluster.apply(tenants);
  await waitFor('the tenants to run', async () => {
    const pods = await cluster.api.list(`/api/v1/namespaces/${TENANT_NAMESPACE}/pods`);
    return pods.filter(isReady).length === tenants.length;
  });
}

/** The engine denies a forbidden pod in exactly the namespaces that the set-up covers. */
export async function checkDay(cluster: Cluster, variant: Variant): Promise<void> {
  if (valuesOf(variant)) {
    for (const name of ['blackstart', 'blackstart-controller'])
      await cluster.waitForRollout('deployment', 'blackstart', name);
    await waitForRoute(cluster, 'covered');
  }
  const all = [TENANT_NAMESPACE, ...SYSTEM_NAMESPACES];
  const covered = { none: [], exempt: [TENANT_NAMESPACE], blackstart: all, host: all }[variant.setUp] as string[];
  for (const namespace of all) {
    if (covered.includes(namespace)) await waitForEnforcement(cluster, namespace);
    else {
      const { status, body } = await tryForbiddenPod(cluster, namespace);
      if (status !== 201) throw new Error(`No webhook should cover ${namespace}, but: ${body.message}`);
    }
  }
}

/**
 * The API server's call for a tenant's pod fails in the way that the variant names. It also waits for the pods that
 * replace the engine's and Blackstart's, which a night of any real length would have seen created.
 */
export async function checkNight(cluster: Cluster, { setUp, dialling }: Variant): Promise<void> {
  await waitFor('pods that await a node', async () => {
    const others = `fieldSelector=metadata.namespace!=${TENANT_NAMESPACE}`;
    const deployments = await cluster.api.list(`/apis/apps/v1/deployments?${others}`);
    const pending = await cluster.api.list(`/api/v1/pods?${others},spec.nodeName=`);
    return pending.length === deployments.reduce((sum, { spec }) => sum + spec.replicas, 0);
  });
  if (setUp === 'none') return;
  await waitFor(`a call to the engine to fail with ${FAILED_CALL[dialling]}`, async () => {
    const { status, body } = await tryForbiddenPod(cluster, TENANT_NAMESPACE);
    if (FAILED_CALL[dialling].test(body.message)) return true;
    throw new Error(`The answer was ${status}: ${body.message}`);
  });
}
