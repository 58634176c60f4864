import { groupBy } from '../../collections.ts';
import type { Slim } from '../../kube/schema.ts';
import { isMirror } from '../../mirror/source.ts';
import { Components } from '../boot/components.ts';
import { type Finding, listOf } from '../finding.ts';
import { type Hook, isFromManifest, titleOf } from '../hooks.ts';
import { findService, selects } from '../lookup.ts';
import { REGISTRARS } from '../registrars.ts';
import { idOf, type Snapshot, type Workload } from '../snapshot.ts';
import { nameOf } from '../workloads.ts';

const FROM_A_CLUSTER =
  'Run doctor on a cluster where it runs, or add the output of `kubectl get validatingwebhookconfigurations,mutatingwebhookconfigurations -o yaml` from there as the last -f.';

function unseen(summary: string, location: string | undefined, fix = FROM_A_CLUSTER): Finding {
  return { check: 'unseen-webhooks', severity: 'undetermined', summary, evidence: [], fix, location };
}

/** Where a cluster shows no rules, there are none. In a manifest they are left for the server to write. */
function ruleless(snapshot: Snapshot): Finding[] {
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
    return unseen(summary, snapshot.places.get(group[0].title));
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
    return unseen(summary, snapshot.places.get(nameOf(workload)), server && 'Run doctor again once it is ready.');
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
      `${role} lets the account ${idOf({ metadata: { namespace, name: name ?? '' } })} register webhooks at run time, and none was seen`,
      snapshot.places.get(role),
    ),
  );
}

export function unseenWebhooks(snapshot: Snapshot, hooks: readonly Hook[]): Finding[] {
  // A cluster whose webhooks may not be listed has been reported as skipped.
  if (snapshot.server && snapshot.blind) return [];
  const unread = snapshot.unread.map(({ what, fix, at }) =>
    unseen(
      what.replace(/^./, (first) => first.toUpperCase()),
      at,
      fix,
    ),
  );
  return [...unread, ...ruleless(snapshot), ...knownRegistrars(snapshot, hooks), ...otherRegistrars(snapshot, hooks)];
}
