import { unique } from '../collections.ts';
import type { BootWrite } from '../doctor/boot/write.ts';
import { addressOf } from '../doctor/engine-entry.ts';
import { type Hook, isProxied } from '../doctor/hooks.ts';
import type { Snapshot } from '../doctor/snapshot.ts';
import { coverageOf } from '../mirror/coverage.ts';
import { routeOf } from '../mirror/names.ts';
import { decide } from '../verdict/decide.ts';
import { RuleSet } from '../verdict/match.ts';

/** What becomes of a write at every webhook that it meets, while none of their servers runs. */
export interface Outcome {
  verdict: 'admitted' | 'refused' | 'undetermined';
  /** What admits it. Empty if it meets no webhook. */
  by: string[];
  /** What must be back before it is admitted. */
  needs: string[];
}

/** In the morning the proxy is new, and finds its engine cold. In the evening it sees the engine go down. */
export type EngineState = 'cold' | 'down';

type Passage = { by: string } | { needs: string; doubtful?: boolean };

function unproxied({ engine, webhook, failsClosed }: Hook): Passage {
  if (!failsClosed) return { by: `Ignore on ${webhook.name}` };
  const { service, url } = webhook.clientConfig;
  if (engine) return { needs: `engine ${engine}` };
  return { needs: service ? `Service ${addressOf(service)}` : `${URL.parse(url ?? '')?.host}` };
}

/** An entry that stands by, or whose source fails open, needs no rule. */
function openByRoute({ webhook }: Hook): Passage | undefined {
  const route = routeOf(webhook);
  if (route?.standby) return { by: 'standby' };
  return route?.policy === 'ignore' ? { by: `Ignore on ${webhook.name}` } : undefined;
}

function atProxy(hook: Hook, engine: string, write: BootWrite, kind: EngineState, { config }: Snapshot): Passage {
  const open = openByRoute(hook);
  if (open) return open;
  const needs = `engine ${engine}`;
  if (!config) return hook.failsClosed ? { needs, doubtful: true } : { by: 'a lifeline rule' };
  const matching = new RuleSet(config.rules, engine).matching(write);
  const verdict = decide({ kind, forMs: 0 }, matching, 'fail');
  if (verdict.outcome === 'failed_closed') return { needs };
  const until = matching.find(({ name }) => name === verdict.rule)?.until;
  return { by: `rule ${verdict.rule}${until ? ` until ${new Date(until).toISOString()}` : ''}` };
}

function withoutProxy(hook: Hook, engine: string, write: BootWrite, { config }: Snapshot): Passage {
  if (hook.failsClosed) return { needs: 'the proxy' };
  const open = openByRoute(hook);
  if (open) return open;
  const registration = config && coverageOf(config, engine).entryFor(write);
  return { by: registration?.entry === 'lifeline' ? `lifeline ${registration.rule}` : 'a lifeline entry' };
}

function outcomeOf(met: readonly { passage: Passage; certain: boolean }[]): Outcome {
  const refusals = met.flatMap(({ passage, certain }) =>
    'needs' in passage ? { needs: passage.needs, certain: certain && !passage.doubtful } : [],
  );
  const by = unique(met.flatMap(({ passage }) => ('by' in passage ? passage.by : [])));
  if (refusals.length === 0) return { verdict: 'admitted', by, needs: [] };
  const verdict = refusals.some(({ certain }) => certain) ? 'refused' : 'undetermined';
  return { verdict, by: [], needs: unique(refusals.map(({ needs }) => needs)) };
}

/** With every engine down and the proxy up, and then with the proxy down too. */
export function outcomesOf(
  write: BootWrite,
  state: EngineState,
  hooks: readonly Hook[],
  snapshot: Snapshot,
): { engineDown: Outcome; proxyDown: Outcome } {
  const met = hooks.map((hook) => ({ hook, answer: hook.matches(write) })).filter(({ answer }) => answer !== false);
  const given = (proxied: (hook: Hook, engine: string) => Passage): Outcome =>
    outcomeOf(
      met.map(({ hook, answer }) => ({
        passage: hook.engine && isProxied(hook) ? proxied(hook, hook.engine) : unproxied(hook),
        certain: answer === true,
      })),
    );
  return {
    engineDown: given((hook, engine) => atProxy(hook, engine, write, state, snapshot)),
    proxyDown: given((hook, engine) => withoutProxy(hook, engine, write, snapshot)),
  };
}
