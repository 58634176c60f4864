import { groupBy, unique } from '../../collections.ts';
import { isDirect, webhookNameIn } from '../../mirror/names.ts';
import { isParked } from '../../mirror/parking.ts';
import type { Stall } from '../../recovery/stalled.ts';
import { DENIAL_PREFIX } from '../../wire/reply.ts';
import { podCreator } from '../boot/chain.ts';
import { DEADLINE_SECONDS, secondsOf } from '../boot/overruns.ts';
import { bootWrite } from '../boot/write.ts';
import { type Finding, firstFew, listOf } from '../finding.ts';
import { type Hook, titleOf } from '../hooks.ts';
import type { Snapshot } from '../snapshot.ts';
import type { Refusal, Refusals } from '../workloads.ts';

type Stalled = [workload: string, refusal: Refusal];

const WAKE = 'run `blackstart wake`. Left alone, controllers wait up to 1000 s to retry.';

function finding(group: readonly [Stalled, ...Stalled[]], summary: string, fix: string, more: string[] = []): Finding {
  const lacking = firstFew(group.map(([workload]) => `${workload} lacks pods`));
  const evidence = [...lacking, `The error: ${group[0][1].message}`, ...more];
  return { check: 'stalled-workloads', severity: 'error', summary, evidence, fix };
}

/**
 * A mirror's entry is named after its source's webhook, and failover renames it. A parked source is not called, and
 * standby refuses nothing.
 */
function culpritOf(name: string, hooks: readonly Hook[]): Hook | undefined {
  const namesakes = hooks.filter(({ webhook, engine }) =>
    engine ? webhookNameIn(webhook.name) === webhookNameIn(name) : webhook.name === name && !isParked(webhook),
  );
  return namesakes.find(({ failsClosed }) => failsClosed) ?? namesakes[0];
}

function cureFor(hook: Hook, { webhook: name = '', message = '' }: Stall): string {
  if (!hook.engine) return "Bring the webhook's server back or exempt these namespaces from it";
  const absent =
    !isDirect({ name }) && !message.includes(DENIAL_PREFIX) ? "Blackstart's proxy" : `engine "${hook.engine}"`;
  return `Bring ${absent} back (see \`blackstart status\`)`;
}

function refused(stalled: readonly Stalled[], hooks: readonly Hook[]): Finding[] {
  return [...groupBy(stalled, ([, { webhook }]) => webhook)].map(([name, group]) => {
    const hook = culpritOf(name ?? '', hooks);
    if (!hook)
      return finding(group, `Webhook "${name}" kept workloads from creating pods`, `The webhook is gone, so ${WAKE}`);
    const summary = `Webhook "${name}" of ${titleOf(hook.configuration)} keeps workloads from creating pods`;
    return finding(group, summary, `${cureFor(hook, group[0][1])}, then ${WAKE}`);
  });
}

/** The error names no webhook, and a slow etcd gives the same one. So webhooks are blamed only if they can take that long. */
function timedOut(stalled: readonly Stalled[], hooks: readonly Hook[]): Finding[] {
  const places = [...groupBy(stalled, ([, { namespace }]) => namespace)].map(([namespace, group]) => {
    const create = bootWrite('CREATE', 'pods', podCreator(''), { namespace, unseen: 'their pods' });
    return { group, met: hooks.filter((hook) => hook.matches(create) !== false) };
  });
  return [...groupBy(places, ({ met }) => secondsOf(met) >= DEADLINE_SECONDS)].map(([isExplained, same]) => {
    const group = same.flatMap((place) => place.group) as [Stalled, ...Stalled[]];
    const met = unique(same.flatMap((place) => place.met)).sort((a, b) => b.timeoutSeconds - a.timeoutSeconds);
    const shares = listOf(met.map(({ webhook, timeoutSeconds }) => `"${webhook.name}" (${timeoutSeconds} s)`));
    if (!isExplained)
      return finding(
        group,
        'Pod creates time out, which no webhook explains',
        `Check the API server and etcd, then ${WAKE}`,
      );
    return finding(
      group,
      `Pod creates time out, and the timeouts of their webhooks add up past ${DEADLINE_SECONDS} s`,
      `Bring those webhooks' servers back or shorten their timeoutSeconds, then ${WAKE}`,
      [`The error names no webhook. These can be called: ${shares}`],
    );
  });
}

export function stalledWorkloads(_snapshot: Snapshot, hooks: readonly Hook[], refusals: Refusals): Finding[] {
  const having = (cause: keyof Stall): Stalled[] => [...refusals].filter(([, stall]) => stall[cause]);
  return [...refused(having('webhook'), hooks), ...timedOut(having('timedOut'), hooks)];
}
