import type { Webhook } from '../kube/objects.ts';
import type { Slim } from '../kube/schema.ts';
import { hasFailedOver, routeOf } from '../mirror/names.ts';
import { isParked } from '../mirror/parking.ts';
import { asMirror, mirrorOf, mirrorsIn } from '../mirror/source.ts';
import { clientConfigFor, targetOf } from '../mirror/target.ts';
import type { Severity } from './finding.ts';
import { type Hook, isProxied, titleOf } from './hooks.ts';
import type { Snapshot } from './snapshot.ts';

/** What follows if a server cannot be called, worst first. */
const LOSSES = {
  refused: ['error', 'the writes that its webhooks match are refused'],
  unconverted: [
    'error',
    'custom resources cannot be read or written in all their versions, and garbage collection can stop',
  ],
  uncovered: ['error', "the writes that its mirror's entries match are refused, unless a rule covers them"],
  failover: ['error', 'the mirrors stay in failover, where only lifeline rules apply'],
  unchecked: ['warning', 'the writes that its webhooks match go unchecked'],
  standby: ['warning', 'no engine can be adopted. The mirrors stand by, so policy is not affected'],
} as const satisfies Record<string, [Severity, string]>;

/** Something on whose behalf a webhook server is called. */
export interface Caller {
  title: string;
  clientConfig: Webhook['clientConfig'];
  loss: keyof typeof LOSSES;
  /** Set if it is a mirror: the engine's name, and which of the two this address leads to. */
  mirror?: { engine: string; reaches: 'proxy' | 'engine' };
}

export interface Conversion extends Caller {
  definition: Slim<'customresourcedefinitions'>;
}

/** With a single version there is nothing to convert. */
export function conversionsOf({ customresourcedefinitions }: Snapshot): Conversion[] {
  return customresourcedefinitions.flatMap((definition) => {
    const { conversion, versions } = definition.spec;
    const { clientConfig } = conversion.webhook;
    if (conversion.strategy !== 'Webhook' || !clientConfig || versions.length < 2) return [];
    const title = `CustomResourceDefinition ${definition.metadata.name}`;
    return { title, definition, clientConfig, loss: 'unconverted' };
  });
}

function callerOf(hook: Hook, { configurations }: Snapshot): Caller | undefined {
  const { configuration, webhook, engine, failsClosed } = hook;
  const { clientConfig } = webhook;
  if (!isParked(webhook)) {
    const loss = routeOf(webhook)?.standby && engine ? 'standby' : failsClosed ? 'refused' : 'unchecked';
    const mirror = engine ? ({ engine, reaches: isProxied(hook) ? 'proxy' : 'engine' } as const) : undefined;
    return { title: titleOf(configuration), clientConfig, loss, mirror };
  }
  // The API server no longer calls a parked webhook. The proxy calls its server, for the mirror.
  const { kind, object: source } = configuration;
  const object = mirrorOf(kind, source.metadata.name, configurations.find);
  const name = object && asMirror({ kind, object }, configurations.find)?.engine;
  if (!name) return undefined;
  const loss = failsClosed ? 'uncovered' : 'unchecked';
  return { title: titleOf({ kind, object }), clientConfig, loss, mirror: { engine: name, reaches: 'engine' } };
}

/** A mirror in failover has no entry that calls the proxy, and waits for it all the same. */
function failoversOf({ configurations }: Snapshot): Caller[] {
  return mirrorsIn(configurations).flatMap(({ kind, object, engine }) => {
    const target = targetOf(object);
    if (!engine || !target || !hasFailedOver(object)) return [];
    const clientConfig = clientConfigFor(target, '/');
    return { title: titleOf({ kind, object }), clientConfig, loss: 'failover', mirror: { engine, reaches: 'proxy' } };
  });
}

export function callersOf(snapshot: Snapshot, hooks: readonly Hook[]): Caller[] {
  const matching = hooks.filter(({ webhook }) => webhook.rules?.length);
  const webhooks = matching.flatMap((hook) => callerOf(hook, snapshot) ?? []);
  return [...webhooks, ...failoversOf(snapshot), ...conversionsOf(snapshot)];
}

/** What it means for the cluster that none of these calls gets through. */
export function consequenceOf(callers: readonly Caller[]): { severity: Severity; effect: string } {
  const worst = (Object.keys(LOSSES) as Caller['loss'][]).find((each) => callers.some(({ loss }) => loss === each));
  const [severity, effect] = LOSSES[worst ?? 'unchecked'];
  return { severity, effect };
}
