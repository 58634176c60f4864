import { Coverage } from '../admission/coverage.ts';
import { ENGINE_KINDS, typeOfConfiguration } from '../engines/kinds.ts';
import { type Aside, nameInEntries, rescueInfix, setAside } from '../objects/rescued.ts';
import type { Configuration, Webhook, WebhookConfiguration } from '../objects/webhooks.ts';
import type { Rule } from '../verdict/rule.ts';
import { share } from './budget.ts';
import { failedOver } from './direct.ts';
import { draftOf } from './draft.ts';
import { halve } from './halves.ts';
import { inOrder } from './in-place.ts';
import { CONDITION_NAME, webhookNameIn } from './names.ts';
import { normalize } from './source.ts';

/** A webhook to split for the length of a rescue. It may be one of Blackstart's own entries. */
export interface RescuedWebhook {
  configuration: Configuration;
  webhook: Webhook;
  /** What its entries call: the engine, since a proxy may be down, and would refuse what its own rules lack. */
  clientConfig: Webhook['clientConfig'];
}

/** Each of a webhook's conditions needs a name of its own, and its entries add one of this name. */
function withConditionRenamed({ matchConditions, ...rest }: Webhook): Webhook {
  const renamed = matchConditions?.map((each) =>
    each.name === CONDITION_NAME ? { ...each, name: 'blackstart.io/entry' } : each,
  );
  return { ...rest, matchConditions: renamed };
}

/** Every entry calls the engine, so whatever that denies stays denied. Only the lifelines fail open. */
export function rescueEntries(
  webhooks: readonly RescuedWebhook[],
  rules: readonly Rule[],
  since: number,
): Map<Webhook, Webhook[]> {
  const coverage = new Coverage(rules, { strict: false, namespace: '' });
  const drafted = webhooks.map(({ configuration, webhook, clientConfig }) => {
    const [{ kind }, infix] = [configuration, rescueInfix(since, howToSetAside(configuration, webhook))];
    const source = normalize(
      { ...withConditionRenamed(webhook), name: nameInEntries(webhook.name), clientConfig },
      kind,
    );
    const drafts = halve(source, coverage)
      .map(failedOver)
      .map((entry) => ({ ...entry, prefix: entry.prefix + infix }))
      .map((entry) => draftOf({ kind, engine: { name: '' } }, source, entry, false));
    return { webhook, drafts };
  });
  const { secondsOf } = share(drafted.flatMap(({ drafts }) => drafts));
  return new Map(
    drafted.map(({ webhook, drafts }) => [
      webhook,
      drafts.map((each) => ({ ...each.webhook, timeoutSeconds: secondsOf(each) })),
    ]),
  );
}

/** Gatekeeper copies its validating webhook's selectors into admission policies, which parking would turn off. */
function howToSetAside({ kind, object }: Configuration, { name }: Webhook): Aside {
  const copiesSelectors = ENGINE_KINDS[typeOfConfiguration(object)].parkingHazard !== undefined;
  return copiesSelectors && kind === 'validating' && webhookNameIn(name) === name ? 'muted' : 'parked';
}

/** The configuration with these entries in place of their webhooks. */
export function withRescue(
  configuration: Configuration,
  entries: ReadonlyMap<Webhook, Webhook[]>,
): WebhookConfiguration {
  const { kind, object } = configuration;
  if (!object.webhooks?.some((each) => entries.has(each))) return object;
  const webhooks = inOrder(kind, object.webhooks, (each) => entries.get(each) ?? []).map((each) =>
    entries.has(each) ? setAside(each, howToSetAside(configuration, each)) : each,
  );
  return { ...object, webhooks };
}
