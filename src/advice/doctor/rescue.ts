import { timeText } from '../../durations.ts';
import type { Analysis } from '../../model/analysis.ts';
import { rescuedSince, rescuedWebhooks } from '../../objects/rescued.ts';
import { titleOf } from '../../objects/webhooks.ts';
import { firstFew, listOf, type Problem } from '../finding.ts';
import { describeStuck, stuckIn } from '../rescue/stuck.ts';

export function stuck({ snapshot }: Analysis): Problem | undefined {
  const found = stuckIn(snapshot);
  const evidence = firstFew(describeStuck(found), 4);
  if (evidence.length === 0) return undefined;
  const summary =
    found.start.length > 0
      ? `The cluster is stuck now: webhooks hold up the start of ${listOf(found.servers.map(({ address }) => address))}`
      : 'A drain is stuck now: webhooks whose servers are down hold up the removal of its pods';
  const fix = "Run `blackstart rescue`. It opens only what is needed, keeps tenants' writes closed, and puts all back.";
  return { severity: 'error', summary, evidence, fix };
}

export function leftByRescue({ snapshot: { configurations } }: Analysis): Problem[] {
  return configurations.rescued.map((configuration) => {
    const since = rescuedSince([configuration]);
    const open = rescuedWebhooks(configuration.object).map((name) => `"${name}" fails open for what a start needs`);
    return {
      severity: 'error',
      summary: `${titleOf(configuration)} is still changed by a rescue${since ? ` that began at ${timeText(since)}` : ''}`,
      evidence:
        open.length > 0 ? firstFew(open) : ["It is not as its owner wrote it, so the owner's next upgrade may fail."],
      fix: 'Unless that rescue is still running, run `blackstart rescue --undo`.',
      object: titleOf(configuration),
    };
  });
}
