import type { KubeApi } from '../kube/api.ts';
import { ownerOf, resourcePath } from '../objects/kinds.ts';
import { canonical, type Webhook } from '../objects/webhooks.ts';
import { type Deployment, deploymentsOf, flagValues, isRolledOut, switchOf } from './deployment.ts';
import { type AdmissionPolicy, parkedPolicies } from './parking.ts';
import type { EngineKind, EngineSettings, ParkingHazard } from './types.ts';

/** Gatekeeper copies its webhook's selectors by default from 3.22, and means to drop the switch for that in 3.24. */
const COPIES_FROM = 22;
const ALWAYS_COPIES_FROM = 24;

/** NaN if no image's tag tells. */
function minorVersionOf(deployment: Deployment | undefined): number {
  const images = deployment?.spec?.template?.spec?.containers?.map(({ image }) => image);
  return Number(/:v?3\.(\d+)\./.exec(images?.join(' ') ?? '')?.[1]);
}

/** A Gatekeeper that is given no operation performs them all. */
function generates(deployment: Deployment, name: string | undefined): boolean {
  const operations = flagValues(deployment, 'operation').flatMap((value) => value.split(','));
  return operations.includes('generate') || (operations.length === 0 && deployment.metadata.name === name);
}

function isGenerated({ metadata }: AdmissionPolicy): boolean {
  return metadata.ownerReferences?.some(({ kind }) => kind === 'ConstraintTemplate') ?? false;
}

function copiesSelectors(generator: Deployment): boolean {
  return switchOf(generator, 'sync-vap-enforcement-scope') ?? !(minorVersionOf(generator) < COPIES_FROM);
}

function cureFor({ namespace }: EngineSettings, generator?: Deployment): ParkingHazard['cure'] {
  const [values, effect] =
    minorVersionOf(generator) >= ALWAYS_COPIES_FROM
      ? [
          { defaultCreateVAPForTemplates: false },
          'Before that, give each constraint that is scoped to vap.k8s.io the enforcement point validation.gatekeeper.sh too, and take generateVAP: true out of the templates.',
        ]
      : [
          { syncVAPEnforcementScope: false },
          "The generated policies then apply to every CREATE and UPDATE, with only their constraints' own exemptions, and no longer to DELETE or subresources.",
        ];
  const heading = `Parking would turn Gatekeeper's generated policies off. These values keep them on. ${effect}`;
  const what = `Deployment ${namespace}/${generator?.metadata.name ?? 'gatekeeper-audit'}`;
  return { heading, what, owner: generator && ownerOf(generator), values };
}

/** Why parking would turn Gatekeeper's generated policies off: by its flags, or by what it was seen to write. */
async function parkingHazard(api: KubeApi, engine: EngineSettings, webhooks: readonly Webhook[]) {
  const generated = (await api.listAll<AdmissionPolicy>(resourcePath('validatingadmissionpolicies'))).filter(
    isGenerated,
  );
  const generators = (await deploymentsOf(api, engine)).filter((each) => generates(each, engine.deployment));
  for (const generator of generators) {
    const what = `Deployment ${generator.metadata.namespace}/${generator.metadata.name}`;
    const cause = `${what} copies the webhook's selectors into the ValidatingAdmissionPolicies that it generates`;
    const copying = copiesSelectors(generator) ? { cause, cure: cureFor(engine, generator) } : undefined;
    if (copying && switchOf(generator, 'default-create-vap-for-templates') !== false) return copying;
    if (!(await isRolledOut(api, generator))) return { cause: `${what} has not finished its rollout` };
    if (copying && generated.length > 0) return copying;
  }
  const selectors = webhooks
    .map(({ namespaceSelector = {} }) => canonical(namespaceSelector))
    .filter((each) => each !== '{}');
  const copy = generated.find(({ spec }) => selectors.includes(canonical(spec?.matchConstraints?.namespaceSelector)));
  const name = copy?.metadata.name ?? parkedPolicies(generated)[0];
  const cure = generators.length > 0 ? undefined : cureFor(engine);
  return name ? { cause: `ValidatingAdmissionPolicy ${name} still has the webhook's selectors`, cure } : undefined;
}

export const gatekeeper: EngineKind = {
  defaults: {
    service: { namespace: 'gatekeeper-system', name: 'gatekeeper-webhook-service' },
    deployment: 'gatekeeper-controller-manager',
    validating: ['gatekeeper-validating-webhook-configuration'],
    mutating: ['gatekeeper-mutating-webhook-configuration'],
    // It sees only Namespaces, and Gatekeeper's chart has no value that would park it.
    exceptWebhooks: ['check-ignore-label.gatekeeper.sh'],
    apiGroups: ['*.gatekeeper.sh'],
    probePath: '/v1/admit',
  },
  // Its chart can rename its configurations, but not the webhooks in them.
  webhookNames: /\.gatekeeper\.sh$/,
  owns: ({ webhooks = [] }) => webhooks.some(({ name }) => /^(validation|mutation)\.gatekeeper\.sh$/.test(name)),
  probe: {
    kind: { apiVersion: 'v1', kind: 'ConfigMap', resource: 'configmaps' },
    // It evaluates everything but the requests of this account, whose name is fixed in its code.
    user: ({ namespace }) => `system:serviceaccount:${namespace}:gatekeeper-admin`,
  },
  paths: { mutating: /^\/v1\/mutate(\/|$)/ },
  selectorValues: (kind, selector) => ({ [`${kind}WebhookObjectSelector`]: selector }),
  parkingHazard,
  exemption: async (_api, _engine, namespace) => [
    `Add ${namespace} to spec.match.excludedNamespaces of each constraint that is named in brackets above.`,
  ],
};
