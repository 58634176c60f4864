import type { Slim } from '../../kube/schema.ts';
import { isMirror } from '../../mirror/source.ts';
import { Components } from '../boot/components.ts';
import { type Finding, groupBy, listOf } from '../finding.ts';
import { type Hook, isFromManifest, titleOf } from '../hooks.ts';
import { findService, selects } from '../lookup.ts';
import { REGISTRARS } from '../registrars.ts';
import type { Snapshot, Workload } from '../snapshot.ts';
import { nameOf } from '../workloads.ts';

const FROM_A_CLUSTER =
  'Run doctor on a cluster where it runs, or add the output of `kubectl get validatingwebhookconfigurations,mutatingwebhookconfigurations -o yaml` from there as the last -f.';

function unseen(summary: string, about: string, snapshot: Snapshot, fix = FROM_A_CLUSTER): Finding {
  const location = snapshot.places.get(about);
  return { check: 'unseen-webhooks', severity: 'undetermined', summary, evidence: [], fix, location };
}

/** Where a cluster shows no rules, there are none. In a manifest they are left for the server to write. */
function ruleless(snapshot: Snapshot): Finding[] {
  const components = new Components(snapshot);
  return snapshot.configurations.all.flatMap((configuration) => {
    const { webhooks = [] } = configuration.object;
    const empty = webhooks.filter(({ rules }) => !rules?.length);
    const isBlank = empty.length > 0 || webhooks.length === 0;
    if (!isBlank || !isFromManifest(configuration, snapshot) || isMirror(configuration.object)) return [];
    const servers = empty.flatMap(({ clientConfig }) => components.behind(clientConfig)?.title ?? []);
    const lack = empty.length > 0 ? `no rules for ${listOf(empty.map(({ name }) => `"${name}"`))}` : 'no webhooks';
    const title = titleOf(configuration);
    const summary = `${title} has ${lack}, so ${listOf(servers) || 'its server'} may register them at run time`;
    return unseen(summary, title, snapshot);
  });
}

function serves({ metadata, spec }: Workload, { webhook }: Hook, snapshot: Snapshot): boolean {
  const called = webhook.clientConfig.service;
  const service = called?.namespace === metadata.namespace && findService(snapshot, called);
  return service ? selects(service, spec.template.metadata.labels) : false;
}

/** One that runs and has registered nothing has nothing to register. */
function knownRegistrars(snapshot: Snapshot, hooks: readonly Hook[]): Finding[] {
  const { deployments, daemonsets, configurations, server } = snapshot;
  return REGISTRARS.flatMap(({ title, workload: pattern, configurations: own }) => {
    const workload = [...deployments, ...daemonsets].find(({ metadata }) => pattern.test(metadata.name));
    if (!workload || configurations.all.some(({ object }) => own.test(object.metadata.name))) return [];
    if (hooks.some((hook) => serves(workload, hook, snapshot))) return [];
    const { readyReplicas, numberReady } = workload.status;
    if (server && (readyReplicas || numberReady)) return [];
    const summary = `${title} (${nameOf(workload)}) registers its webhooks at run time, and none of them was seen`;
    return unseen(summary, nameOf(workload), snapshot, server && 'Run doctor again once it is ready.');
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
function otherRegistrars(snapshot: Snapshot, hooks: readonly Hook[]): Finding[] {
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
      `${role} lets the account ${namespace}/${name} register webhooks at run time, and none was seen`,
      role,
      snapshot,
    ),
  );
}

export function unseenWebhooks(snapshot: Snapshot, hooks: readonly Hook[]): Finding[] {
  // A cluster whose webhooks may not be listed has been reported as skipped.
  if (snapshot.server && snapshot.blind) return [];
  const unread = snapshot.unread.map(({ what, fix, at }) => ({ ...unseen(what, '', snapshot, fix), location: at }));
  return [...unread, ...ruleless(snapshot), ...knownRegistrars(snapshot, hooks), ...otherRegistrars(snapshot, hooks)];
}
