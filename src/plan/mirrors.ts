import { unique } from '../collections.ts';
import type { Config, EngineConfig } from '../config/config.ts';
import { KIND_NAMES, toBase64 } from '../objects/kinds.ts';
import type { Webhook, WebhookConfiguration } from '../objects/webhooks.ts';
import { ruleFor } from '../verdict/allowance.ts';
import { reviewPath } from '../wire/route.ts';
import { secretFor, subjectOf } from '../wire/secret.ts';
import { BUDGET_SECONDS, share } from './budget.ts';
import { type Draft, draftMirror } from './draft.ts';
import {
  ALLOWED_ANNOTATION,
  allowedIn,
  ENGINE_CA_ANNOTATION,
  ENGINE_LABEL,
  hasFailedOver,
  isManaged,
  mirrorName,
  SOURCE_ANNOTATION,
  skipsProxy,
} from './names.ts';
import { namespacesIn } from './routes.ts';
import { type Pair, trustOf } from './source.ts';
import { clientConfigFor, type ProxyTarget } from './target.ts';

/** Nothing of the source's metadata is copied: engines delete by label, and CA injectors act on annotations. */
function toMirror(pair: Pair, allowed: readonly string[], webhooks: Webhook[]): WebhookConfiguration {
  const ca = toBase64(trustOf(pair)) || pair.mirror?.metadata.annotations?.[ENGINE_CA_ANNOTATION];
  return {
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: KIND_NAMES[pair.kind],
    metadata: {
      name: mirrorName(pair.name),
      labels: { [ENGINE_LABEL]: pair.engine.name },
      annotations: {
        'admissions.enforcer/disabled': 'true',
        [SOURCE_ANNOTATION]: pair.name,
        ...(ca ? { [ENGINE_CA_ANNOTATION]: ca } : {}),
        ...(allowed.length > 0 ? { [ALLOWED_ANNOTATION]: allowed.join() } : {}),
      },
    },
    webhooks,
  };
}

export interface MirrorPlan {
  mirrorOf(pair: Pair, target: ProxyTarget): WebhookConfiguration;
  /** Set when even timeouts of one second add up to more than the budget. */
  problem?: string;
  /** One for each source that has a lifeline entry with less time than the source's own webhook. */
  warnings: string[];
  /** One for each webhook that stays on the proxy against the route, or in failover. */
  detours: string[];
}

function shortened(pair: Pair, drafts: readonly Draft[], secondsOf: (draft: Draft) => number): string[] {
  const short = drafts
    .filter((draft) => draft.role === 'lifeline' && secondsOf(draft) < draft.webhook.timeoutSeconds)
    .sort((a, b) => secondsOf(a) - secondsOf(b));
  const [worst] = short;
  if (!worst) return [];
  const others = short.length > 1 ? `, and ${short.length - 1} more get less than theirs` : '';
  return [
    `${pair.name}: entry ${worst.webhook.name} gets ${secondsOf(worst)} s where its source has ${worst.source.timeoutSeconds} s${others}. The entries that one lifeline request can meet share ${BUDGET_SECONDS} s, so a slower policy refuses it.`,
  ];
}

/** Only a controller can take a mirror off standby, so one that is kept by hand is always live. */
export function keptByController({ mirror }: Pair): boolean {
  return !mirror || isManaged(mirror);
}

/** A mirror that is kept by hand may have been printed from a source with no CA yet, so by default either route is current. */
function routeFor(pair: Pair, { mirrors }: Config): EngineConfig['route'] {
  return mirrors.route || keptByController(pair) || skipsProxy(pair.mirror) ? pair.engine.route : 'all';
}

function addressOf({ route, source }: Draft, target: ProxyTarget): Webhook['clientConfig'] {
  if (!route) return source.clientConfig;
  const secret = target.key && secretFor(target.key, subjectOf(route));
  return clientConfigFor(target, reviewPath({ ...route, secret }));
}

/** What a plan depends on besides the config and the sources. Whatever is left out stays as each mirror has it now. */
export interface ClusterState {
  /** For the globs in rules. */
  namespaces?: readonly string[];
  /** The namespaces of the allowances in force. */
  allowed?: readonly string[];
  failsOver?(pair: Pair): boolean;
}

/** Mirrors are planned together, because the entries that one request can meet share one budget of time. */
export function planMirrors(
  pairs: readonly Pair[],
  config: Config,
  mayStandBy: (pair: Pair) => boolean = () => false,
  { namespaces, allowed, failsOver = ({ mirror }) => hasFailedOver(mirror) }: ClusterState = {},
): MirrorPlan {
  const allowedFor = ({ engine, mirror }: Pair): string[] =>
    engine.route === 'covered' ? unique(allowed ?? allowedIn(mirror)).sort() : [];
  const drafted = pairs.map((pair) => {
    const opened = allowedFor(pair);
    const rules = opened.length > 0 ? [...config.rules, ruleFor('any', opened)] : config.rules;
    const existing = namespaces ?? namespacesIn(pair.mirror?.webhooks);
    const how = { route: routeFor(pair, config), mayStandBy: mayStandBy(pair), failover: failsOver(pair) };
    return { pair, ...draftMirror(pair, { ...config, rules }, { ...how, namespaces: existing }) };
  });
  const drafts = new Map(drafted.map((each) => [each.pair, each.drafts]));
  const { secondsOf, worst } = share([...drafts.values()].flat());
  const entriesOf = (pair: Pair, target: ProxyTarget): Webhook[] =>
    (drafts.get(pair) ?? []).map((each) => ({
      ...each.webhook,
      clientConfig: addressOf(each, target),
      timeoutSeconds: secondsOf(each),
    }));
  return {
    mirrorOf: (pair, target) => toMirror(pair, allowedFor(pair), entriesOf(pair, target)),
    problem:
      worst > BUDGET_SECONDS
        ? `a request can wait ${worst} s for a proxy that drops packets, over the budget of ${BUDGET_SECONDS} s. Merge mutating webhooks, or keep them out of lifeline namespaces.`
        : undefined,
    warnings: [...drafts].flatMap(([pair, each]) => shortened(pair, each, secondsOf)),
    detours: drafted.flatMap(({ detours }) => detours),
  };
}
