import type { Config } from '../config/config.ts';
import { withParking } from '../engines/parking.ts';
import { idOf } from '../objects/kinds.ts';
import { SCHEMAS } from '../objects/schema.ts';
import { type Configuration, Configurations, type Webhook, type WebhookConfiguration } from '../objects/webhooks.ts';
import { asStored, withEntries, withoutEntries } from '../plan/in-place.ts';
import { planMirrors } from '../plan/mirrors.ts';
import { MANAGED_LABELS } from '../plan/names.ts';
import { allPairs, isMirror, type Pair, proxiedWebhooks } from '../plan/source.ts';
import { serviceTarget } from '../plan/target.ts';
import type { Snapshot } from './snapshot.ts';

function parkingOnly(configuration: Configuration, parked: readonly Webhook[]): Configuration {
  const { kind, object } = configuration;
  const webhooks = object.webhooks?.map((each) => ({
    ...each,
    objectSelector: withParking(each.objectSelector, parked.includes(each)),
  }));
  return { kind, object: { ...object, webhooks } };
}

/** The cluster as it would be had no engine been adopted. */
export function withoutBlackstart(snapshot: Snapshot): Snapshot {
  const sources = snapshot.configurations.all.filter(({ object }) => !isMirror(object));
  const configurations = new Configurations(
    sources.map(({ kind, object }) => parkingOnly({ kind, object: withoutEntries(object) }, [])),
  );
  return { ...snapshot, configurations, config: undefined, configProblem: undefined };
}

function replacing<Item extends Parameters<typeof idOf>[0]>(items: readonly Item[], added: Item): Item[] {
  return [...items.filter((each) => idOf(each) !== idOf(added)), added];
}

function registeredInPlace({ configurations }: Snapshot, config: Config, namespaces: string[]): Configuration[] {
  const pairs = allPairs(config, configurations.find).flatMap((pair) =>
    pair.source ? { ...pair, inPlace: pair.source } : [],
  );
  const plan = planMirrors(pairs, config, () => false, { namespaces });
  return configurations.all.map(({ kind, object }) => {
    const own = pairs.filter((pair) => pair.source === object && !plan.oversized.includes(pair));
    const add = (stored: WebhookConfiguration, pair: Pair): WebhookConfiguration =>
      withEntries(kind, stored, pair.engine.name, plan.mirrorOf(pair, serviceTarget(config, '')));
    return { kind, object: asStored(own.reduce(add, object)) };
  });
}

function registeredBeside({ configurations }: Snapshot, config: Config, namespaces: string[]): Configuration[] {
  const parking = (pairs: Pair[]): Configurations => {
    const parked = pairs.flatMap(proxiedWebhooks);
    return new Configurations(configurations.all.map((each) => parkingOnly(each, parked)));
  };
  const bare = allPairs(config, configurations.find);
  const pairs = allPairs(config, parking(bare).find).filter(({ source }) => source);
  const plan = planMirrors(pairs, config, () => false, { namespaces });
  const fits = ({ engine }: Pair): boolean => !plan.oversized.some((each) => each.engine === engine);
  const mirrors = pairs.filter(fits).map((pair) => {
    const object = plan.mirrorOf(pair, serviceTarget(config, ''));
    object.metadata.labels = { ...object.metadata.labels, ...MANAGED_LABELS };
    return { kind: pair.kind, object };
  });
  return [...parking(bare.filter(fits)).all, ...mirrors];
}

/** The cluster as it will be once the chart is installed with this config and this pod, and every engine is adopted. */
export function withBlackstart(bare: Snapshot, config: Config, template: { metadata: { labels: object } }): Snapshot {
  const names = bare.namespaces.map(({ metadata }) => metadata.name);
  const { namespace } = config;
  const metadata = { namespace, name: config.mirrors.service };
  const service = { metadata, spec: { selector: template.metadata.labels, ports: [{ port: config.listen.port }] } };
  const deployment = SCHEMAS.deployments.parse({ kind: 'Deployment', metadata, spec: { template } });
  const home = names.includes(namespace) ? [] : [SCHEMAS.namespaces.parse({ metadata: { name: namespace } })];
  return {
    ...bare,
    config,
    configurations: new Configurations((bare.inPlace ? registeredInPlace : registeredBeside)(bare, config, names)),
    namespaces: [...bare.namespaces, ...home],
    services: replacing(bare.services, SCHEMAS.services.parse(service)),
    deployments: replacing(bare.deployments, deployment),
  };
}
