import { Document, isCollection, isMap, type Node, visit } from 'yaml';
import { UserError } from '../../errors.ts';
import { FOR_KUBERNETES } from '../../manifests/yaml.ts';
import { clean, printable } from '../../text.ts';
import { listOf } from '../finding.ts';
import { replicasFor } from './placement.ts';
import { configValue, type Plan } from './plan.ts';

export interface Image {
  repository: string;
  tag?: string;
  digest?: string;
}

const REFERENCE = /^((?:[\w.-]+:\d+\/)?[\w.-]+(?:\/[\w.-]+)*)(?::(\w[\w.-]*))?(?:@(\w+:[0-9a-f]{32,}))?$/;

export function parseImage(reference: string): Image {
  const [, repository, tag, digest] = REFERENCE.exec(reference) ?? [];
  if (repository) return { repository, tag, digest };
  throw new UserError(
    `--image must be a reference such as registry.example.com/blackstart:0.1.0, not "${printable(reference)}"`,
  );
}

/** Why each key of an engine or a rule is there. */
const KEY_COMMENTS: Record<string, string> = {
  type: 'Fills in what its own chart installs',
  service: 'What its webhooks call',
  deployment: 'Not the usual name for its type',
  settingsConfigMap: 'Parks it on older clusters. Taken from the name of its Service',
  configurations: 'The webhook configurations to protect',
  exceptWebhooks: 'These call another server, or cannot block a start',
  failurePolicy: "From --fail-closed. Tenants' writes wait while it is down, whatever its webhooks say",
  namespaces: 'Whoever may write here does so unchecked while an engine is down',
  scope: 'Nothing in any namespace',
  resources: 'What it writes as it starts',
  users: 'Its service account, and nobody else',
  operations: 'No exec or attach',
  exceptResources: 'No debug containers',
  during: 'A node can be replaced at any time',
  maxDuration: 'The engines cannot start without it, however long that takes',
  lifeline: 'Also while the proxy is down',
};

type ValuePath = (string | number)[];
type Commented = [path: ValuePath, comment: string | undefined];

function commentsOn(plan: Plan, image: Image | undefined): Commented[] {
  const { engines, presets, closedNamespaces, rules, network, before } = plan;
  const onItem = (path: ValuePath, item: object, reason: string): Commented[] =>
    Object.keys(item).map((key) => (key === 'name' ? [path, reason] : [[...path, key], KEY_COMMENTS[key]]));
  return [
    [['image'], image && 'From --image. A node must be able to pull it while no pod runs'],
    ...engines.flatMap(({ entry, because }, index) => onItem(['config', 'engines', index], entry, because)),
    ...presets.map(({ because }, index): Commented => [['config', 'presets', index], because]),
    ...rules.flatMap(({ rule, components }, index) =>
      onItem(['config', 'rules', index], rule, `No preset covers ${listOf(components)}, which a restart needs`),
    ),
    [['config', 'closedNamespaces'], closedNamespaces[0] && 'The presets name these, and they do not exist'],
    [['config', 'listen', 'port'], network.port?.because],
    [['proxy', 'hostNetwork'], network.hostNetwork?.because],
    [['proxy', 'replicas'], replicasFor(before).because],
    [['controller', 'replicas'], 'As many as proxies. One leads, and any other stands by'],
  ];
}

/** The chart's values, with the reason for each line beside it. */
export function valuesText(plan: Plan, image: Image | undefined): string {
  const replicas = replicasFor(plan.before).count;
  const config = configValue(plan);
  const document = new Document(
    { image, config, proxy: { replicas, hostNetwork: plan.network.hostNetwork && true }, controller: { replicas } },
    FOR_KUBERNETES,
  );
  document.commentBefore = " Values for Blackstart's chart, from `blackstart init`. Read them before you install.";
  for (const [path, comment] of commentsOn(plan, image)) {
    if (!comment) continue;
    const node = document.getIn(path, true) as Node;
    const isItem = isMap(node) && typeof path.at(-1) === 'number';
    if (isCollection(node)) node.flow = !isItem;
    node[isItem ? 'commentBefore' : 'comment'] = ` ${clean(comment)}.`;
  }
  // YAML readers disagree on what is a number, such as 1e3, and on a colon inside brackets.
  visit(document, {
    Scalar(_key, node) {
      if (typeof node.value === 'string' && /^\d|:/.test(node.value)) node.type = 'QUOTE_DOUBLE';
    },
  });
  return document.toString({ ...FOR_KUBERNETES, flowCollectionPadding: false, directives: false });
}
