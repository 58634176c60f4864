import { unique } from '../../collections.ts';
import { requirementsOf, rulesMatch, selectorMatches } from '../../kube/webhook-match.ts';
import { NAMESPACE_NAME_LABEL } from '../../mirror/names.ts';
import { kubeletOf } from '../boot/chain.ts';
import { type BootWrite, bootWrite, controller, type Details, user } from '../boot/write.ts';
import type { Hook } from '../hooks.ts';
import type { Snapshot } from '../snapshot.ts';
import { outlastsDrain } from './servers.ts';

const SYSTEM_NAMESPACES = ['kube-system', 'kube-node-lease', 'kube-public'];
/** Stands for the namespaces that were not seen, or are yet to be made. */
const ANY_TENANT = 'any-tenant';

/** From a pod's eviction to its being gone. An Eviction and a Job do not have the pod's labels. */
function stepsOf(snapshot: Snapshot): ((pod: Details) => BootWrite)[] {
  const kubelet = kubeletOf(snapshot);
  return [
    ({ namespace }) => bootWrite('CREATE', 'pods/eviction', user('kubernetes-admin'), { namespace }),
    (pod) => bootWrite('UPDATE', 'pods/status', kubelet, pod),
    (pod) => bootWrite('DELETE', 'pods', kubelet, pod),
    ({ namespace }) => bootWrite('UPDATE', 'jobs.batch/status', controller('job'), { namespace }),
    (pod) => bootWrite('UPDATE', 'pods', controller('job'), pod),
  ];
}

/** A pod with no labels in each tenant's namespace, and the real ones that opt in to the webhook by theirs. */
function tenantPods({ webhook, mayMatchIn }: Hook, { namespaces, pods, complete }: Snapshot): Details[] {
  const { namespaceSelector, objectSelector, clientConfig } = webhook;
  const seen = namespaces.map(({ metadata }) => metadata.name);
  const pinned = requirementsOf(namespaceSelector).find(
    ({ key, operator }) => key === NAMESPACE_NAME_LABEL && operator === 'In',
  );
  const names = pinned?.values?.filter((name) => !complete.has('namespaces') || seen.includes(name));
  const candidates = selectorMatches(objectSelector)
    ? (names ?? unique(['default', ...seen, ANY_TENANT])).map((namespace) => ({ namespace }))
    : pods
        .filter((pod) => !outlastsDrain(pod) && selectorMatches(objectSelector, pod.metadata.labels))
        .map(({ metadata: { namespace, labels } }) => ({ namespace, labels }));
  const system = [...SYSTEM_NAMESPACES, clientConfig.service?.namespace];
  return candidates.filter(({ namespace }) => !system.includes(namespace) && mayMatchIn(namespace));
}

/** Each step of a drain, for the first tenant's pod that meets a webhook there. */
export function drainWrites(hooks: readonly Hook[], snapshot: Snapshot): BootWrite[] {
  const met = hooks.flatMap((hook) => heldWrites(hook, snapshot, () => true));
  return stepsOf(snapshot)
    .map((step) => step({ namespace: 'default' }))
    .map((plain) => met.find((write) => isSameStep(write, plain)) ?? plain);
}

export function isSameStep(one: BootWrite, other: BootWrite): boolean {
  return one.operation === other.operation && one.target === other.target;
}

/** For each step of a drain, one write that is sure to meet the webhook and that it `refuses`. */
export function heldWrites(hook: Hook, snapshot: Snapshot, refuses: (write: BootWrite) => boolean): BootWrite[] {
  const steps = stepsOf(snapshot).filter((step) => rulesMatch(hook.webhook.rules, step({ namespace: ANY_TENANT })));
  const pods = steps.length > 0 ? tenantPods(hook, snapshot) : [];
  const isHeld = (write: BootWrite): boolean => hook.matches(write) === true && refuses(write);
  return steps.flatMap((step) => {
    const pod = pods.find((each) => isHeld(step(each)));
    return pod ? step(pod) : [];
  });
}
