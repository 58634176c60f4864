import { groupBy } from '../../collections.ts';
import type { BootGraph } from '../boot/graph.ts';
import { occasionalWrites } from '../boot/occasional.ts';
import { remedy } from '../boot/remedy.ts';
import { describeWrite } from '../boot/write.ts';
import { type Finding, firstFew } from '../finding.ts';
import { type Hook, titleOf } from '../hooks.ts';
import type { Snapshot } from '../snapshot.ts';

/** An ordinary start needs none of these writes, but one that does waits for the webhook, which may wait for it. */
export function systemWrites(hooks: readonly Hook[], graph: BootGraph, snapshot: Snapshot): Finding[] {
  const anywhere = occasionalWrites(snapshot).map((write) => ({ write, whose: '' }));
  const refusals = hooks.flatMap((hook) => {
    const own = graph
      .awaitedBy(hook)
      .flatMap(({ title, occasional = [] }) => occasional.map((write) => ({ write, whose: `, for ${title}` })));
    return [...own, ...anywhere].filter(({ write }) => graph.refuses(hook, write)).map((each) => ({ hook, ...each }));
  });
  return [...groupBy(refusals, ({ hook }) => hook.configuration)].map(([configuration, group]) => ({
    check: 'system-writes',
    severity: 'warning',
    summary: `${titleOf(configuration)} refuses system writes until its own pods run, and some starts need them`,
    evidence: firstFew(
      group.map(({ hook, write, whose }) => `"${hook.webhook.name}" must admit ${describeWrite(write)}${whose}`),
      4,
    ),
    fix: remedy(
      group.map(({ hook, write }) => ({ hook, writes: [write] })),
      snapshot,
      { byInit: false },
    ),
    location: snapshot.places.get(titleOf(configuration)),
  }));
}
