import { groupBy } from '../../collections.ts';
import type { Analysis } from '../../model/analysis.ts';
import { Components } from '../../model/components.ts';
import { type Hook, isFromManifest } from '../../model/hooks.ts';
import { findService, type Snapshot, selects, type Workload } from '../../model/snapshot.ts';
import { nameOf } from '../../model/workloads.ts';
import { idOf } from '../../objects/kinds.ts';
import type { Slim } from '../../objects/schema.ts';
import { titleOf } from '../../objects/webhooks.ts';
import { isMirror } from '../../plan/source.ts';
import { capitalised } from '../../text.ts';
import { listOf, type Problem } from '../finding.ts';

/** A server that writes its webhook configurations when it runs, so that its chart has none. */
interface Registrar {
  title: string;
  /** The name of its workload, with or without a release's name in front. */
  workload: RegExp;
  /** The names of what it registers. */
  configurations: RegExp;
}

/** Any other is known by its right to create webhook configurations. */
const REGISTRARS: Registrar[] = [
  { title: 'Kyverno', workload: /(^|-)kyverno(-admission-controller)?$/, configurations: /^kyverno-/ },
  { title: 'Kubewarden', workload: /(^|-)kubewarden-controller$/, configurations: /^(clusterwide|namespaced)-/ },
  { title: 'Capsule', workload: /(^|-)capsule-controller-manager$/, configurations: /capsule/ },
  { title: 'Longhorn', workload: /^longhorn-manager$/, configurations: /^longhorn-webhook-/ },
  { title: 'Rancher', workload: /^rancher(-webhook)?$/, configurations: /^rancher\.cattle\.io/ },
  { title: 'KubeVirt', workload: /^virt-operator$/, configurations: /^virt-api-/ },
];

const FROM_A_CLUSTER =
  'Run doctor on a cluster where it runs, or add the output of `kubectl get validatingwebhookconfigurations,mutatingwebhookconfigurations -o yaml` from there as the last -f.';

function unseen(summary: string, object: string | undefined, fix = FROM_A_CLUSTER): Problem {
  return { severity: 'undetermined', summary, evidence: [], fix, object };
}

/** Where a cluster shows no rules, there are none. In a manifest they are left for the server to write. */
function ruleless(snapshot: Snapshot): Problem[] {
  const components = new Components(snapshot);
  const blanks = snapshot.configurations.all
    .filter((each) => isFromManifest(each, snapshot) && !isMirror(each.object))
    .flatMap((configuration) => {
      const { webhooks = [] } = configuration.object;
      const empty = webhooks.find(({ rules }) => !rules?.length);
      if (!empty && webhooks.length > 0) return [];
      const server = empty && components.behind(empty.clientConfig)?.title;
      return { title: titleOf(configuration), server: server ?? 'A server' };
    });
  return [...groupBy(blanks, ({ server }) => server)].map(([server, group]) => {
    const summary = `${server} may register rules at run time, since they are left out of ${listOf(group.map(({ title }) => title))}`;
    return unseen(summary, group[0].title);
  });
}

function serves({ metadata, spec }: Workload, { webhook }: Hook, snapshot: Snapshot): boolean {
  const called = webhook.clientConfig.service;
  const service = called?.namespace === metadata.namespace && findService(snapshot, called);
  return service ? selects(service, spec.template.metadata.labels) : false;
}

/** One that runs and has registered nothing has nothing to register. */
function knownRegistrars(snapshot: Snapshot, hooks: readonly Hook[]): Problem[] {
  const { deployments, daemonsets, configurations, server } = snapshot;
  return REGISTRARS.flatMap(({ title, workload: pattern, configurations: own }) => {
    const workload = [...deployments, ...daemonsets].find(({ metadata }) => pattern.test(metadata.name));
    if (!workload || configurations.all.some(({ object }) => own.test(object.metadata.name))) return [];
    if (hooks.some((hook) => serves(workload, hook, snapshot))) return [];
    const { readyReplicas, numberReady } = workload.status;
    if (server && (readyReplicas || numberReady)) return [];
    const summary = `${title} (${nameOf(workload)}) registers its webhooks at run time, and none of them was seen`;
    return unseen(summary, nameOf(workload), server && 'Run doctor again once it is ready.');
  });
}

/** Wildcards are left out: every deployment tool has them. */
function mayRegister({ metadata, rules }: Slim<'clusterroles'>): boolean {
  return (
    !metadata.uid &&
    rules.some(
      ({ verbs, resources }) =>
        verbs.some((verb) => verb === 'create' || verb === '*') &&
        resources.some((resource) => resource?.endsWith('webhookconfigurations')),
    )
  );
}

/** By namespace. One that a webhook already calls is taken to have shown its webhooks. */
function otherRegistrars(snapshot: Snapshot, hooks: readonly Hook[]): Problem[] {
  const { deployments, daemonsets, clusterroles, clusterrolebindings } = snapshot;
  const known = [...deployments, ...daemonsets].filter(({ metadata }) =>
    REGISTRARS.some(({ workload }) => workload.test(metadata.name)),
  );
  const explained = new Set([
    ...hooks.map(({ webhook }) => webhook.clientConfig.service?.namespace),
    ...known.map(({ metadata }) => metadata.namespace),
  ]);
  const roles = new Set(clusterroles.filter(mayRegister).map(({ metadata }) => metadata.name));
  const accounts = clusterrolebindings
    .filter(({ roleRef }) => roles.has(roleRef.name ?? ''))
    .flatMap(({ roleRef, subjects }) =>
      subjects.map((subject) => ({ ...subject, role: `ClusterRole ${roleRef.name}` })),
    )
    .filter(({ kind, namespace }) => kind === 'ServiceAccount' && !explained.has(namespace));
  return [...groupBy(accounts, ({ namespace }) => namespace).values()].map(([{ namespace, name, role }]) =>
    unseen(
      `${role} lets the account ${idOf({ metadata: { namespace, name: name ?? '' } })} register webhooks at run time, and none was seen`,
      role,
    ),
  );
}

export function unseenWebhooks({ snapshot, hooks }: Analysis): Problem[] {
  // A cluster whose webhooks may not be listed has been reported as skipped.
  if (snapshot.server && snapshot.blind) return [];
  const unread = snapshot.unread.map(({ what, fix, at }) => ({
    ...unseen(capitalised(what), undefined, fix),
    location: at,
  }));
  return [...unread, ...ruleless(snapshot), ...knownRegistrars(snapshot, hooks), ...otherRegistrars(snapshot, hooks)];
}
