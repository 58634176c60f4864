import { groupBy } from '../../collections.ts';
import { RuleSet } from '../../verdict/match.ts';
import { engineAddress } from '../boot/graph.ts';
import { type BootWrite, describeWrite } from '../boot/write.ts';
import { drainRemedy, type Hold } from '../drain/remedy.ts';
import { isEvicted } from '../drain/servers.ts';
import { heldWrites } from '../drain/writes.ts';
import { type Finding, firstFew } from '../finding.ts';
import { type Hook, isProxied, titleOf } from '../hooks.ts';
import type { Snapshot } from '../snapshot.ts';

function heldBy(hook: Hook, snapshot: Snapshot): BootWrite[] {
  const { webhook, engine, failsClosed } = hook;
  if (!failsClosed) return [];
  if (isEvicted(webhook.clientConfig, snapshot)) return heldWrites(hook, snapshot, () => true);
  if (!engine || !isProxied(hook) || !isEvicted(engineAddress(hook, snapshot), snapshot)) return [];
  // A proxy that outlasts the drain sees its engine go down, which opens no rule that is for cold starts.
  const rules = new RuleSet(snapshot.config?.rules ?? [], engine);
  return heldWrites(hook, snapshot, (write) => !rules.matching(write).some(({ during }) => during === 'any-outage'));
}

export function drainHolds(snapshot: Snapshot, hooks: readonly Hook[]): Hold[] {
  return hooks.flatMap((hook) => heldBy(hook, snapshot).map((write) => ({ hook, write })));
}

export function drainFindings(holds: readonly Hold[], snapshot: Snapshot): Finding[] {
  return [...groupBy(holds, ({ hook }) => hook.configuration)].map(([configuration, group]) => ({
    check: 'drain',
    severity: 'warning',
    summary: `${titleOf(configuration)} can hold up a drain that evicts the pods behind it`,
    evidence: firstFew(
      group.map(({ hook, write }) => `"${hook.webhook.name}" must admit ${describeWrite(write)} by ${write.user}`),
    ),
    fix: drainRemedy(group, snapshot),
    location: snapshot.places.get(titleOf(configuration)),
  }));
}

export function drain(snapshot: Snapshot, hooks: readonly Hook[]): Finding[] {
  return drainFindings(drainHolds(snapshot, hooks), snapshot);
}
