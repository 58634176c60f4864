import type { Config } from '../config/config.ts';
import { withParking } from '../engines/parking.ts';
import { idOf } from '../objects/kinds.ts';
import { SCHEMAS } from '../objects/schema.ts';
import { type Configuration, Configurations, type Webhook } from '../objects/webhooks.ts';
import { planMirrors } from '../plan/mirrors.ts';
import { MANAGED_LABELS } from '../plan/names.ts';
import { allPairs, isMirror, proxiedWebhooks } from '../plan/source.ts';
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
  const configurations = new Configurations(sources.map((each) => parkingOnly(each, [])));
  return { ...snapshot, configurations, config: undefined, configProblem: undefined };
}

function replacing<Item extends Parameters<typeof idOf>[0]>(items: readonly Item[], added: Item): Item[] {
  return [...items.filter((each) => idOf(each) !== idOf(added)), added];
}

/** The cluster as it will be once the chart is installed with this config and this pod, and every engine is adopted. */
export function withBlackstart(bare: Snapshot, config: Config, template: { metadata: { labels: object } }): Snapshot {
  const parked = allPairs(config, bare.configurations.find).flatMap(proxiedWebhooks);
  const sources = new Configurations(bare.configurations.all.map((each) => parkingOnly(each, parked)));
  const pairs = allPairs(config, sources.find).filter(({ source }) => source);
  const names = bare.namespaces.map(({ metadata }) => metadata.name);
  const plan = planMirrors(pairs, config, () => false, { namespaces: names });
  const mirrors = pairs.map((pair) => {
    const object = plan.mirrorOf(pair, serviceTarget(config, ''));
    object.metadata.labels = { ...object.metadata.labels, ...MANAGED_LABELS };
    return { kind: pair.kind, object };
  });

  const { namespace } = config;
  const metadata = { namespace, name: config.mirrors.service };
  const service = { metadata, spec: { selector: template.metadata.labels, ports: [{ port: config.listen.port }] } };
  const deployment = SCHEMAS.deployments.parse({ kind: 'Deployment', metadata, spec: { template } });
  const home = names.includes(namespace) ? [] : [SCHEMAS.namespaces.parse({ metadata: { name: namespace } })];
  return {
    ...bare,
    config,
    configurations: new Configurations([...sources.all, ...mirrors]),
    namespaces: [...bare.namespaces, ...home],
    services: replacing(bare.services, SCHEMAS.services.parse(service)),
    deployments: replacing(bare.deployments, deployment),
  };
}
