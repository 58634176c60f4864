import { type KubeApi, METADATA_ONLY } from '../kube/api.ts';
import { unlessStatus } from '../kube/errors.ts';
import { eventAbout } from '../objects/events.ts';
import { type KubeObject, resourcePath } from '../objects/kinds.ts';

/** Stands for the rule of a write that needed none, because its webhook was not called. */
export const NO_RULE = '(none)';

export const VERDICTS = ['denied', 'unmutated', 'undetermined'] as const;

/** An outage can begin this long before a test shows it. It also allows for the API server's clock. */
export const BLIND_SPOT_MS = 15_000;

export interface SweepFinding {
  namespace: string;
  pod: string;
  uid: string;
  createdAt: string;
  /** The rule that covers it. */
  rule: string;
  verdict: (typeof VERDICTS)[number];
  detail: string;
  fix: string;
}

/** What the controller stores, and `report` reads. */
export interface SweepRecord {
  /** When policy was last seen enforced. */
  enforcingAt: string;
  /** Pods created since this time still await their check. */
  uncheckedSince?: string;
  findings: SweepFinding[];
  /** Findings that did not fit. Each still has its Event. */
  omitted: number;
}

/** At under 2 KB each, these fit in a ConfigMap. */
export const MOST_FINDINGS = 500;

export function fixFor({ metadata }: KubeObject, verdict: SweepFinding['verdict']): string {
  const kubectl = `kubectl -n ${metadata.namespace}`;
  const owner = metadata.ownerReferences?.find((each) => each.controller);
  const remove = `${kubectl} delete pod ${metadata.name}`;
  if (verdict === 'undetermined') return `${kubectl} describe pod ${metadata.name}`;
  if (verdict === 'unmutated')
    return owner ? remove : `${kubectl} get pod ${metadata.name} -o yaml | kubectl replace --force -f -`;
  // Whoever made the pod chose the owner's kind and name, and this line is meant to be pasted into a shell.
  if (!owner || !/^[A-Za-z0-9]+\/[-.a-z0-9]+$/.test(`${owner.kind}/${owner.name}`)) return remove;
  const suffix = `-${metadata.labels?.['pod-template-hash']}`;
  const deployment = owner.kind === 'ReplicaSet' && owner.name.endsWith(suffix);
  return `${kubectl} edit ${deployment ? `deployment/${owner.name.slice(0, -suffix.length)}` : `${owner.kind.toLowerCase()}/${owner.name}`}`;
}

/** A finding ends with its pod. */
export async function stillStanding(api: KubeApi, findings: readonly SweepFinding[]): Promise<SweepFinding[]> {
  const uids = new Set<string | undefined>();
  for (const namespace of new Set(findings.map((finding) => finding.namespace))) {
    for await (const { metadata } of api.list<KubeObject>(resourcePath('pods', namespace), { accept: METADATA_ONLY }))
      uids.add(metadata.uid);
  }
  return findings.filter(({ uid }) => uids.has(uid));
}

const EVENT_REASONS = { denied: 'WouldBeDenied', unmutated: 'MissedMutation', undetermined: 'AdmissionUnverified' };

/** The Event's name follows from the finding, so a sweep that is run again adds none. */
export async function announce(
  api: KubeApi,
  { namespace, pod, uid, rule, verdict, detail }: SweepFinding,
): Promise<void> {
  const event = eventAbout(
    { apiVersion: 'v1', kind: 'Pod', namespace, name: pod, uid },
    `blackstart-${verdict}-${uid}`,
    {
      type: 'Warning',
      reason: EVENT_REASONS[verdict],
      message: `Created ${rule === NO_RULE ? 'while a policy may have been skipped' : `under rule ${rule} while the policy engine was away`}: ${detail}`,
    },
  );
  await unlessStatus(api.save(resourcePath('events', namespace), event), 409);
}
