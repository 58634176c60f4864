import { isParked, isParkedByLabel, PARKED_KEY, parkedPolicies, REPLACED_KEY } from '../../engines/parking.ts';
import type { Analysis } from '../../model/analysis.ts';
import { isFromManifest } from '../../model/hooks.ts';
import type { Snapshot } from '../../model/snapshot.ts';
import { titleOf } from '../../objects/webhooks.ts';
import { assess } from '../../plan/assess.ts';
import { hasStandbyEntry } from '../../plan/names.ts';
import { allPairs, isMirror, mirrorOf, unmirroredWebhooks } from '../../plan/source.ts';
import { engineOf, parkedInValues, TAKE_OUT_PARKING } from '../../plan/traces.ts';
import { commandLine } from '../../text.ts';
import { firstFew, type Problem } from '../finding.ts';

function sourceFindings(snapshot: Snapshot): Problem[] {
  const { configurations } = snapshot;
  return configurations.all.flatMap((configuration): Problem | [] => {
    const { kind, object } = configuration;
    if (isMirror(object) || !object.webhooks?.some(isParked)) return [];
    const mirror = mirrorOf(kind, object.metadata.name, configurations.find);
    const engine = engineOf(configurations, kind, object.metadata.name);
    const fix = `Run \`blackstart release ${engine}\`, which needs nothing of Blackstart to be left. To keep Blackstart, see \`blackstart status\`.`;
    const uncovered = unmirroredWebhooks(object, mirror);
    if (uncovered.length > 0) {
      const summary = `${titleOf(configuration)} is parked and has no mirror, so its policies are not enforced`;
      const evidence = firstFew(uncovered.map(({ name }) => `"${name}" matches no ordinary request`));
      return { severity: 'error', summary, evidence, fix, object: titleOf(configuration) };
    }
    if (!object.webhooks.every(isParked) || !hasStandbyEntry(mirror)) {
      if (!object.webhooks.some(isParkedByLabel) || isFromManifest(configuration, snapshot)) return [];
      const summary = `${titleOf(configuration)} is parked by the label ${PARKED_KEY}`;
      return {
        severity: 'warning',
        summary,
        evidence: [],
        fix: `It is ${parkedInValues(engine)}`,
        object: titleOf(configuration),
      };
    }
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
    evidence: firstFew(parked.map((name) => `ValidatingAdmissionPolicy ${name} selects by a parking key`)),
    fix: 'If Gatekeeper generated them, run `blackstart adopt` for it and apply the values that it prints. Otherwise take the key out of their objectSelector.',
  };
}

function fileFindings({ parkedFiles }: Snapshot): Problem[] {
  return parkedFiles.map((at) => ({
    severity: 'error',
    summary: `${at} parks an engine's webhooks, so a cluster that is built from it enforces none of their policies`,
    evidence: ['Blackstart parks webhooks in the live objects, and needs nothing in any file.'],
    fix: `${TAKE_OUT_PARKING}, or any with ${REPLACED_KEY}. Where Blackstart runs, the engine stays protected.`,
    location: at,
  }));
}

export function parking({ snapshot }: Analysis): Problem[] {
  return [fileFindings(snapshot), sourceFindings(snapshot), policyFindings(snapshot) ?? []].flat();
}

/** What `status` holds against a source that has a mirror, in its words. The check `parking` has the graver cases. */
export function mirrors({ snapshot: { config, configurations } }: Analysis): Problem[] {
  const pairs = config ? allPairs(config, configurations.find) : [];
  if (!config || !pairs.some(({ mirror }) => mirror)) return [];
  return assess(pairs, config).flatMap(({ engine, kind, name, mirrored, inPlace, standby, problems }): Problem | [] => {
    const object = configurations.find(kind, name);
    const problem = problems.unparked ?? (problems.unmirrored || standby ? undefined : problems.stale);
    if (!object || !mirrored || !problem) return [];
    const title = titleOf({ kind, object });
    return {
      severity: 'warning',
      summary: `${title} ${problems.unparked ? 'has a mirror, but is not adopted' : inPlace ? 'has stale entries' : 'has a stale mirror'}`,
      evidence: [problem],
      fix: problems.unparked
        ? `See \`blackstart status\` for why the controller has not parked it, or run \`${commandLine('blackstart', 'adopt', engine)}\`.`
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
