import type { Webhook } from '../../kube/objects.ts';
import { findService, selects, within } from '../lookup.ts';
import type { Pod, Snapshot } from '../snapshot.ts';

/** A drain leaves the pods of DaemonSets, and static pods, which their Node owns. */
export function outlastsDrain({ metadata }: Pod): boolean {
  return metadata.ownerReferences.some(({ kind }) => kind === 'DaemonSet' || kind === 'Node');
}

/** Whether a drain takes away what answers at this address. A Service that was not seen is taken to be a Deployment's. */
export function isEvicted({ service: called }: Webhook['clientConfig'], snapshot: Snapshot): boolean {
  if (!called) return false;
  const service = findService(snapshot, called);
  if (!service) return !snapshot.complete.has('services');
  if (Object.keys(service.spec.selector).length === 0) return false;
  return !(
    within(snapshot.daemonsets, called.namespace).some(({ spec }) => selects(service, spec.template.metadata.labels)) ||
    within(snapshot.pods, called.namespace).some((pod) => outlastsDrain(pod) && selects(service, pod.metadata.labels))
  );
}
