import { unique } from '../../collections.ts';
import { exclusion } from '../boot/exclusion.ts';
import type { BootGraph } from '../boot/graph.ts';
import { DEADLINE_SECONDS, type Overrun, secondsOf } from '../boot/overruns.ts';
import { describeWrite } from '../boot/write.ts';
import { type Finding, firstFew, listOf } from '../finding.ts';
import { type Hook, titleOf } from '../hooks.ts';
import type { Snapshot } from '../snapshot.ts';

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

export function timeouts({ overruns: all }: BootGraph, snapshot: Snapshot): Finding[] {
  const certain = all.filter(({ doubts }) => doubts.length === 0);
  const overruns = certain.length > 0 ? certain : all;
  const titles = overruns.flatMap(({ hooks }) => hooks.map(({ configuration }) => titleOf(configuration)));
  if (overruns.length === 0) return [];
  const claim = `timeouts of ${listOf(titles)} add up past the ${DEADLINE_SECONDS} s that a write may take`;
  return [
    {
      check: 'timeouts',
      severity: certain.length > 0 ? 'error' : 'undetermined',
      summary: certain.length > 0 ? `The ${claim}, and can deadlock a restart` : `Cannot tell whether the ${claim}`,
      evidence: [
        ...firstFew(overruns.flatMap(({ doubts }) => doubts.map(({ unknown }) => `Unknown: ${unknown}`))),
        ...firstFew(overruns.map(describe), 4),
        'Calls hang while the pod network drops packets. The write then fails even under failurePolicy: Ignore, and their servers need it in order to start.',
      ],
      fix: fixFor(all),
      location: snapshot.places.get(titles[0] as string),
    },
  ];
}
