import { type Finding, firstFew, groupBy } from '../finding.ts';
import { type Hook, titleOf } from '../hooks.ts';
import type { Snapshot } from '../snapshot.ts';
import type { Refusals } from '../workloads.ts';

export function stalledWorkloads(_snapshot: Snapshot, hooks: readonly Hook[], refusals: Refusals): Finding[] {
  const stalled = [...refusals].filter(([, { webhook }]) => webhook);
  return [...groupBy(stalled, ([, { webhook }]) => webhook)].map(([name, group]) => {
    const hook = hooks.find(({ webhook }) => webhook.name === name);
    const cure = hook?.engine
      ? `Bring engine "${hook.engine}" back (see \`blackstart status\`), then`
      : "Bring the webhook's server back or exempt these namespaces from it, then";
    return {
      check: 'stalled-workloads',
      severity: 'error',
      summary: `Webhook "${name}" ${hook ? `of ${titleOf(hook.configuration)} keeps` : 'kept'} workloads from creating pods`,
      evidence: [...firstFew(group.map(([workload]) => `${workload} lacks pods`)), `The error: ${group[0][1].message}`],
      fix: `${hook ? cure : 'The webhook is gone, so'} run \`blackstart wake\`. Left alone, controllers wait up to 1000 s to retry.`,
    };
  });
}
