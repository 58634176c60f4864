import type { Json } from '../../cluster/support/api.ts';
import { APPENDED_VARIABLE, FORBIDDEN, FORBIDDEN_BY_GENERATED_POLICY } from '../../cluster/support/driver.ts';
import type { Profile } from './profile.ts';

const pods = [{ apiGroups: [''], kinds: ['Pod'] }];

function template(kind: string, code: Json): Json {
  return {
    apiVersion: 'templates.gatekeeper.sh/v1',
    kind: 'ConstraintTemplate',
    metadata: { name: kind.toLowerCase() },
    spec: { crd: { spec: { names: { kind } } }, targets: [{ target: 'admission.k8s.gatekeeper.sh', ...code }] },
  };
}

function constraint(kind: string, name: string, matchLabels: Json, enforcement: Json = {}): Json {
  const spec = { match: { kinds: pods, labelSelector: { matchLabels } }, ...enforcement };
  return { apiVersion: 'constraints.gatekeeper.sh/v1beta1', kind, metadata: { name }, spec };
}

const rego = `package denybyrego

violation[{"msg": "this pod is labelled as forbidden"}] {
  input.review.operation != "DELETE"
}`;

const cel = {
  engine: 'K8sNativeValidation',
  source: { validations: [{ expression: "request.operation == 'DELETE'", message: 'a generated policy forbids it' }] },
};

// Gatekeeper repeats a mutation until nothing changes, so unlike Kyverno it cannot add the variable twice.
const assign = {
  apiVersion: 'mutations.gatekeeper.sh/v1',
  kind: 'Assign',
  metadata: { name: 'append-variable' },
  spec: {
    applyTo: [{ groups: [''], versions: ['v1'], kinds: ['Pod'], operations: ['CREATE'] }],
    match: { scope: 'Namespaced', kinds: pods, namespaces: ['shop'] },
    location: `spec.containers[name: *].env[name: ${APPENDED_VARIABLE.name}].value`,
    parameters: { assign: { value: APPENDED_VARIABLE.value } },
  },
};

export const gatekeeper: Profile = {
  namespace: 'gatekeeper-system',
  deployment: 'gatekeeper-controller-manager',
  denial: /\[deny-forbidden\] this pod is labelled as forbidden/,
  generatedDenial: /ValidatingAdmissionPolicy .* a generated policy forbids it/,
  values: {
    replicas: 1,
    validatingWebhookFailurePolicy: 'Fail',
    mutatingWebhookFailurePolicy: 'Fail',
    enableDeleteOperations: true,
    // The chart's default never lets the last replica be evicted.
    pdb: { controllerManager: { minAvailable: 0 } },
    // This hook needs cluster DNS, which test clusters lack.
    postInstall: { probeWebhook: { enabled: false } },
    // The hook's binding takes its subject from `name`, for which the chart of 3.23 has no default.
    preUninstall: { deleteWebhookConfigurations: { enabled: true, name: 'gatekeeper-delete-webhook-configs' } },
  },
  policies: [
    template('DenyByCel', { code: [cel] }),
    template('DenyByRego', { rego }),
    constraint('DenyByRego', 'deny-forbidden', FORBIDDEN),
    constraint('DenyByCel', 'deny-forbidden-by-vap', FORBIDDEN_BY_GENERATED_POLICY, {
      enforcementAction: 'scoped',
      scopedEnforcementActions: [{ action: 'deny', enforcementPoints: [{ name: 'vap.k8s.io' }] }],
    }),
    assign,
  ],
};
