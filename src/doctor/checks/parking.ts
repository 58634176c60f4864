import { hasStandbyEntry, PARKED_KEY } from '../../mirror/names.ts';
import { isParked, parkedPolicies } from '../../mirror/parking.ts';
import { isMirror, mirrorOf, unmirroredWebhooks } from '../../mirror/source.ts';
import { releaseCommand } from '../../mirror/traces.ts';
import { type Finding, firstFew } from '../finding.ts';
import { titleOf } from '../hooks.ts';
import type { Snapshot } from '../snapshot.ts';

function sourceFindings({ configurations, places }: Snapshot): Finding[] {
  return configurations.all.flatMap((configuration): Finding[] => {
    const { kind, object } = configuration;
    if (isMirror(object) || !object.webhooks?.some(isParked)) return [];
    const mirror = mirrorOf(kind, object.metadata.name, configurations.find);
    const fix = `Run \`${releaseCommand(configurations, kind, object.metadata.name)}\`, which needs nothing of Blackstart to be left. To keep Blackstart, see \`blackstart status\`.`;
    const location = places.get(titleOf(configuration));
    const uncovered = unmirroredWebhooks(object, mirror);
    if (uncovered.length > 0) {
      const summary = `${titleOf(configuration)} is parked and has no mirror, so its policies are not enforced`;
      const evidence = firstFew(uncovered.map(({ name }) => `"${name}" matches only objects labelled ${PARKED_KEY}`));
      return [{ check: 'parking', severity: 'error', summary, evidence, fix, location }];
    }
    if (!object.webhooks.every(isParked) || !hasStandbyEntry(mirror)) return [];
    const summary = `${titleOf(configuration)} is parked, but its mirror is still on standby`;
    const evidence = ['No controller has made the mirror live, so nothing is checked while the proxy is unreachable.'];
    return [{ check: 'parking', severity: 'error', summary, evidence, fix, location }];
  });
}

function policyFindings({ validatingadmissionpolicies }: Snapshot): Finding[] {
  const parked = parkedPolicies(validatingadmissionpolicies);
  if (parked.length === 0) return [];
  return [
    {
      check: 'parking',
      severity: 'error',
      summary: 'Parking was copied into ValidatingAdmissionPolicies, so they enforce nothing',
      evidence: firstFew(parked.map((name) => `ValidatingAdmissionPolicy ${name} selects by ${PARKED_KEY}`)),
      fix: 'If Gatekeeper generated them, run `blackstart adopt` for it and apply the values that it prints. Otherwise take the key out of their objectSelector.',
    },
  ];
}

export function parking(snapshot: Snapshot): Finding[] {
  return [...sourceFindings(snapshot), ...policyFindings(snapshot)];
}
