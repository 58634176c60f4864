export const DEFAULT_IMAGE = 'blackstart:0.1.0';

const SELECTOR = { 'app.kubernetes.io/name': 'blackstart', 'app.kubernetes.io/component': 'proxy' };

export const LISTEN_PORT = 9743;
export const ADMIN_PORT = 9744;

/** The taints of a node that has no pod network yet. */
export const STARTING_TAINTS = [
  'node.kubernetes.io/not-ready',
  'node.kubernetes.io/network-unavailable',
  'node.cloudprovider.kubernetes.io/uninitialized',
  'node.cilium.io/agent-not-ready',
];
export const CRITICAL_TAINT = 'CriticalAddonsOnly';

function containerOf(image: string, port: number): object {
  const probe = (path: string) => ({ httpGet: { path, port: 'admin' }, timeoutSeconds: 5 });
  return {
    name: 'blackstart',
    image,
    imagePullPolicy: 'IfNotPresent',
    terminationMessagePolicy: 'FallbackToLogsOnError',
    securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ['ALL'] } },
    args: ['serve', '--config', '/etc/blackstart/config.yaml', '--config-map', 'blackstart'],
    ports: [
      { name: `https-${port}`, containerPort: port },
      { name: 'admin', containerPort: ADMIN_PORT },
    ],
    readinessProbe: { ...probe('/readyz'), periodSeconds: 1 },
    livenessProbe: { ...probe('/livez'), failureThreshold: 6 },
    resources: { requests: { cpu: '100m', memory: '192Mi' }, limits: { memory: '768Mi' } },
    volumeMounts: [
      { name: 'config', mountPath: '/etc/blackstart', readOnly: true },
      { name: 'tls', mountPath: '/etc/blackstart-tls', readOnly: true },
    ],
  };
}

/** The proxy's pod as the chart makes it. The command is installed without the chart, so it has its own copy. */
export function proxyTemplate(image: string, { hostNetwork = false, port = LISTEN_PORT } = {}) {
  const labelSelector = { matchLabels: SELECTOR };
  const apart = { weight: 100, podAffinityTerm: { topologyKey: 'kubernetes.io/hostname', labelSelector } };
  return {
    metadata: {
      labels: { ...SELECTOR, 'sidecar.istio.io/inject': 'false', 'istio.io/dataplane-mode': 'none' },
      annotations: { 'linkerd.io/inject': 'disabled' },
    },
    spec: {
      enableServiceLinks: false,
      securityContext: {
        runAsNonRoot: true,
        runAsUser: 65532,
        runAsGroup: 65532,
        seccompProfile: { type: 'RuntimeDefault' },
      },
      nodeSelector: { 'kubernetes.io/os': 'linux' },
      serviceAccountName: 'blackstart',
      hostNetwork,
      dnsPolicy: 'Default',
      priorityClassName: 'system-cluster-critical',
      terminationGracePeriodSeconds: 45,
      tolerations: [
        ...[...(hostNetwork ? STARTING_TAINTS : []), CRITICAL_TAINT].map((key) => ({ key, operator: 'Exists' })),
        { key: 'node.kubernetes.io/unreachable', operator: 'Exists', effect: 'NoExecute', tolerationSeconds: 30 },
      ],
      affinity: { podAntiAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [apart] } },
      topologySpreadConstraints: [
        { topologyKey: 'topology.kubernetes.io/zone', maxSkew: 1, whenUnsatisfiable: 'ScheduleAnyway', labelSelector },
      ],
      containers: [containerOf(image, port)],
      volumes: [
        { name: 'config', configMap: { name: 'blackstart' } },
        { name: 'tls', secret: { secretName: 'blackstart-tls' } },
      ],
    },
  };
}

export type ProxyTemplate = ReturnType<typeof proxyTemplate>;
