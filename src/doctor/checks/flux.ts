import { formatDuration, parseDuration } from '../../durations.ts';
import type { Slim } from '../../kube/schema.ts';
import { fluxStallOf } from '../../recovery/stalled.ts';
import { type Finding, firstFew } from '../finding.ts';
import type { Hook } from '../hooks.ts';
import { conditionOf, idOf, type Snapshot } from '../snapshot.ts';
import { nameOf, type Refusals, troubleOf } from '../workloads.ts';

type Kustomization = Slim<'kustomizations'>;

const SHORTEST_TIMEOUT_MS = 30_000;

/** Flux's own default is the interval less 30 s. */
function timeoutOf({ spec }: Kustomization): number {
  const fallback = (parseDuration(spec.interval ?? '') ?? 0) - SHORTEST_TIMEOUT_MS;
  return Math.max(parseDuration(spec.timeout ?? '') ?? fallback, SHORTEST_TIMEOUT_MS);
}

/** observedGeneration moves only when a run succeeds, so it lags harmlessly during the first try. */
function symptomOf(kustomization: Kustomization, now: number): Pick<Finding, 'severity' | 'summary'> | undefined {
  const { metadata, spec, status } = kustomization;
  if (spec.suspend || !metadata.uid) return undefined;
  const [ready, reconciling] = ['Ready', 'Reconciling'].map((type) => conditionOf(kustomization, type));
  const progress = ready?.status === 'Unknown' ? ready : undefined;
  const timeout = timeoutOf(kustomization);
  const overdue = (since: string | undefined): boolean => now - Date.parse(since ?? '') > timeout;
  if (progress && overdue(progress.lastTransitionTime))
    return { severity: 'error', summary: `is still progressing past its timeout of ${formatDuration(timeout)}` };
  const fresh = status.conditions.length === 0 && !overdue(metadata.creationTimestamp);
  const firstTry = progress && reconciling?.reason !== 'ProgressingWithRetry';
  if (fresh || firstTry || (status.observedGeneration ?? -1) >= (metadata.generation ?? 0)) return undefined;
  const summary = `is at generation ${metadata.generation}, but its observedGeneration is ${status.observedGeneration ?? 'unset'}`;
  return { severity: 'warning', summary };
}

export function flux(snapshot: Snapshot, _hooks: readonly Hook[], refusals: Refusals): Finding[] {
  const workloads = new Map(
    [...snapshot.deployments, ...snapshot.daemonsets, ...snapshot.statefulsets].map((each) => [
      `${each.metadata.namespace}_${each.metadata.name}_apps_${each.kind}`,
      each,
    ]),
  );
  return snapshot.kustomizations.flatMap((kustomization) => {
    const symptom = symptomOf(kustomization, snapshot.now);
    if (!symptom) return [];
    const ids = [
      'flux-system_kustomize-controller_apps_Deployment',
      ...kustomization.status.inventory.entries.map(({ id }) => id),
    ];
    const owned = ids.flatMap((id) => workloads.get(id) ?? []);
    const troubles = owned.flatMap((workload) => troubleOf(workload, snapshot, refusals) ?? []);
    const message = conditionOf(kustomization, 'Ready')?.message;
    const webhook =
      fluxStallOf(kustomization)?.webhook ?? owned.map((each) => refusals.get(nameOf(each))?.webhook).find(Boolean);
    const { namespace, name } = kustomization.metadata;
    const next =
      troubles.length > 0 ? 'Flux waits for those workloads. Put them right' : "Read kustomize-controller's log";
    return {
      check: 'flux',
      severity: symptom.severity,
      summary: `Kustomization ${idOf(kustomization)} ${symptom.summary}`,
      evidence: [`Flux says: ${message ?? 'nothing yet'}`, ...firstFew(troubles)],
      fix: webhook
        ? `Webhook "${webhook}" is in its way. Restore its server, then run \`blackstart wake --flux\`.`
        : `${next}, then run \`flux -n ${namespace} reconcile kustomization ${name}\`.`,
    };
  });
}
