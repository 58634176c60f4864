import { isDeepStrictEqual } from 'node:util';
import type { Api, Json } from '../../test/cluster/support/api.ts';

const API_VERSION = 'admissionregistration.k8s.io/v1';
/** Policies come first, since the API server takes longest to load them. */
const COLLECTIONS = {
  ValidatingAdmissionPolicy: 'validatingadmissionpolicies',
  ValidatingAdmissionPolicyBinding: 'validatingadmissionpolicybindings',
  MutatingWebhookConfiguration: 'mutatingwebhookconfigurations',
  ValidatingWebhookConfiguration: 'validatingwebhookconfigurations',
};

/** Every webhook configuration, admission policy and binding of a cluster, by path. */
export type Registrations = Map<string, Json>;

export async function readRegistrations(api: Api): Promise<Registrations> {
  const found: Registrations = new Map();
  for (const [kind, collection] of Object.entries(COLLECTIONS)) {
    const path = `/apis/${API_VERSION}/${collection}`;
    for (const { metadata, spec, webhooks } of await api.list(path)) {
      const { name, labels, annotations } = metadata;
      const object = { apiVersion: API_VERSION, kind, metadata: { name, labels, annotations }, spec, webhooks };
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
    const replies = [
      live.has(path) && (await api.delete(path)),
      wanted.has(path) && (await api.create(wanted.get(path))),
    ];
    for (const reply of replies) if (reply && reply.status >= 300) throw new Error(`${path}: ${reply.body.message}`);
  }
}
