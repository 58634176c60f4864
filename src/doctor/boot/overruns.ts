import { groupBy } from '../../collections.ts';
import type { Hook } from '../hooks.ts';
import type { Doubt } from '../matcher.ts';
import { type Component, type Components, waitsOf } from './components.ts';
import { doubtsOf } from './cycles.ts';
import type { BootWrite } from './write.ts';

/** The API server gives up on a write after this long, whatever its webhooks' failurePolicy. */
export const DEADLINE_SECONDS = 34;

/** A write that runs out of time on webhooks that fail open, and whose servers wait for the component that sends it. */
export interface Overrun {
  from: Component;
  write: BootWrite;
  hooks: Hook[];
  doubts: Doubt[];
}

/** Mutating webhooks are called in turn, and then the validating ones side by side. */
export function secondsOf(hooks: readonly Hook[], timeoutOf = (hook: Hook): number => hook.timeoutSeconds): number {
  let [inTurn, sideBySide] = [0, 0];
  for (const hook of hooks) {
    if (hook.configuration.kind === 'mutating') inTurn += timeoutOf(hook);
    else sideBySide = Math.max(sideBySide, timeoutOf(hook));
  }
  return inTurn + sideBySide;
}

function overrunOf(from: Component, write: BootWrite, waiting: { hook: Hook; doubt?: Doubt }[]): Overrun | undefined {
  const met = waiting.flatMap(({ hook, doubt }) => {
    const answer = hook.matches(write);
    if (answer === false || (answer !== true && answer.optIn)) return [];
    return { hook, doubt: answer === true ? doubt : answer };
  });
  const crowd = [met.filter(({ doubt }) => !doubt), met].find(
    (each) => secondsOf(each.map(({ hook }) => hook)) >= DEADLINE_SECONDS,
  );
  return crowd && { from, write, hooks: crowd.map(({ hook }) => hook), doubts: doubtsOf(crowd) };
}

/** A webhook that fails closed is left out, since it closes a cycle by itself. */
export function findOverruns(hooks: readonly Hook[], components: Components): Overrun[] {
  const waits = hooks
    .filter(({ failsClosed }) => !failsClosed)
    .flatMap((hook) => ({ hook, server: components.behind(hook.webhook.clientConfig) }))
    .flatMap(({ hook, server }) => (server ? [...waitsOf(server)].map(([on, doubt]) => ({ hook, on, doubt })) : []));
  return [...groupBy(waits, ({ on }) => on)].flatMap(([from, waiting]) =>
    from.writes.flatMap((write) => overrunOf(from, write, waiting) ?? []),
  );
}
