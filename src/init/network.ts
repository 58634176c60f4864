import { Components } from '../doctor/boot/components.ts';
import { runsOn } from '../doctor/boot/recognise.ts';
import type { Service } from '../doctor/engine-entry.ts';
import { findService } from '../doctor/lookup.ts';
import { idOf, type Snapshot, type Workload } from '../doctor/snapshot.ts';
import { ADMIN_PORT, LISTEN_PORT } from './proxy-pod.ts';

/** How the API server gets to the proxy, where the chart's defaults will not do. Each comes with its reason. */
export interface Network {
  hostNetwork?: { because: string };
  port?: { value: number; because: string };
  /** Set if a firewall has to be opened by hand. */
  warning?: string;
}

/** Their usual setups let the control plane reach only chosen ports of nodes and pods. */
const FIREWALLED = { eks: 'EKS', gke: 'GKE' } as const;
/** The proxy does not run as root. */
const LOWEST_PORT = 1024;

function podPortOf(service: Service, workload: Workload | undefined, snapshot: Snapshot): number | undefined {
  const listed = findService(snapshot, service)?.spec.ports.find(({ port }) => port === (service.port ?? 443));
  const target = listed?.targetPort ?? listed?.port;
  if (typeof target !== 'string') return target;
  const ports = workload?.spec.template.spec.containers.flatMap((container) => container.ports);
  return ports?.find(({ name }) => name === target)?.containerPort;
}

/** The API server reaches the engines today, so the proxy goes where they are. */
export function networkFor(engines: readonly Service[], snapshot: Snapshot): Network {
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
