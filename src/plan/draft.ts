import { createHash } from 'node:crypto';
import { coverageOf } from '../admission/coverage.ts';
import type { Config, EngineConfig } from '../config/config.ts';
import { isParked } from '../engines/parking.ts';
import { pathOf, type Requirement, type Selector } from '../objects/webhooks.ts';
import type { ReviewRoute } from '../wire/route.ts';
import { type Claim, LEASE_SECONDS, mirrorTimeout } from './budget.ts';
import { failedOver, sparingLabelled, whyNotDirect } from './direct.ts';
import { LONGEST_NAME } from './names.ts';
import { mirroredWebhooks } from './restore.ts';
import { Routes } from './routes.ts';
import { type FullWebhook, normalize, type Pair } from './source.ts';
import { conditionsFor, type Entry, splitWebhook } from './split.ts';

function entryName(prefix: string, name: string): string {
  if (prefix.length + name.length <= LONGEST_NAME) return prefix + name;
  return `${prefix}${createHash('sha256').update(name).digest('hex').slice(0, 16)}.blackstart.io`;
}

/** An entry of a mirror before it is given its target and its share of time. */
export interface Draft extends Claim {
  role: Entry['role'];
  /** Undefined if it calls the engine. */
  route?: Omit<ReviewRoute, 'kind'>;
}

function narrowed(selector: Selector | undefined, by: Requirement): Selector {
  return { ...selector, matchExpressions: [...(selector?.matchExpressions ?? []), by] };
}

/**
 * An entry's last requirement is always ours, so one that leaves out no namespace repeats the source's last. No other
 * would hold for every Namespace: one that is created by `generateName` has any labels when it is mutated.
 */
function inNamespaces(selector: Selector, namespaces: Requirement): Selector {
  const last = namespaces.values?.length ? namespaces : selector.matchExpressions?.at(-1);
  return last ? narrowed(selector, last) : selector;
}

function draftOf(pair: Pair, source: FullWebhook, entry: Entry, standby: boolean): Draft {
  const matchConditions = conditionsFor(entry, source);
  const seconds = entry.direct ? source.timeoutSeconds : mirrorTimeout(source.timeoutSeconds);
  // Only these must let a request through however long the proxy is silent.
  const opens = standby || entry.role === 'lifeline' || entry.role === 'lease';
  const route = {
    engine: pair.engine.name,
    policy: source.failurePolicy === 'Ignore' ? 'ignore' : 'fail',
    standby: standby ? pair.kind : undefined,
    path: pathOf(source),
  } as const;
  return {
    source,
    role: entry.role,
    turns: pair.kind === 'validating' ? 0 : source.reinvocationPolicy === 'IfNeeded' ? 2 : 1,
    route: entry.direct ? undefined : route,
    budgeted: opens,
    webhook: {
      ...source,
      name: entryName(entry.prefix, source.name),
      failurePolicy: opens ? 'Ignore' : source.failurePolicy,
      timeoutSeconds: entry.role === 'lease' ? Math.min(seconds, LEASE_SECONDS) : seconds,
      namespaceSelector: inNamespaces(source.namespaceSelector, entry.namespaces),
      objectSelector: entry.objects ? narrowed(source.objectSelector, entry.objects) : source.objectSelector,
      rules: entry.rules,
      ...(matchConditions.length > 0 ? { matchConditions } : {}),
    },
  };
}

interface Drafted {
  drafts: Draft[];
  /** Why a live webhook has no direct entry, though failover or a route that was set asks for them. */
  detours: string[];
}

interface Circumstances {
  route: EngineConfig['route'];
  mayStandBy: boolean;
  failover: boolean;
  namespaces: readonly string[];
}

export function draftMirror(pair: Pair, config: Config, circumstances: Circumstances): Drafted {
  const { route, mayStandBy, failover, namespaces } = circumstances;
  const coverage = coverageOf(config, pair.engine.name);
  const routes = route === 'covered' ? new Routes(config, pair.engine.name, namespaces) : undefined;
  const detours: string[] = [];
  const directAskedFor = failover || config.mirrors.route === 'covered';
  // Under strict, a start depends on what the proxy admits, and may be over before a controller can undo a failover.
  const failsOver = ({ role }: Entry): boolean => failover && (role !== 'ordinary' || !config.mirrors.strict);
  const drafts = mirroredWebhooks(pair).flatMap((raw) => {
    const source = normalize(raw, pair.kind);
    const standby = mayStandBy && !isParked(raw);
    let entries = splitWebhook(source, coverage);
    const why = whyNotDirect(pair, raw);
    // Only the proxy can stand by.
    if (!standby && !why)
      entries = (routes?.divide(entries) ?? entries).map((entry) => (failsOver(entry) ? failedOver(entry) : entry));
    if (!standby && why && directAskedFor)
      detours.push(`${pair.name}: all of webhook ${raw.name} goes through the proxy, because ${why}.`);
    if (pair.kind === 'mutating') entries = entries.flatMap((entry) => sparingLabelled(entry, source));
    return entries.map((entry) => draftOf(pair, source, entry, standby));
  });
  return { drafts, detours };
}
