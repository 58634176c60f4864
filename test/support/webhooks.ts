export const everything = { apiGroups: ['*'], apiVersions: ['*'], resources: ['*/*'], operations: ['*'] };
export const pods = { apiGroups: [''], apiVersions: ['v1'], resources: ['pods'], operations: ['CREATE'] };

/** A fail-closed webhook on pods that calls Kyverno's Service. */
export function webhook(overrides = {}) {
  return {
    name: 'validate.kyverno.svc',
    clientConfig: { service: { namespace: 'kyverno', name: 'kyverno-svc', path: '/validate' } },
    rules: [pods],
    sideEffects: 'None',
    admissionReviewVersions: ['v1'],
    ...overrides,
  };
}

export function configuration(name, webhooks, kind = 'Validating') {
  return {
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: `${kind}WebhookConfiguration`,
    metadata: { name },
    webhooks,
  };
}
