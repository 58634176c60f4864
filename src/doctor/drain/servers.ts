import type { Webhook } from '../../kube/objects.ts';
import { selectorMatches } from '../../kube/webhook-match.ts';
import { idOf, type Pod, type Snapshot } from '../snapshot.ts';

/** A drain leaves the pods of DaemonSets, and static pods, which their Node owns. */
export function outlastsDrain({ metadata }: Pod): boolean {
  return metadata.ownerReferences.some(({ kind }) => kind === 'DaemonSet' || kind === 'Node');
}

/** Whether a drain takes away what answers at this address. A Service that was not seen is taken to be a Deployment's. */
export function isEvicted({ service: called }: Webhook['clientConfig'], snapshot: Snapshot): boolean {
  if (!called) return false;
  const service = snapshot.services.find((each) => idOf(each) === idOf({ metadata: called }));
  if (!service) return !snapshot.complete.has('services');
  const matchLabels = service.spec.selector;
  if (Object.keys(matchLabels).length === 0) return false;
  const serves = (namespace: string, labels: Record<string, string>): boolean =>
    namespace === called.namespace && selectorMatches({ matchLabels }, labels);
  return !(
    snapshot.daemonsets.some(({ metadata, spec }) => serves(metadata.namespace, spec.template.metadata.labels)) ||
    snapshot.pods.some((pod) => serves(pod.metadata.namespace, pod.metadata.labels) && outlastsDrain(pod))
  );
}
