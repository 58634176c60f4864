import type { Config } from '../config/config.ts';
import { closingOf, findCycles, isCertain } from '../doctor/boot/cycles.ts';
import { bootGraph } from '../doctor/boot/graph.ts';
import { controller, describeWrite } from '../doctor/boot/write.ts';
import { clean } from '../doctor/diagnose.ts';
import { hooksOf, isProxied } from '../doctor/hooks.ts';
import { snapshotOfWorkloads } from '../doctor/read/cluster.ts';
import { podTrial } from '../doctor/read/pod-trial.ts';
import type { Snapshot } from '../doctor/snapshot.ts';
import { UserError } from '../errors.ts';
import type { KubeApi } from '../kube/api.ts';
import type { Configurations } from '../kube/configurations.ts';
import { type Located, parseAs } from '../kube/manifests.ts';
import { apiPath } from '../kube/objects.ts';
import { requirementsOf, satisfies } from '../kube/webhook-match.ts';
import { NAMESPACE_NAME_LABEL, PARKED_KEY } from '../mirror/names.ts';
import { mirrorsIn } from '../mirror/source.ts';
import { RuleSet } from '../verdict/match.ts';
import { withBlackstart, withoutBlackstart } from './on-paper.ts';

/** One of the Deployments that an upgrade applies. */
interface Rollout {
  name: string;
  template: { metadata: { labels: Record<string, string> }; spec: { serviceAccountName?: string } };
}

function rolloutsIn(manifests: Iterable<Located>): Rollout[] {
  return [...manifests]
    .filter(({ object }) => object.kind === 'Deployment')
    .map((located) => {
      const { metadata, spec } = parseAs('deployments', located);
      const whole = (located.object.spec as Partial<Rollout> | undefined)?.template;
      const template = {
        metadata: { ...whole?.metadata, labels: spec.template.metadata.labels },
        spec: { ...whole?.spec },
      };
      return { name: metadata.name, template };
    });
}

/** A rule that is no lifeline admits nothing until the proxy gets requests, which takes the pod network. */
function refuseLateRules(snapshot: Snapshot, config: Config, proxy: Rollout): void {
  const after = withBlackstart(withoutBlackstart(snapshot), config, proxy.template);
  const cycles = [...findCycles(bootGraph(after, hooksOf(after)).edges).values()].flat().filter(isCertain);
  for (const { from, gate } of cycles.map(closingOf).filter(({ gate }) => isProxied(gate.hook))) {
    const rules = new RuleSet(config.rules, gate.hook.engine as string);
    const write = gate.writes.find((each) => rules.matching(each).length > 0);
    if (!write) continue;
    const rule = rules.matching(write)[0]?.name;
    const cure = config.mirrors.strict
      ? 'Set proxy.hostNetwork to true, or mirrors.strict to false'
      : 'Give those writes a rule with `lifeline: true`, as `blackstart init` does';
    throw new UserError(
      clean(
        `a restart would deadlock: only the proxy admits ${describeWrite(write)}, by rule "${rule}", and it gets no request before ${from.title} runs. ${cure}.`,
      ),
    );
  }
}

/** Mirrors that were stored with the proxy's namespace left out stay so until the new controller rewrites them. */
function mirrorsLeaveOut(namespace: string, configurations: Configurations): boolean {
  return mirrorsIn(configurations).some(
    ({ object: { webhooks = [] } }) =>
      webhooks.length > 0 &&
      webhooks.every(({ namespaceSelector }) =>
        requirementsOf(namespaceSelector).some(
          (each) => each.key === NAMESPACE_NAME_LABEL && !satisfies(each, namespace),
        ),
      ),
  );
}

/** Resolves with what could not be told. */
async function refuseDeniedPods(
  api: KubeApi,
  snapshot: Snapshot,
  namespace: string,
  rollouts: readonly Rollout[],
): Promise<string[]> {
  const trial = await podTrial(api, snapshot);
  // With this label, the engine's parked webhooks judge the pod as its new mirrors will.
  const parked = mirrorsLeaveOut(namespace, snapshot.configurations) ? { [PARKED_KEY]: 'true' } : {};
  const doubts: string[] = [];
  for (const { name, template } of rollouts) {
    const { metadata, spec } = template;
    // Before the first install, every pod would be refused for want of its account.
    if (!(await api.get(apiPath('v1', 'serviceaccounts', namespace, spec.serviceAccountName ?? 'default')))) continue;
    const labels = { ...metadata.labels, ...parked };
    const pod = { metadata: { ...metadata, labels, namespace, generateName: `${name}-` }, spec };
    const { verdict, detail } = await trial(pod, controller('replicaset').user);
    if (verdict === 'undetermined')
      doubts.push(clean(`cannot tell whether policy admits the pod of ${name}: ${detail}`));
    if (verdict === 'denied')
      throw new UserError(
        `policy would deny the pod of Deployment ${namespace}/${name}. Change the values so that it complies, or exempt it in the policy. ${clean(detail)}`,
      );
  }
  return doubts;
}

/** Throws if Blackstart could not start, or the cluster restart, with these manifests. Resolves with what it could not check. */
export async function checkUpgrade(
  api: KubeApi,
  configurations: Configurations,
  config: Config,
  manifests: Iterable<Located>,
): Promise<string[]> {
  const rollouts = rolloutsIn(manifests);
  const proxy = rollouts.find(({ template }) => template.metadata.labels['app.kubernetes.io/component'] === 'proxy');
  if (!proxy)
    throw new UserError("--filename holds no Deployment of the proxy. Give it the chart's rendered manifests.");
  const snapshot = await snapshotOfWorkloads(api, configurations);
  if (mirrorsIn(configurations).length > 0) refuseLateRules(snapshot, config, proxy);
  return [
    ...snapshot.skipped.map(({ what, reason }) =>
      clean(`${what} were not read, so the restart was not fully checked: ${reason}`),
    ),
    ...(await refuseDeniedPods(api, snapshot, config.namespace, rollouts)),
  ];
}
