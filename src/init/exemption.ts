import { stringify } from 'yaml';
import { kyvernoUpgrade, ownerOf, settingsName } from '../adoption/settings.ts';
import { unique } from '../collections.ts';
import type { EngineConfig } from '../config/config.ts';
import { bootWrite, controller } from '../doctor/boot/write.ts';
import { clean } from '../doctor/diagnose.ts';
import { type Hook, hooksOf, titleOf } from '../doctor/hooks.ts';
import { type Denial, kyvernoConfig, podTrial } from '../doctor/read/pod-trial.ts';
import { hasNamespace, type Snapshot } from '../doctor/snapshot.ts';
import { hasStatus, type KubeApi } from '../kube/api.ts';
import { configMapPath } from '../kube/records.ts';
import type { Raw } from '../kube/schema.ts';
import { named } from '../mirror/split.ts';
import { typeOfSource } from '../mirror/traces.ts';
import { commandLine } from '../text.ts';
import { FOR_KUBERNETES } from '../yaml-style.ts';
import { type ProxyTemplate, proxyTemplate } from './proxy-pod.ts';

/** Lines of advice, in which commands and values are indented. Undefined if the namespace is exempt already. */
type Advice = string[] | undefined;

const CREATOR = controller('replicaset');
const ENFORCE_LABEL = 'pod-security.kubernetes.io/enforce';
/** The API server refuses even a dry run in a namespace that does not exist. */
const STAND_IN = 'default';

const indented = (text: string): string[] => text.split('\n').map((line) => `    ${line}`);
const asValues = (values: object): string[] => indented(stringify(values, FOR_KUBERNETES).trimEnd());

/** Kyverno's chart filters these by itself. */
const FILTERED_BY_CHART = ['kube-system', 'kube-public', 'kube-node-lease'];

async function forKyverno(api: KubeApi, engine: EngineConfig, namespace: string): Promise<Advice> {
  const [home = '', name] = [engine.namespace, settingsName(engine)];
  const settings = await api
    .get<Raw<'configmaps'>>(configMapPath(home, name))
    .catch((error: unknown) => (hasStatus(error, 403) ? undefined : Promise.reject(error)));
  if (!settings) return [`Add ${namespace} to config.resourceFiltersIncludeNamespaces in Kyverno's values.`];
  const filters = settings.data?.resourceFilters ?? '';
  const filtered = [...filters.matchAll(/\[\*(?:\/\*)?,([^,\]]+),\*\]/g)].map(([, each]) => each as string);
  if (filtered.includes(namespace)) return undefined;
  const owner = ownerOf(settings);
  if (!owner) {
    const patch = JSON.stringify({ data: { resourceFilters: `${filters} [*/*,${namespace},*]`.trim() } });
    const command = commandLine('kubectl', '--namespace', home, 'patch', 'configmap', name, '--patch', patch);
    return [`Have Kyverno leave ${namespace} alone:`, ...indented(command)];
  }
  // Helm replaces a list, so it must repeat the namespaces that are in it now.
  const kept = filtered.filter((each) => ![...FILTERED_BY_CHART, home].includes(each));
  const values = { config: { resourceFiltersIncludeNamespaces: unique([...kept, namespace]) } };
  const command = kyvernoUpgrade(settings, values);
  return [
    `Have Kyverno leave ${namespace} alone. ${owner} manages it, so add to its values:`,
    ...asValues(values),
    ...(command ? ['Or run:', ...indented(command)] : []),
  ];
}

function bySelector({ configuration, webhook: { name, namespaceSelector } }: Hook, namespace: string): Advice {
  const matchExpressions = [...(namespaceSelector?.matchExpressions ?? []), named('NotIn', [namespace])];
  const patch = JSON.stringify({ webhooks: [{ name, namespaceSelector: { ...namespaceSelector, matchExpressions } }] });
  const { kind, object } = configuration;
  const owner = ownerOf(object);
  return [
    clean(`Leave ${namespace} out of ${titleOf(configuration)}${owner ? `, here and in what ${owner} applies` : ''}:`),
    ...indented(commandLine('kubectl', 'patch', `${kind}webhookconfiguration`, object.metadata.name, '--patch', patch)),
  ];
}

async function forWebhook(api: KubeApi, hook: Hook, snapshot: Snapshot, namespace: string): Promise<Advice> {
  const pod = bootWrite('CREATE', 'pods', CREATOR, { namespace, ...proxyTemplate('').metadata });
  if (hook.matches(pod) === false) return undefined;
  const kyverno = kyvernoConfig(snapshot)?.engines.find(({ type }) => type === 'kyverno');
  if (kyverno && typeOfSource(hook.configuration.object.metadata.name) === 'kyverno')
    return forKyverno(api, kyverno, namespace);
  return hook.webhook.name === 'validation.gatekeeper.sh'
    ? [`Add ${namespace} to spec.match.excludedNamespaces of each constraint that is named in brackets above.`]
    : bySelector(hook, namespace);
}

async function adviceOn(denial: Denial, api: KubeApi, snapshot: Snapshot, namespace: string): Promise<Advice> {
  const hook = hooksOf(snapshot).find(({ webhook }) => webhook.name === denial.webhook);
  if (hook) return forWebhook(api, hook, snapshot, namespace);
  const binding = /ValidatingAdmissionPolicy '[^']*' with binding '([^']*)'/.exec(denial.detail)?.[1];
  if (binding) return [clean(`Leave ${namespace} out of the namespaceSelector of the binding ${binding}, for good.`)];
  if (!denial.detail.includes('violates PodSecurity')) return [`Have that policy admit the pods in ${namespace}.`];
  const commands = [
    ...(hasNamespace(snapshot, namespace) ? [] : [commandLine('kubectl', 'create', 'namespace', namespace)]),
    commandLine('kubectl', 'label', '--overwrite', 'namespace', namespace, `${ENFORCE_LABEL}=privileged`),
  ];
  return [`Exempt ${namespace} from Pod Security admission:`, ...commands.flatMap(indented)];
}

/** Dry-runs the proxy's pod, and says what admission needs before it would let the real one in. */
export async function proxyPodReport(
  api: KubeApi,
  snapshot: Snapshot,
  namespace: string,
  { metadata, spec }: ProxyTemplate,
): Promise<string[]> {
  const exists = hasNamespace(snapshot, namespace);
  const pod = {
    metadata: { ...metadata, namespace: exists ? namespace : STAND_IN, generateName: 'blackstart-' },
    spec: { ...spec, serviceAccountName: 'default' },
  };
  const admission = await (await podTrial(api, snapshot))(pod, CREATOR.user);
  const where = exists ? `in ${namespace}` : `in ${STAND_IN}, since ${namespace} does not exist yet`;
  const confirm = `${exists ? 'run' : 'create the namespace and run'} this again`;
  if (admission.verdict === 'admitted') return [`Policy admits the proxy's pod, by a dry run ${where}.`];
  if (admission.verdict !== 'denied')
    return [clean(`Cannot tell whether policy admits the proxy's pod: ${admission.detail}`)];
  const advice = await adviceOn(admission, api, snapshot, namespace);
  if (!advice)
    return [`The policy that denies the proxy's pod elsewhere exempts ${namespace}. To be sure, ${confirm}.`];
  return [
    `First: policy denies the proxy's pod, by a dry run ${where}.`,
    `  ${clean(admission.detail)}`,
    ...advice.map((line) => (line.startsWith(' ') ? line : `  ${line}`)),
    `  A dry run shows only the first denial. To see any other, ${confirm}.`,
  ];
}
