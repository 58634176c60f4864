import { stringify } from 'yaml';
import { Coverage, coverageOf } from '../admission/coverage.ts';
import { selectedNamespace } from '../admission/request.ts';
import { groupBy, memoized, partitioned, unique } from '../collections.ts';
import { ENGINE_KINDS, typeOfConfiguration } from '../engines/kinds.ts';
import { FOR_KUBERNETES } from '../manifests/yaml.ts';
import type { Gate } from '../model/graph.ts';
import type { Hook } from '../model/hooks.ts';
import { providersOf } from '../model/recognise.ts';
import type { Snapshot } from '../model/snapshot.ts';
import type { BootWrite } from '../model/writes.ts';
import { NAMESPACE_NAME_LABEL } from '../objects/webhooks.ts';
import { hasRoomForCondition } from '../plan/split.ts';
import { freeLabel, present } from '../text.ts';
import { IGNORE_RULE } from '../verdict/decide.ts';
import { clusterWide, inside } from '../verdict/preset-parts.ts';
import { PRESET_NAMES, type PresetName, presetRules } from '../verdict/presets.ts';
import { whyNotProtectable } from './engine-entry.ts';

/** A rule as the config file spells it, and the writes that it was made for. */
export interface BootRule {
  rule: { name: string; namespaces?: readonly string[] } & Record<string, unknown>;
  writes: BootWrite[];
}

/** A restart may come at any time and take any time, and the proxy is down at its start. */
const AS_THE_PRESETS = { during: 'any-outage', maxDuration: 'unlimited', lifeline: true };

/** Of a component's own kinds only a few are modelled, and it writes the others of their group as well. */
export function isCustom({ group }: BootWrite): boolean {
  return group.includes('.') && !group.endsWith('.k8s.io');
}

/** As YAML that can be pasted into a list. */
export function oneLine(value: object): string {
  return stringify(value, { ...FOR_KUBERNETES, collectionStyle: 'flow', flowCollectionPadding: false }).trim();
}

/** One for each namespace, and one for each requester of cluster-scoped writes. Their names avoid those `taken`. */
export function rulesAdmitting(writes: readonly BootWrite[], taken: readonly string[] = []): BootRule[] {
  const names = new Set([IGNORE_RULE, ...taken]);
  return [...groupBy(writes, ({ namespace, user }) => namespace || user).values()].map((group) => {
    const [{ namespace, user }] = group;
    const name = freeLabel(namespace || `${user.split(':').at(-1)}-cluster`, names);
    const resources = unique(group.map((write) => (isCustom(write) ? `*.${write.group}/*` : write.target)));
    const match = namespace ? inside(namespace) : clusterWide(resources, { users: [user] });
    return { rule: { name, ...match, ...AS_THE_PRESETS }, writes: group };
  });
}

/** Requesters whose names differ from node to node, so that only their group can be named. */
const NODE_GROUPS = ['system:nodes', 'system:bootstrappers', 'system:ovn-nodes', 'system:multus'];
/** Every server that checks a token sends these, and nothing is stored. */
const REVIEWS = ['tokenreviews', 'subjectaccessreviews'];

/** Single quotes keep the YAML around it readable. */
const literal = (text: string): string => `'${text.replace(/['\\]/g, '\\$&')}'`;
const among = (field: string, values: readonly string[]): string =>
  `${field} in [${unique(values).map(literal).join(', ')}]`;

function requesterOf({ user, groups, resource }: BootWrite): string {
  if (REVIEWS.includes(resource)) return '';
  const group = groups.find((each) => NODE_GROUPS.includes(each));
  return group ? `${literal(group)} in request.userInfo.groups` : `request.userInfo.username == ${literal(user)}`;
}

function clausesOf(requester: string, writes: readonly BootWrite[]): string[] {
  const [custom, builtIn] = partitioned(writes, isCustom);
  const [groups, resources] = [custom.map(({ group }) => group), builtIn.map(({ resource }) => resource)];
  return present(
    groups[0] && among('request.resource.group', groups),
    resources[0] && among('request.resource.resource', resources),
  ).map((what) => (requester ? `${requester} && ${what}` : what));
}

/** A matchCondition that is false for each requester's own resources, and for nothing else. */
function conditionFor(writes: readonly BootWrite[], hooks: readonly Hook[]): string {
  const clauses = [...groupBy(writes, requesterOf)].flatMap(([requester, group]) => clausesOf(requester, group));
  const expression = `!(${clauses.join(' || ')})`;
  if (!hooks.every(({ webhook }) => hasRoomForCondition(webhook)))
    return `join \`${expression}\` to one of its matchConditions with &&`;
  const taken = new Set(hooks.flatMap(({ webhook }) => webhook.matchConditions?.map(({ name }) => name) ?? []));
  return `add \`${oneLine({ name: freeLabel('not-at-start', taken), expression })}\` to its matchConditions`;
}

function selectorFor(writes: readonly BootWrite[]): string {
  const values = unique(writes.map(selectedNamespace)).sort();
  const expression = oneLine({ key: NAMESPACE_NAME_LABEL, operator: 'NotIn', values });
  return `exclude ${values.join(', ')} in its namespaceSelector, with the matchExpression \`${expression}\``;
}

/** What to change in these webhooks so that they no longer match these writes. Tenants use `default`, so it stays in. */
export function exclusion(writes: readonly BootWrite[], hooks: readonly Hook[]): string {
  const parts = groupBy(writes, (write) => ['', 'default'].includes(selectedNamespace(write)));
  const [bySelector, byCondition] = [parts.get(false), parts.get(true)];
  const steps = [bySelector && selectorFor(bySelector), byCondition && conditionFor(byCondition, hooks)];
  const names = unique(hooks.map(({ webhook }) => `"${webhook.name}"`));
  return `change ${names.length > 1 ? 'each of the webhooks' : 'webhook'} ${names.join(', ')}: ${steps.filter(Boolean).join(', and ')}`;
}

export const STALE_MIRROR =
  "Blackstart's config covers these writes, but this mirror does not. See `blackstart status`, or write it again with `blackstart mirror`.";

export function providerPresets(snapshot: Snapshot): PresetName[] {
  return providersOf(snapshot).map(({ preset }) => preset);
}

function admits(coverage: Coverage, write: BootWrite): boolean {
  return coverage.entryFor(write).entry !== 'ordinary';
}

/** The presets whose lifeline rules admit these writes, and the writes that none does. */
function cover(writes: readonly BootWrite[], hook: Hook, snapshot: Snapshot) {
  const engine = { namespace: hook.webhook.clientConfig.service?.namespace, apiGroups: [] };
  const { namespace = 'blackstart', engines = [] } = snapshot.config ?? {};
  const context = { namespace, engines: [...engines, engine] };
  const likely = new Set<PresetName>(['core', ...providerPresets(snapshot), 'calico', 'cilium', ...PRESET_NAMES]);
  // It admits a kubelet's status updates, but no pod starts by those alone.
  likely.delete('drain');
  const coverageBy = memoized(
    (name: PresetName) => new Coverage(presetRules(name, context), { strict: false, namespace }),
  );
  const chosen = writes.map((write) => [...likely].find((preset) => admits(coverageBy(preset), write)));
  return { presets: unique(chosen.flatMap((each) => each ?? [])), rest: writes.filter((_, index) => !chosen[index]) };
}

function lifelineRules(writes: readonly BootWrite[], { config }: Snapshot): string[] {
  const taken = config?.rules.map(({ name }) => name);
  return rulesAdmitting(writes, taken).map(({ rule }) => `the rule ${oneLine(rule)}`);
}

const writesOf = (gates: readonly Gate[]): BootWrite[] => gates.flatMap(({ writes }) => writes);

/** A preset opens its namespaces to whoever creates them, so only that of the CNI which runs may be turned on. */
function ifCniIsApart(guesses: readonly Gate[], hook: Hook, snapshot: Snapshot): string {
  const { presets } = cover(writesOf(guesses), hook, snapshot);
  const choices = presets.filter((each) => !snapshot.config?.presets.includes(each)).map((each) => `\`${each}\``);
  return choices.length > 0 ? `the preset of the CNI if it is ${choices.join(' or ')}, whichever runs` : '';
}

function remedyForMirror(engine: string, hook: Hook, writes: BootWrite[], cni: string, snapshot: Snapshot): string {
  const { config } = snapshot;
  if (config?.mirrors.strict) return 'Set mirrors.strict to false: a strict mirror has no lifeline entries.';
  const configured = config && coverageOf(config, engine);
  const refused = writes.filter((write) => !configured || !admits(configured, write));
  const { presets, rest } = cover(refused, hook, snapshot);
  const missing = presets.filter((preset) => !config?.presets.includes(preset));
  const additions = present(
    missing.map((preset) => `the \`${preset}\` preset`),
    lifelineRules(rest, snapshot),
    cni,
  );
  return additions.length > 0 ? `Add ${additions.join(' and ')} to Blackstart's config.` : STALE_MIRROR;
}

function withoutBlackstart(gates: readonly Gate[], guesses: readonly Gate[]): string {
  const hooks = unique([...gates, ...guesses].map(({ hook }) => hook));
  const steps = [
    gates.length > 0 && exclusion(writesOf(gates), hooks),
    guesses.length > 0 && "exclude the CNI's namespace in its namespaceSelector",
  ];
  const [where] = hooks.flatMap(
    ({ configuration }) => ENGINE_KINDS[typeOfConfiguration(configuration.object)].rewrites ?? [],
  );
  return `giving up enforcement there for good, ${steps.filter(Boolean).join(', and ')}.${where ? ` ${where.instead}` : ''}`;
}

/** Why a webhook is not behind Blackstart and will not be, if that is so. */
function whyLeftOut(hook: Hook, snapshot: Snapshot): string | undefined {
  const isExcepted = snapshot.config?.engines.some(({ exceptWebhooks }) => exceptWebhooks.includes(hook.webhook.name));
  return isExcepted ? "it is in its engine's exceptWebhooks. Take it out of there" : whyNotProtectable(hook, snapshot);
}

interface RemedyOptions {
  /** The gates on a CNI that was not seen, in each namespace where it may run. */
  guesses?: readonly Gate[];
  /** Whether `init` takes these writes as a reason to protect a webhook. */
  byInit?: boolean;
}

/** The smallest change after which the webhooks of one configuration no longer hold up these writes. */
export function remedy(gates: Gate[], snapshot: Snapshot, { guesses = [], byInit = true }: RemedyOptions = {}): string {
  const { hook } = (gates[0] ?? guesses[0]) as Gate;
  const writes = writesOf(gates);
  const cni = guesses.length > 0 ? ifCniIsApart(guesses, hook, snapshot) : '';
  if (hook.engine) return remedyForMirror(hook.engine, hook, writes, cni, snapshot);
  const otherwise = withoutBlackstart(gates, guesses);
  const why = whyLeftOut(hook, snapshot);
  if (why) return `Blackstart does not cover it: ${why}. Or, ${otherwise}`;
  if (hook.mirrored) return 'It has a mirror, but is not parked. Run `blackstart adopt` for its engine.';
  const { presets, rest } = cover(writes, hook, snapshot);
  const needed = unique(['core', ...providerPresets(snapshot), ...presets]);
  const settings = [`presets: [${needed.join(', ')}]`, ...lifelineRules(rest, snapshot), ...(cni ? [cni] : [])];
  const values = byInit && gates.length > 0 ? '; `blackstart init` writes those values' : '';
  return `Put Blackstart in front of it with ${settings.join(' and ')}${values}. Or, ${otherwise}`;
}
