import type { Json } from './api.ts';
import { apiServerPort, kubeProxyFlags } from './components.ts';
import { hostAddress, podPrefix } from './network.ts';
import { cniFolder } from './node-config.ts';
import { accountWithRole, daemonSet, images, namespace, serverResources, serviceAccount } from './objects.ts';

const onEveryNode = {
  hostNetwork: true,
  priorityClassName: 'system-node-critical',
  tolerations: [{ operator: 'Exists' }],
};

function fieldVariable(name: string, fieldPath: string): Json {
  return { name, valueFrom: { fieldRef: { fieldPath } } };
}

/** Where the CNI runs, and under what name. */
export const calico = { namespace: 'calico-system', name: 'calico-node' };

function cni({ namespace: home, name }: typeof calico): Json[] {
  const ipam = { type: 'host-local', subnet: `${podPrefix}.$NUMBER.0/24` };
  const bridge = { type: 'bridge', bridge: 'cni0', isDefaultGateway: true, hairpinMode: true, ipam };
  const portMap = { type: 'portmap', capabilities: { portMappings: true } };
  const network = JSON.stringify({ cniVersion: '0.4.0', name: 'pods', plugins: [bridge, portMap] });
  const script = [
    'NUMBER=$(echo $HOST_IP | cut -d. -f4)',
    `echo "${network.replaceAll('"', '\\"')}" >/cni/partial && mv /cni/partial /cni/10-pods.conflist`,
    'exec sleep 86400',
  ];
  const container = {
    name,
    image: images.pause,
    command: ['sh', '-ec', script.join('\n')],
    env: [fieldVariable('HOST_IP', 'status.hostIP')],
    volumeMounts: [{ name: 'cni', mountPath: '/cni' }],
  };
  const volumes = [{ name: 'cni', hostPath: { path: cniFolder, type: 'DirectoryOrCreate' } }];
  const spec = { ...onEveryNode, serviceAccountName: name, containers: [container], volumes };
  return [namespace(home), serviceAccount(home, name), daemonSet(home, name, { spec })];
}

function kubeProxy(): Json[] {
  const container = {
    name: 'kube-proxy',
    image: images.kubeProxy,
    command: ['kube-proxy', ...kubeProxyFlags],
    env: [
      { name: 'KUBERNETES_SERVICE_HOST', value: hostAddress },
      { name: 'KUBERNETES_SERVICE_PORT', value: `${apiServerPort}` },
    ],
    securityContext: { privileged: true },
    resources: serverResources,
    readinessProbe: { httpGet: { path: '/livez', port: 10256 }, periodSeconds: 1 },
  };
  const spec = { ...onEveryNode, serviceAccountName: 'kube-proxy', containers: [container] };
  return [
    ...accountWithRole('kube-system', 'kube-proxy', 'system:node-proxier'),
    daemonSet('kube-system', 'kube-proxy', { spec }),
  ];
}

/** What a node needs before an ordinary pod can run on it. The CNI is the bridge plugin, under these names. */
export function networkAddOns(names = calico): Json[] {
  return [...cni(names), ...kubeProxy()];
}
