import { unique } from '../../collections.ts';
import { Coverage, coverageOf } from '../../mirror/coverage.ts';
import { typeOfSource } from '../../mirror/traces.ts';
import { PRESET_NAMES, type PresetName, presetRules } from '../../verdict/presets.ts';
import type { Hook } from '../hooks.ts';
import { whyNotProtectable } from '../protectable.ts';
import type { Snapshot } from '../snapshot.ts';
import { exclusion } from './exclusion.ts';
import type { Gate } from './graph.ts';
import { providersOf } from './recognise.ts';
import { oneLine, rulesAdmitting } from './rules.ts';
import type { BootWrite } from './write.ts';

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
  const coverages = new Map<PresetName, Coverage>();
  const coverageBy = (preset: PresetName): Coverage => {
    const coverage = coverages.get(preset) ?? new Coverage(presetRules(preset, context), { strict: false, namespace });
    coverages.set(preset, coverage);
    return coverage;
  };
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

function remedyForMirror(
  engine: string,
  hook: Hook,
  writes: readonly BootWrite[],
  cni: string,
  snapshot: Snapshot,
): string {
  const { config } = snapshot;
  if (config?.mirrors.strict) return 'Set mirrors.strict to false: a strict mirror has no lifeline entries.';
  const configured = config && coverageOf(config, engine);
  const { presets, rest } = cover(
    writes.filter((write) => !configured || !admits(configured, write)),
    hook,
    snapshot,
  );
  const missing = presets.filter((preset) => !config?.presets.includes(preset));
  const additions = [
    ...missing.map((preset) => `the \`${preset}\` preset`),
    ...lifelineRules(rest, snapshot),
    ...(cni ? [cni] : []),
  ];
  if (additions.length > 0) return `Add ${additions.join(' and ')} to Blackstart's config.`;
  return STALE_MIRROR;
}

function withoutBlackstart(gates: readonly Gate[], guesses: readonly Gate[]): string {
  const hooks = unique([...gates, ...guesses].map(({ hook }) => hook));
  const steps = [
    gates.length > 0 && exclusion(writesOf(gates), hooks),
    guesses.length > 0 && "exclude the CNI's namespace in its namespaceSelector",
  ];
  const isKyverno = hooks.some(({ configuration }) => typeOfSource(configuration.object.metadata.name) === 'kyverno');
  const where = isKyverno
    ? ' Kyverno undoes an edit, so use config.webhooks and config.matchConditions in its chart.'
    : '';
  return `giving up enforcement there for good, ${steps.filter(Boolean).join(', and ')}.${where}`;
}

/** Why a webhook is not behind Blackstart and will not be, if that is so. */
function whyLeftOut(hook: Hook, snapshot: Snapshot): string | undefined {
  const isExcepted = snapshot.config?.engines.some(({ exceptWebhooks }) => exceptWebhooks.includes(hook.webhook.name));
  return isExcepted
    ? "it is in its engine's exceptWebhooks. Take it out of there, if its chart can park it"
    : whyNotProtectable(hook, snapshot);
}

interface Options {
  /** The gates on a CNI that was not seen, in each namespace where it may run. */
  guesses?: readonly Gate[];
  /** Whether `init` takes these writes as a reason to protect a webhook. */
  byInit?: boolean;
}

/** The smallest change after which the webhooks of one configuration no longer hold up these writes. */
export function remedy(
  gates: readonly Gate[],
  snapshot: Snapshot,
  { guesses = [], byInit = true }: Options = {},
): string {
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
  return `Put Blackstart in front of it with ${settings.join(' and ')}, then run \`blackstart adopt\`${values}. Or, ${otherwise}`;
}
