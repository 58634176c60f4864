import { groupBy, unique } from '../../collections.ts';
import { systemLeases } from '../boot/chain.ts';
import { type Finding, firstFew } from '../finding.ts';
import { type Hook, titleOf } from '../hooks.ts';
import type { Snapshot } from '../snapshot.ts';

/** A leader has 10 s to renew its Lease, and gives each attempt half of that. */
const MOST_SECONDS = 3;

/** The failurePolicy makes no difference: Ignore only applies once the time has run out. */
export function slowLease(snapshot: Snapshot, hooks: readonly Hook[]): Finding[] {
  const leases = systemLeases(snapshot);
  const holds = hooks
    .filter(({ timeoutSeconds }) => timeoutSeconds > MOST_SECONDS)
    .flatMap((hook) => leases.map((lease) => ({ hook, lease, answer: hook.matches(lease) })))
    .filter(({ answer }) => answer === true || (answer && !answer.optIn));
  return [...groupBy(holds, ({ hook }) => hook.configuration)].map(([configuration, group]) => {
    const certain = group.some(({ answer }) => answer === true);
    const claim = `${titleOf(configuration)} can hold a system Lease for over ${MOST_SECONDS} s`;
    const evidence = group.map(({ hook, lease: { namespace }, answer }) => {
      const doubt = typeof answer === 'object' ? `, if it matches: ${answer.unknown}` : '';
      return `"${hook.webhook.name}" can hold a renewal in ${namespace} for ${hook.timeoutSeconds} s${doubt}`;
    });
    return {
      check: 'slow-lease',
      severity: certain ? 'error' : 'undetermined',
      summary: certain ? claim : `Cannot tell whether ${claim}`,
      evidence: [
        ...firstFew(evidence),
        'While it hangs, leaders lose their election and nodes are marked not ready, even under failurePolicy: Ignore.',
      ],
      location: snapshot.places.get(titleOf(configuration)),
      fix: group[0].hook.engine
        ? "Keep the `core` preset in Blackstart's config and mirrors.strict off. Leases then get entries of their own."
        : `Set timeoutSeconds to ${MOST_SECONDS} or less on ${unique(group.map(({ hook }) => `"${hook.webhook.name}"`)).join(', ')}, or put Blackstart in front of it.`,
    };
  });
}
