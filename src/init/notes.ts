import { unique } from '../collections.ts';
import type { Config, EngineConfig } from '../config/config.ts';
import { bootWrite, controller } from '../doctor/boot/write.ts';
import { diagnose, RESTART_CHECKS } from '../doctor/diagnose.ts';
import { type Finding, listOf } from '../doctor/finding.ts';
import { hooksOf } from '../doctor/hooks.ts';
import { hasNamespace, type Snapshot } from '../doctor/snapshot.ts';
import { mirrorName } from '../mirror/names.ts';
import { installedIn } from '../mirror/traces.ts';
import { RuleSet } from '../verdict/match.ts';
import type { Plan } from './plan.ts';
import { replicasFor } from './replicas.ts';

/** What doctor will still say of restarts and drains once the plan is carried out. */
export function remainingFindings({ after }: Plan): Finding[] {
  return diagnose(after).findings.filter(({ check }) => [...RESTART_CHECKS, 'drain', 'slow-lease'].includes(check));
}

export function shortfalls({ unprotected }: Plan, remaining: readonly Finding[]): string[] {
  const isExplained = ({ summary }: Finding): boolean =>
    [...unprotected.keys()]
      .flatMap((title) => [title, mirrorName(title)])
      .some((title) => summary.replaceAll(',', '').includes(`${title} `));
  return [
    ...[...unprotected].map(([title, why]) => `Cannot protect ${title}, ${why}.`),
    ...remaining.map((finding) => {
      const { summary, evidence, fix } = finding;
      return `Still left: ${[summary, ...evidence.slice(0, 1)].join('. ').replace(/\.?$/, '.')}${isExplained(finding) ? '' : ` ${fix}`}`;
    }),
  ];
}

function mayExist(namespace: string, snapshot: Snapshot): boolean {
  return !snapshot.complete.has('namespaces') || hasNamespace(snapshot, namespace);
}

/** The namespaces in which a rule admits a pod that one of the engine's mutating webhooks may have changed. */
function unmutatedIn(engine: EngineConfig, config: Config, before: Snapshot): string[] {
  const mutators = hooksOf(before).filter(
    ({ configuration: { kind, object }, webhook, failsClosed }) =>
      kind === 'mutating' &&
      failsClosed &&
      engine.configurations.mutating.includes(object.metadata.name) &&
      !engine.exceptWebhooks.includes(webhook.name),
  );
  const rules = new RuleSet(config.rules, engine.name);
  return unique(rules.rules.flatMap(({ namespaces = [] }) => namespaces))
    .filter((namespace) => mayExist(namespace, before) && ![config.namespace, 'kube-node-lease'].includes(namespace))
    .filter((namespace) => {
      const pod = bootWrite('CREATE', 'pods', controller('replicaset'), { namespace, unseen: 'its pods' });
      return rules.matching(pod).length > 0 && mutators.some((hook) => hook.matches(pod) !== false);
    });
}

function engineWarnings(engine: EngineConfig, config: Config, before: Snapshot): string[] {
  const unmutated = unmutatedIn(engine, config, before);
  return [
    unmutated.length > 0 &&
      `While engine "${engine.name}" is down, pods in ${unmutated.join(', ')} are admitted without its changes, such as a sidecar, and run so until they are replaced. \`blackstart report\` lists them.`,
    engine.namespace === 'default' &&
      `Engine "${engine.name}" runs in default, so \`core\` opens that namespace to whoever may write there. Give it a namespace of its own.`,
  ].flatMap((each) => each || []);
}

/** What a person should know before using the values. */
export function warningsOn({ before, after: { config }, rules, obstacles, network }: Plan, seen: Snapshot): string[] {
  if (!config) return [];
  const installed = installedIn(seen.configurations);
  const onlyDrains = !installed && obstacles.every(({ victim }) => !victim);
  return [
    onlyDrains &&
      'No webhook was seen to deadlock a restart. You need these values only if a drain can evict every pod of an engine.',
    ...config.engines.flatMap((engine) => engineWarnings(engine, config, before)),
    ...rules
      .filter(({ rule }) => rule.namespaces)
      .map(
        ({ rule, components }) =>
          `Rule ${rule.name} opens namespace ${rule.namespaces} for ${listOf(components)}. Anyone can give a workload such a name or mounts, so make sure that it is the real one, and that no tenant writes there.`,
      ),
    network.warning,
    replicasFor(before).problem,
    installed &&
      `Blackstart is installed in ${installed}. These values are made anew, with none of your own rules or settings, so compare them with \`helm get values\` before an upgrade.`,
  ].flatMap((each) => each || []);
}
