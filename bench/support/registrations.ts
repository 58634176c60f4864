import { isDeepStrictEqual } from 'node:util';
import { isEntry } from '../../src/plan/in-place.ts';
import type { Api, Json } from '../../test/cluster/support/api.ts';

const API_VERSION = 'admissionregistration.k8s.io/v1';
const BETA = `${API_VERSION}beta1`;
export const CONTROLLER = 'system:serviceaccount:blackstart:blackstart-controller';
/** Policies come first, since the API server takes longest to load them. */
const COLLECTIONS = {
  MutatingAdmissionPolicy: [BETA, 'mutatingadmissionpolicies'],
  MutatingAdmissionPolicyBinding: [BETA, 'mutatingadmissionpolicybindings'],
  ValidatingAdmissionPolicy: [API_VERSION, 'validatingadmissionpolicies'],
  ValidatingAdmissionPolicyBinding: [API_VERSION, 'validatingadmissionpolicybindings'],
  MutatingWebhookConfiguration: [API_VERSION, 'mutatingwebhookconfigurations'],
  ValidatingWebhookConfiguration: [API_VERSION, 'validatingwebhookconfigurations'],
};

/** Every webhook configuration, admission policy and binding of a cluster, by path. */
export type Registrations = Map<string, Json>;

export async function readRegistrations(api: Api): Promise<Registrations> {
  const found: Registrations = new Map();
  for (const [kind, [apiVersion, collection]] of Object.entries(COLLECTIONS)) {
    const path = `/apis/${apiVersion}/${collection}`;
    for (const { metadata, spec, webhooks } of (await api.get(path)).body.items ?? []) {
      const { name, labels, annotations } = metadata;
      const object = { apiVersion, kind, metadata: { name, labels, annotations }, spec, webhooks };
      found.set(`${path}/${name}`, object);
    }
  }
  return found;
}

/** Registers these URLs for no request at all, since a proxy in a cluster serves only the paths that it sees registered. */
export function registerPaths(api: Api, urls: string[]): Promise<void> {
  const webhooks = urls.map((url, index) => ({
    name: `path-${index}.bench.example`,
    clientConfig: { url },
    sideEffects: 'None',
    admissionReviewVersions: ['v1'],
  }));
  const metadata = { name: 'bench' };
  return api.apply({ apiVersion: API_VERSION, kind: 'ValidatingWebhookConfiguration', metadata, webhooks });
}

/** Makes `wanted` all that is registered. The API server acts on it a little later. */
export async function register(api: Api, wanted: Registrations): Promise<void> {
  const live = await readRegistrations(api);
  for (const path of new Set([...live.keys(), ...wanted.keys()])) {
    if (isDeepStrictEqual(live.get(path), wanted.get(path))) continue;
    const object = wanted.get(path);
    const replies = [
      live.has(path) && (await api.delete(path)),
      object && (await api.create(object)),
      // The chart's policy takes entries from the controller alone.
      object?.webhooks?.some(isEntry) && (await api.as(CONTROLLER, ['system:masters']).patch(path, object)),
    ];
    for (const reply of replies) if (reply && reply.status >= 300) throw new Error(`${path}: ${reply.body.message}`);
  }
}
