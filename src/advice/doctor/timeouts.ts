import { groupBy, unique } from '../../collections.ts';
import type { Analysis } from '../../model/analysis.ts';
import { systemLeases } from '../../model/chain.ts';
import { DEADLINE_SECONDS, type Overrun, secondsOf } from '../../model/graph.ts';
import type { Hook } from '../../model/hooks.ts';
import { describeWrite } from '../../model/writes.ts';
import { titleOf } from '../../objects/webhooks.ts';
import { firstFew, listOf, type Problem, unknowns } from '../finding.ts';
import { exclusion } from '../remedy.ts';

/** Leaves the API server time to store the object. */
const ROOMY_SECONDS = 30;

function describe({ from, write, hooks }: Overrun): string {
  const shares = listOf(hooks.map(({ webhook, timeoutSeconds }) => `${timeoutSeconds} s for "${webhook.name}"`));
  return `${describeWrite(write)}, for ${from.title}, can wait ${secondsOf(hooks)} s: ${shares}`;
}

/** The longest timeout that these webhooks can all be given. 0 if even one second is too long. */
function longestFitting(overruns: readonly Overrun[], changed: ReadonlySet<Hook>): number {
  const fits = (cap: number): boolean => {
    const timeoutOf = (hook: Hook): number => Math.min(hook.timeoutSeconds, changed.has(hook) ? cap : ROOMY_SECONDS);
    return overruns.every(({ hooks }) => secondsOf(hooks, timeoutOf) <= ROOMY_SECONDS);
  };
  let cap = ROOMY_SECONDS;
  while (cap > 0 && !fits(cap)) cap--;
  return cap;
}

/** A mirror's entries are not edited by hand. */
function fixFor(overruns: readonly Overrun[]): string {
  const own = unique(overruns.flatMap(({ hooks }) => hooks)).filter(({ engine }) => !engine);
  if (own.length === 0)
    return "Shorten the timeouts of these mirrors' sources, or cover these writes with a lifeline rule, as `blackstart init` does.";
  const cap = longestFitting(overruns, new Set(own));
  const writes = overruns.map(({ write }) => write);
  if (cap === 0) return `Giving up enforcement there for good, ${exclusion(writes, own)}.`;
  const slow = own.filter(({ timeoutSeconds }) => timeoutSeconds > cap).map(({ webhook }) => `"${webhook.name}"`);
  return `Set timeoutSeconds to ${cap} or less on ${unique(slow).join(', ')}. Or put Blackstart in front of them: \`blackstart init\` writes the values.`;
}

export function timeouts({ graph: { overruns: all } }: Analysis): Problem | undefined {
  const certain = all.filter(({ doubts }) => doubts.length === 0);
  const overruns = certain.length > 0 ? certain : all;
  const titles = overruns.flatMap(({ hooks }) => hooks.map(({ configuration }) => titleOf(configuration)));
  if (overruns.length === 0) return undefined;
  const claim = `timeouts of ${listOf(titles)} add up past the ${DEADLINE_SECONDS} s that a write may take`;
  return {
    severity: certain.length > 0 ? 'error' : 'undetermined',
    summary: certain.length > 0 ? `The ${claim}, and can deadlock a restart` : `Cannot tell whether the ${claim}`,
    evidence: [
      ...unknowns(overruns.flatMap(({ doubts }) => doubts)),
      ...firstFew(overruns.map(describe), 4),
      'Calls hang while the pod network drops packets. The write then fails even under failurePolicy: Ignore, and their servers need it in order to start.',
    ],
    fix: fixFor(all),
    object: titles[0],
  };
}

/** A leader has 10 s to renew its Lease, and gives each attempt half of that. */
const MOST_SECONDS = 3;

/** The failurePolicy makes no difference: Ignore only applies once the time has run out. */
export function slowLease({ snapshot, hooks }: Analysis): Problem[] {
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
      severity: certain ? 'error' : 'undetermined',
      summary: certain ? claim : `Cannot tell whether ${claim}`,
      evidence: [
        ...firstFew(evidence),
        'While it hangs, leaders lose their election and nodes are marked not ready, even under failurePolicy: Ignore.',
      ],
      object: titleOf(configuration),
      fix: group[0].hook.engine
        ? "Keep the `core` preset in Blackstart's config and mirrors.strict off. Leases then get entries of their own."
        : `Set timeoutSeconds to ${MOST_SECONDS} or less on ${unique(group.map(({ hook }) => `"${hook.webhook.name}"`)).join(', ')}, or put Blackstart in front of it.`,
    };
  });
}
