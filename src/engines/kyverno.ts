import { unique } from '../collections.ts';
import { orNothing, UserError } from '../errors.ts';
import type { KubeApi } from '../kube/api.ts';
import { hasStatus, orApiError, unlessStatus } from '../kube/errors.ts';
import { type KubeObject, ownerOf, resourcePath } from '../objects/kinds.ts';
import type { Raw } from '../objects/schema.ts';
import { commandLine, printable } from '../text.ts';
import { isRecord } from '../wire/json.ts';
import { type Deployment, deploymentsOf, switchOf } from './deployment.ts';
import { PARKED_KEY, REPLACED_KEY, type Selectors, unparkedValue, withParking } from './parking.ts';
import type { Advice, EngineKind, EngineSettings, ParkingPlace } from './types.ts';

const TAGGED_VERSION = /:v?(\d+\.\d+\.\d+)[^/:@]*(@|$)/;

/** The chart's label holds its own version, in which 3.7.0 installs 1.17.0. */
function labelledVersion({ metadata }: Raw<'deployments'>): string | undefined {
  const [, major, minor, patch] =
    /^v?([13])\.(\d+)\.(\d+)/.exec(metadata.labels?.['app.kubernetes.io/version'] ?? '') ?? [];
  return major && `1.${Number(minor) + (major === '3' ? 10 : 0)}.${patch}`;
}

/** The image's tag comes first, since a chart can be given another image. One that is pinned by digest may have none. */
export async function versionOf(
  api: KubeApi,
  { namespace, deployment: name }: EngineSettings,
): Promise<{ version: string } | { unknown: string }> {
  const title = `Deployment ${namespace}/${name}`;
  const found = await orApiError(api.get<Deployment>(resourcePath('deployments', namespace, name)));
  if (hasStatus(found, 403)) return { unknown: `${title} may not be read. Grant get on it` };
  if (found instanceof Error) throw found;
  if (!found) return { unknown: `there is no ${title}. Set the engine's deployment in the config` };
  const containers: { name?: string; image?: string | null }[] = found.spec?.template?.spec?.containers ?? [];
  const { image } = containers.find((each) => each.name === 'kyverno') ?? containers[0] ?? {};
  const version = TAGGED_VERSION.exec(image ?? '')?.[1] ?? labelledVersion(found);
  return version ? { version } : { unknown: `the image of ${title} has no version tag. Give it one, such as v1.19.0` };
}

/** The paths came with 1.15, and 1.17.1 is the first release to spare a dry run at them. */
const ACTS_ON_DRY_RUNS = /^1\.(15\.\d+|16\.\d+|17\.0)$/;

async function dryRunHazard(api: KubeApi, engine: EngineSettings, path: string, otherWayOut: string) {
  const found = await versionOf(api, engine);
  const harm = `would generate or change real objects on a dry run to ${printable(path)}`;
  if ('unknown' in found)
    return `Kyverno 1.15 to 1.17.0 ${harm}, and the version of engine "${engine.name}" is unknown: ${found.unknown}.`;
  if (!ACTS_ON_DRY_RUNS.test(found.version)) return undefined;
  return `engine "${engine.name}" is Kyverno ${found.version}, which ${harm}. Upgrade it to 1.17.1 or later${otherWayOut}.`;
}

const EMPTIES_ITS_WEBHOOKS = /^(0|1\.(\d|1[0-8]))\./;
const FRESH_STAMP_MS = 60_000;

/** Kyverno stamps a Lease every 10 s, and up to 1.18.2 empties its webhooks while the stamp is over 100 s old. */
async function whyNotEnforcing(api: KubeApi, engine: EngineSettings): Promise<string | undefined> {
  const found = await versionOf(api, engine);
  if ('version' in found && !EMPTIES_ITS_WEBHOOKS.test(found.version)) return undefined;
  const lease = await api.get<KubeObject>(resourcePath('leases', engine.namespace, 'kyverno-health'));
  const stampedAt = Date.parse(lease?.metadata.annotations?.['kyverno.io/last-request-time'] ?? '');
  if (Date.now() - stampedAt < FRESH_STAMP_MS) return undefined;
  return 'Kyverno has not renewed its health Lease, and may yet empty its webhooks';
}

/** The Helm command that gives values to the Kyverno release which holds this object, and changes nothing else. */
function upgradeCommand(object: KubeObject, values: object): string | undefined {
  const { labels, annotations } = object.metadata;
  const [release, namespace] = ['name', 'namespace'].map((key) => annotations?.[`meta.helm.sh/release-${key}`]);
  const version = /^kyverno-(v?\d.*)$/.exec(labels?.['helm.sh/chart'] ?? '')?.[1];
  if (ownerOf(object) !== 'Helm' || !release || !namespace || !version) return undefined;
  const settings = Object.entries(values).flatMap(([key, value]) => ['--set-json', `${key}=${JSON.stringify(value)}`]);
  const flags = ['--version', version, '--namespace', namespace, '--reuse-values', ...settings];
  return commandLine('helm', 'upgrade', release, 'kyverno/kyverno', ...flags);
}

/** A list up to Kyverno 1.12, and an object since. Only the list's first item is used. */
function readWebhooksKey(text: string | undefined, where: string) {
  const value: unknown = orNothing(() => JSON.parse(text?.trim() || '{}') ?? {});
  const [first = {}, ...others] = Array.isArray(value) ? value : [value ?? null];
  if (!isRecord(first))
    throw new UserError(`the key "webhooks" of ${where} is not the JSON that Kyverno expects. Correct it first.`);
  return {
    selectors: first as Selectors,
    rebuild: (next: Selectors) => (Array.isArray(value) ? [next, ...others] : next),
  };
}

const settingsName = ({ settingsConfigMap = 'kyverno' }: Pick<EngineSettings, 'settingsConfigMap'>): string =>
  settingsConfigMap;

/** Kyverno's ConfigMap is named after its Helm release, so without a config it is known by what it holds. */
async function findParked(api: KubeApi, namespace: string): Promise<string | undefined> {
  for await (const { metadata, data } of api.list<Raw<'configmaps'>>(resourcePath('configmaps', namespace)))
    if ([PARKED_KEY, REPLACED_KEY].some((key) => data?.webhooks?.includes(key))) return metadata.name;
  return undefined;
}

async function settingsPlace(api: KubeApi, engine: EngineSettings): Promise<ParkingPlace | undefined> {
  const what = `ConfigMap ${engine.namespace}/${settingsName(engine)}`;
  const collection = resourcePath('configmaps', engine.namespace);
  const object = await api.get<Raw<'configmaps'>>(`${collection}/${settingsName(engine)}`);
  if (!object) return undefined;
  const { selectors, rebuild } = readWebhooksKey(object.data?.webhooks, what);
  const objectSelector = unparkedValue(selectors.objectSelector);
  const unparked = rebuild({ ...selectors, objectSelector });
  // Helm merges an object with the user's other values, but replaces a list.
  const values = { config: { webhooks: Array.isArray(unparked) ? unparked : { objectSelector } } };
  const parkedOrNot = (parked: boolean) => {
    const next = withParking(objectSelector, parked);
    const webhooks = rebuild({ ...selectors, objectSelector: Object.keys(next).length > 0 ? next : undefined });
    return { ...object, data: { ...object.data, webhooks: JSON.stringify(webhooks) } };
  };
  const command = upgradeCommand(object, values);
  return { what, collection, object, selectors: [selectors], withParking: parkedOrNot, values, command };
}

/** Kyverno's chart filters these by itself. */
const FILTERED_BY_CHART = ['kube-system', 'kube-public', 'kube-node-lease'];

async function exemption(api: KubeApi, engine: EngineSettings, namespace: string): Promise<Advice | undefined> {
  const [home = '', name] = [engine.namespace, settingsName(engine)];
  const settings = await unlessStatus(api.get<Raw<'configmaps'>>(resourcePath('configmaps', home, name)), 403);
  if (!settings) return [`Add ${namespace} to config.resourceFiltersIncludeNamespaces in Kyverno's values.`];
  const filters = settings.data?.resourceFilters ?? '';
  const filtered = [...filters.matchAll(/\[\*(?:\/\*)?,([^,\]]+),\*\]/g)].map(([, each]) => each as string);
  if (filtered.includes(namespace)) return undefined;
  const owner = ownerOf(settings);
  if (!owner) {
    const patch = JSON.stringify({ data: { resourceFilters: `${filters} [*/*,${namespace},*]`.trim() } });
    const command = commandLine('kubectl', '--namespace', home, 'patch', 'configmap', name, '--patch', patch);
    return [`Have Kyverno leave ${namespace} alone:`, { command }];
  }
  // Helm replaces a list, so it must repeat the namespaces that are in it now.
  const kept = filtered.filter((each) => ![...FILTERED_BY_CHART, home].includes(each));
  const values = { config: { resourceFiltersIncludeNamespaces: unique([...kept, namespace]) } };
  const command = upgradeCommand(settings, values);
  const advice = `Have Kyverno leave ${namespace} alone. ${owner} manages it, so add to its values:`;
  return [advice, { values }, ...(command ? ['Or run:', { command }] : [])];
}

export const kyverno: EngineKind = {
  defaults: {
    service: { namespace: 'kyverno', name: 'kyverno-svc' },
    deployment: 'kyverno-admission-controller',
    // Its other configurations cover only its own kinds, so they cannot keep a cluster from starting.
    validating: ['kyverno-resource-validating-webhook-cfg'],
    mutating: ['kyverno-resource-mutating-webhook-cfg'],
    exceptWebhooks: [],
    apiGroups: ['kyverno.io', '*.kyverno.io', 'wgpolicyk8s.io', 'openreports.io'],
    probePath: '/validate/fail',
  },
  webhookNames: /\.kyverno\.svc\b/,
  owns: ({ metadata }) => Boolean(metadata.labels?.['webhook.kyverno.io/managed-by']),
  rewrites: {
    when: 'by Kyverno as policies change',
    instead: 'Kyverno undoes an edit, so use config.webhooks and config.matchConditions in its chart.',
  },
  deletesAtZero: true,
  // It lets this kind pass before it looks for policies. It resolves the resource first, so that is one of every cluster.
  probe: { kind: { apiVersion: 'v1', kind: 'UpdateRequest', resource: 'configmaps' } },
  // The second are those of GeneratingPolicies, which it registers as validating webhooks, and of MutatingPolicies.
  paths: { mutating: /^(\/n?ivpol)?\/mutate(\/|$)/, acting: /^\/n?[gm]pol(\/|$)/ },
  settings: {
    nameOf: settingsName,
    // Its chart names the ConfigMap after the release, and the Service the same with a suffix.
    nameBeside: (service) => [service.replace(/-svc$/, '')].find((name) => name !== settingsName({})),
    findParked,
    // Told never to update its configurations, it ignores the ConfigMap, and leaves an edit to them alone.
    inUse: async (api, engine) =>
      !(await deploymentsOf(api, engine)).some((each) => switchOf(each, 'autoUpdateWebhooks') === false),
    place: settingsPlace,
  },
  whyNotEnforcing,
  dryRunHazard,
  exemption,
};
