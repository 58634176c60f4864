export const ENGINE_TYPES = ['generic', 'kyverno', 'gatekeeper'] as const;
export type EngineType = (typeof ENGINE_TYPES)[number];

interface EngineDefaults {
  service?: { namespace: string; name: string };
  deployment?: string;
  validating: string[];
  mutating: string[];
  exceptWebhooks: string[];
  apiGroups: string[];
  probePath?: string;
}

/** What each engine's own Helm chart installs by default. */
export const ENGINE_DEFAULTS: Record<EngineType, EngineDefaults> = {
  generic: { validating: [], mutating: [], exceptWebhooks: [], apiGroups: [] },
  kyverno: {
    service: { namespace: 'kyverno', name: 'kyverno-svc' },
    deployment: 'kyverno-admission-controller',
    // Its other configurations cover only its own kinds, so they cannot keep a cluster from starting.
    validating: ['kyverno-resource-validating-webhook-cfg'],
    mutating: ['kyverno-resource-mutating-webhook-cfg'],
    exceptWebhooks: [],
    apiGroups: ['kyverno.io', '*.kyverno.io', 'wgpolicyk8s.io', 'openreports.io'],
    probePath: '/validate/fail',
  },
  gatekeeper: {
    service: { namespace: 'gatekeeper-system', name: 'gatekeeper-webhook-service' },
    deployment: 'gatekeeper-controller-manager',
    validating: ['gatekeeper-validating-webhook-configuration'],
    mutating: ['gatekeeper-mutating-webhook-configuration'],
    // It sees only Namespaces, and Gatekeeper's chart has no value that would park it.
    exceptWebhooks: ['check-ignore-label.gatekeeper.sh'],
    apiGroups: ['*.gatekeeper.sh'],
    probePath: '/v1/admit',
  },
};
