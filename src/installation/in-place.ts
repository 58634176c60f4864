import type { KubeApi } from '../kube/api.ts';
import { unlessStatus } from '../kube/errors.ts';
import { disown, saveForOwner } from '../kube/ownership.ts';
import { apiPath, configurationsPath } from '../objects/kinds.ts';
import type { WebhookConfiguration } from '../objects/webhooks.ts';
import { RELEASE_ANNOTATION, withoutEntries } from '../plan/in-place.ts';
import { POLICY_NAME } from '../plan/names.ts';
import type { WebhookKind } from '../wire/route.ts';

const VERSIONS = ['v1', 'v1beta1'].map((version) => `admissionregistration.k8s.io/${version}`);
const [POLICIES, BINDINGS] = ['mutatingadmissionpolicies', 'mutatingadmissionpolicybindings'] as const;

/** The group and version in which the cluster serves MutatingAdmissionPolicy, if it does. */
export async function policyVersion(api: KubeApi): Promise<string | undefined> {
  for (const version of VERSIONS) {
    const served = await api.get<{ resources?: { name: string }[] }>(`/apis/${version}`);
    if (served?.resources?.some(({ name }) => name === POLICIES)) return version;
  }
  return undefined;
}

/** Of the chart's policy, which keeps entries in place. */
export type PolicyState = 'unserved' | 'missing' | 'present';

export const NO_POLICY = `the chart's MutatingAdmissionPolicy ${POLICY_NAME} is not in force. Upgrade the chart, or with plain manifests apply in-place.yaml`;

export async function readPolicyState(api: KubeApi): Promise<PolicyState> {
  const version = await policyVersion(api);
  if (!version) return 'unserved';
  const paths = [POLICIES, BINDINGS].map((resource) => apiPath(version, resource, undefined, POLICY_NAME));
  return (await Promise.all(paths.map((path) => unlessStatus(api.get(path), 403)))).every(Boolean)
    ? 'present'
    : 'missing';
}

/**
 * Takes every engine's entries out and unparks the webhooks, in one write, with the chart's policy or without it. With a
 * `resourceVersion`, it is refused if the configuration has changed since.
 */
export async function takeOutEntries(
  api: KubeApi,
  kind: WebhookKind,
  name: string,
  resourceVersion?: string | null,
): Promise<void> {
  const asked = { metadata: { resourceVersion, annotations: { [RELEASE_ANNOTATION]: '' } } };
  const left = await api.patch<WebhookConfiguration>(configurationsPath(kind, name), asked);
  // The policy consumes the annotation.
  if (left.metadata.annotations?.[RELEASE_ANNOTATION] === undefined) return disown(api, configurationsPath(kind), left);
  const restoring = saveForOwner(api, configurationsPath(kind), withoutEntries(left)).then(() => true);
  if (!(await unlessStatus(restoring, 409))) await takeOutEntries(api, kind, name);
}
