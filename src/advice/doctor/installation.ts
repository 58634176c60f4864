import { isParked, PARKED_KEY, parkedPolicies } from '../../engines/parking.ts';
import type { Analysis } from '../../model/analysis.ts';
import type { Snapshot } from '../../model/snapshot.ts';
import { titleOf } from '../../objects/webhooks.ts';
import { assess } from '../../plan/assess.ts';
import { hasStandbyEntry } from '../../plan/names.ts';
import { allPairs, isMirror, mirrorOf, unmirroredWebhooks } from '../../plan/source.ts';
import { releaseCommand } from '../../plan/traces.ts';
import { commandLine } from '../../text.ts';
import { firstFew, type Problem } from '../finding.ts';

function sourceFindings({ configurations }: Snapshot): Problem[] {
  return configurations.all.flatMap((configuration): Problem | [] => {
    const { kind, object } = configuration;
    if (isMirror(object) || !object.webhooks?.some(isParked)) return [];
    const mirror = mirrorOf(kind, object.metadata.name, configurations.find);
    const fix = `Run \`${releaseCommand(configurations, kind, object.metadata.name)}\`, which needs nothing of Blackstart to be left. To keep Blackstart, see \`blackstart status\`.`;
    const uncovered = unmirroredWebhooks(object, mirror);
    if (uncovered.length > 0) {
      const summary = `${titleOf(configuration)} is parked and has no mirror, so its policies are not enforced`;
      const evidence = firstFew(uncovered.map(({ name }) => `"${name}" matches only objects labelled ${PARKED_KEY}`));
      return { severity: 'error', summary, evidence, fix, object: titleOf(configuration) };
    }
    if (!object.webhooks.every(isParked) || !hasStandbyEntry(mirror)) return [];
    const summary = `${titleOf(configuration)} is parked, but its mirror is still on standby`;
    const evidence = ['No controller has made the mirror live, so nothing is checked while the proxy is unreachable.'];
    return { severity: 'error', summary, evidence, fix, object: titleOf(configuration) };
  });
}

function policyFindings({ validatingadmissionpolicies }: Snapshot): Problem | undefined {
  const parked = parkedPolicies(validatingadmissionpolicies);
  if (parked.length === 0) return undefined;
  return {
    severity: 'error',
    summary: 'Parking was copied into ValidatingAdmissionPolicies, so they enforce nothing',
    evidence: firstFew(parked.map((name) => `ValidatingAdmissionPolicy ${name} selects by ${PARKED_KEY}`)),
    fix: 'If Gatekeeper generated them, run `blackstart adopt` for it and apply the values that it prints. Otherwise take the key out of their objectSelector.',
  };
}

export function parking({ snapshot }: Analysis): Problem[] {
  return [sourceFindings(snapshot), policyFindings(snapshot) ?? []].flat();
}

/** What `status` holds against a source that has a mirror, in its words. The check `parking` has the graver cases. */
export function mirrors({ snapshot: { config, configurations } }: Analysis): Problem[] {
  const pairs = config ? allPairs(config, configurations.find) : [];
  if (!config || !pairs.some(({ mirror }) => mirror)) return [];
  return assess(pairs, config).flatMap(({ engine, kind, name, mirrored, standby, problems }): Problem | [] => {
    const object = configurations.find(kind, name);
    const problem = problems.unparked ?? (problems.unmirrored || standby ? undefined : problems.stale);
    if (!object || !mirrored || !problem) return [];
    const title = titleOf({ kind, object });
    return {
      severity: 'warning',
      summary: `${title} ${problems.unparked ? 'has a mirror, but is not adopted' : 'has a stale mirror'}`,
      evidence: [problem],
      fix: problems.unparked
        ? `Run \`${commandLine('blackstart', 'adopt', engine)}\`.`
        : 'See `blackstart status` for why the controller has not updated it. If you keep it by hand, write it again with `blackstart mirror`.',
      object: title,
    };
  });
}

export function invalidConfig({ snapshot: { configProblem } }: Analysis): Problem | undefined {
  if (!configProblem) return undefined;
  return {
    severity: 'error',
    summary: "Blackstart's config is invalid, so the proxy will not start again",
    evidence: [configProblem, 'Running replicas keep the last good config, and lose it when they restart.'],
    fix: 'Correct it, and confirm with `blackstart check --skip-files`.',
  };
}
