import { generateKeyPairSync } from 'node:crypto';
import { mkdtempSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Cluster } from './cluster.ts';
import { apiServiceAddress, hostAddress, podRange, serviceRange } from './network.ts';
import { flags, mustRun } from './processes.ts';

export const apiServerPort = 6443;

const etcdUrl = 'http://127.0.0.1:2379';

const auditPolicy = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  omitStages: ['RequestReceived'],
  rules: [{ level: 'None', users: ['system:apiserver'], verbs: ['get', 'list', 'watch'] }, { level: 'Metadata' }],
};

/** The first two settings are global to the machine, so kube-proxy must leave them alone. */
export const kubeProxyFlags = flags({
  'conntrack-max-per-core': 0,
  'oom-score-adj': 0,
  'proxy-mode': 'iptables',
  'cluster-cidr': podRange,
});

export function startEtcd(cluster: Cluster): void {
  const settings = flags({
    // /run is a tmpfs, so a busy disk cannot stall the cluster.
    'data-dir': mkdtempSync('/run/etcd-'),
    'heartbeat-interval': 50,
    'election-timeout': 250,
    'listen-client-urls': etcdUrl,
    'advertise-client-urls': etcdUrl,
    // To count objects, the API server waits up to 3 s for its watch cache to catch up with etcd. It cannot ask this
    // old an etcd for progress, so without these notices the count of a kind that nobody writes is -1. They keep
    // an idle cluster busy, so others get them as rarely as etcd's default has it.
    ...(cluster.options.countsObjects && { 'experimental-watch-progress-notify-interval': '1s' }),
  });
  cluster.spawn('etcd', 'etcd', settings);
}

const MUTATING_POLICIES = {
  'feature-gates': 'MutatingAdmissionPolicy=true',
  'runtime-config': 'admissionregistration.k8s.io/v1beta1=true',
};

export async function apiServerFlags(cluster: Cluster): Promise<string[]> {
  const { ca, options } = cluster;
  const hosts = [hostAddress, apiServiceAddress, '127.0.0.1', 'kubernetes.default.svc'];
  const [serving, kubeletClient] = await Promise.all([
    ca.issue('kube-apiserver', { hosts }),
    ca.issue('kube-apiserver-kubelet-client', { groups: ['system:masters'] }),
  ]);
  const signingKey = join(cluster.folder, 'service-accounts.key');
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  writeFileSync(signingKey, privateKey.export({ type: 'sec1', format: 'pem' }));
  const audit = {
    'audit-policy-file': cluster.writeFile('audit-policy.json', auditPolicy),
    'audit-log-path': join(cluster.logFolder, 'audit.jsonl'),
    'audit-log-maxsize': 2000,
  };
  return flags({
    'etcd-servers': etcdUrl,
    'advertise-address': hostAddress,
    'secure-port': apiServerPort,
    'tls-cert-file': serving.certFile,
    'tls-private-key-file': serving.keyFile,
    'client-ca-file': ca.certFile,
    'authorization-mode': 'Node,RBAC',
    'enable-admission-plugins': 'NodeRestriction',
    'allow-privileged': true,
    'service-cluster-ip-range': serviceRange,
    'service-account-issuer': 'https://kubernetes.default.svc',
    'service-account-key-file': signingKey,
    'service-account-signing-key-file': signingKey,
    'kubelet-client-certificate': kubeletClient.certFile,
    'kubelet-client-key': kubeletClient.keyFile,
    'kubelet-preferred-address-types': 'InternalIP',
    'enable-aggregator-routing': options.aggregatorRouting,
    // Only a controller manager gives a namespace the service account that this plugin demands.
    ...(options.controllerManager ? {} : { 'disable-admission-plugins': 'ServiceAccount' }),
    ...(options.inPlace ? MUTATING_POLICIES : {}),
    ...(options.audit ? audit : {}),
    ...options.apiServerFlags,
  });
}

// A component that loses its Lease exits, and nothing here would start it again.
const unattended = { 'leader-elect': false, 'secure-port': 0 };

export async function startControllerManager(cluster: Cluster): Promise<void> {
  const settings = flags({
    ...unattended,
    kubeconfig: await cluster.kubeconfigFor('system:kube-controller-manager'),
    'use-service-account-credentials': true,
    'root-ca-file': cluster.ca.certFile,
    ...cluster.options.controllerManagerFlags,
  });
  const daemon = cluster.spawn('kube-controller-manager', 'kube-controller-manager', settings);
  await daemon.waitFor('the controllers to start', async () => {
    await cluster.api.read('/api/v1/namespaces/default/serviceaccounts/default');
    return cluster.api.read('/api/v1/namespaces/default/configmaps/kube-root-ca.crt');
  });
}

export async function startScheduler(cluster: Cluster): Promise<void> {
  const config = cluster.writeFile('scheduler.json', {
    apiVersion: 'kubescheduler.config.k8s.io/v1',
    kind: 'KubeSchedulerConfiguration',
    clientConnection: { kubeconfig: await cluster.kubeconfigFor('system:kube-scheduler') },
    ...cluster.options.schedulerConfig,
  });
  cluster.spawn('kube-scheduler', 'kube-scheduler', flags({ ...unattended, config }));
}

/** Without aggregator routing the API server dials ClusterIPs, so its machine runs kube-proxy, as under kubeadm. */
export async function startKubeProxy(cluster: Cluster): Promise<void> {
  // kube-proxy waits for its Node object, but no DaemonSet should ever see one for this machine.
  const name = 'control-plane';
  const status = { addresses: [{ type: 'InternalIP', address: hostAddress }] };
  await cluster.api.create({ apiVersion: 'v1', kind: 'Node', metadata: { name }, status });
  const kubeconfig = await cluster.kubeconfigFor('system:kube-proxy');
  const settings = [...kubeProxyFlags, ...flags({ kubeconfig, 'hostname-override': name })];
  const daemon = cluster.spawn('kube-proxy', 'kube-proxy', settings);
  await daemon.waitFor('rules for ClusterIPs', async () =>
    (await mustRun('iptables-save', ['-t', 'nat'])).includes(apiServiceAddress),
  );
  await cluster.api.delete(`/api/v1/nodes/${name}`);
}
