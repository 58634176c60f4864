import { proxyPod } from '../../chart/files.ts';
import { Components } from '../../model/components.ts';
import { runsOn } from '../../model/recognise.ts';
import { findService, type Snapshot, type Workload } from '../../model/snapshot.ts';
import { idOf } from '../../objects/kinds.ts';
import type { CalledService } from '../engine-entry.ts';

/** How the API server gets to the proxy, where the chart's defaults will not do. Each comes with its reason. */
export interface Network {
  hostNetwork?: { because: string };
  port?: { value: number; because: string };
  /** Set if a firewall has to be opened by hand. */
  warning?: string;
}

/** Their usual setups let the control plane reach only chosen ports of nodes and pods. */
const FIREWALLED = { eks: 'EKS', gke: 'GKE' } as const;
const [{ containerPort: LISTEN_PORT }, { containerPort: ADMIN_PORT }] = proxyPod().spec.containers[0].ports;
const TOLERATED = proxyPod({ hostNetwork: true }).spec.tolerations.map(({ key }) => key);
/** The proxy does not run as root. */
const LOWEST_PORT = 1024;

function podPortOf(service: CalledService, workload: Workload | undefined, snapshot: Snapshot): number | undefined {
  const listed = findService(snapshot, service)?.spec.ports.find(({ port }) => port === (service.port ?? 443));
  const target = listed?.targetPort ?? listed?.port;
  if (typeof target !== 'string') return target;
  const ports = workload?.spec.template.spec.containers.flatMap((container) => container.ports);
  return ports?.find(({ name }) => name === target)?.containerPort;
}

/** The API server reaches the engines today, so the proxy goes where they are. */
export function networkFor(engines: readonly CalledService[], snapshot: Snapshot): Network {
  const components = new Components(snapshot);
  const workloads = engines.map((service) => components.behind({ service })?.workload);
  // One engine on the pod network shows that the API server can reach that.
  const [onHost] = workloads.every((each) => each?.spec.template.spec.hostNetwork) ? workloads : [];
  const hostNetwork = onHost && {
    because: `${onHost.kind} ${idOf(onHost)} uses it, so the API server may reach no pod network`,
  };
  // A change of port takes two upgrades.
  const installed = snapshot.config?.listen.port;
  if (installed === LISTEN_PORT) return { hostNetwork };
  if (installed) return { hostNetwork, port: { value: installed, because: 'The port that is installed' } };

  const provider = (['eks', 'gke'] as const).find((each) => runsOn(each, snapshot));
  if (!provider) return { hostNetwork };
  // On the host network, the engine has that port itself.
  const ports = hostNetwork ? [] : engines.map((service, index) => podPortOf(service, workloads[index], snapshot));
  const value = ports.find((port) => port !== undefined && port >= LOWEST_PORT && port !== ADMIN_PORT);
  const name = FIREWALLED[provider];
  if (value)
    return { port: { value, because: `The engine's own, which the firewall of ${name} already lets through` } };
  return { hostNetwork, warning: `Let the control plane reach port ${LISTEN_PORT} through the firewall of ${name}.` };
}

export interface Replicas {
  count: number;
  because: string;
  /** Set if there are nodes, and none that the proxy could run on. */
  problem?: string;
}

const WANTED = 2;

/** Kubernetes' own taints come and go with a node's condition, and say nothing of its size on another day. */
function barringTaints({ spec }: Snapshot['nodes'][number]): string[] {
  return spec.taints
    .filter(({ key, effect }) => effect !== 'PreferNoSchedule' && !TOLERATED.includes(key))
    .map(({ key }) => key)
    .filter((key) => !key.startsWith('node.kubernetes.io/'));
}

/** A second replica on the same node would outlive little that the first does not. */
export function replicasFor({ nodes }: Snapshot): Replicas {
  if (nodes.length === 0) return { count: WANTED, because: 'No nodes were seen. Set 1 if there is only one by day' };
  const linux = nodes.filter(({ metadata }) => (metadata.labels['kubernetes.io/os'] ?? 'linux') === 'linux');
  const usable = linux.filter((node) => barringTaints(node).length === 0).length;
  const because = `At most one for each node, and ${usable} of ${nodes.length} can run it`;
  if (usable > 0) return { count: Math.min(usable, WANTED), because };
  const [taint] = linux.flatMap(barringTaints);
  const problem = taint
    ? `Every Linux node has a taint that the chart does not tolerate, such as ${taint}. Add it to proxy.tolerations and controller.tolerations.`
    : 'No node runs Linux, which the proxy needs.';
  return { count: 1, because, problem };
}
