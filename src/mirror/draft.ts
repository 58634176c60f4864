import { createHash } from 'node:crypto';
import type { Config } from '../config/config.ts';
import type { Requirement, Selector } from '../kube/objects.ts';
import { reviewPath } from '../wire/route.ts';
import { type Claim, LEASE_SECONDS, mirrorTimeout } from './budget.ts';
import { coverageOf } from './coverage.ts';
import { sparingLabelled, whyNotDirect } from './direct.ts';
import { CONDITION_NAME, LONGEST_NAME, pathOf } from './names.ts';
import { isParked } from './parking.ts';
import { Routes } from './routes.ts';
import { type FullWebhook, normalize, type Pair, proxiedWebhooks } from './source.ts';
import { type Entry, splitWebhook } from './split.ts';

function entryName(prefix: string, name: string): string {
  if (prefix.length + name.length <= LONGEST_NAME) return prefix + name;
  return `${prefix}${createHash('sha256').update(name).digest('hex').slice(0, 16)}.blackstart.io`;
}

/** An entry of a mirror before it is given its target and its share of time. */
export interface Draft extends Claim {
  role: Entry['role'];
  route: string;
}

function narrowed(selector: Selector | undefined, by: Requirement): Selector {
  return { ...selector, matchExpressions: [...(selector?.matchExpressions ?? []), by] };
}

function draftOf(pair: Pair, source: FullWebhook, entry: Entry, standby: boolean): Draft {
  const ours = entry.condition && { name: CONDITION_NAME, expression: entry.condition };
  const seconds = entry.role === 'direct' ? source.timeoutSeconds : mirrorTimeout(source.timeoutSeconds);
  // Only these must let a request through however long the proxy is silent.
  const opens = standby || entry.role === 'lifeline' || entry.role === 'lease';
  return {
    source,
    role: entry.role,
    turns: pair.kind === 'validating' ? 0 : source.reinvocationPolicy === 'IfNeeded' ? 2 : 1,
    route: reviewPath({
      engine: pair.engine.name,
      policy: source.failurePolicy === 'Ignore' ? 'ignore' : 'fail',
      standby: standby ? pair.kind : undefined,
      path: pathOf(source),
    }),
    budgeted: opens,
    webhook: {
      ...source,
      name: entryName(entry.prefix, source.name),
      failurePolicy: opens ? 'Ignore' : source.failurePolicy,
      timeoutSeconds: entry.role === 'lease' ? Math.min(seconds, LEASE_SECONDS) : seconds,
      namespaceSelector: narrowed(source.namespaceSelector, entry.namespaces),
      objectSelector: entry.objects ? narrowed(source.objectSelector, entry.objects) : source.objectSelector,
      rules: entry.rules,
      ...(ours ? { matchConditions: [...(source.matchConditions ?? []), ours] } : {}),
    },
  };
}

interface Drafted {
  drafts: Draft[];
  /** Why a live webhook has no direct entry, though the route asks for them. */
  detours: string[];
}

export function draftMirror(pair: Pair, config: Config, mayStandBy: boolean, namespaces: readonly string[]): Drafted {
  const coverage = coverageOf(config, pair.engine.name);
  const routes = config.mirrors.route === 'covered' ? new Routes(config, pair.engine.name, namespaces) : undefined;
  const detours: string[] = [];
  const drafts = proxiedWebhooks(pair).flatMap((raw) => {
    const source = normalize(raw, pair.kind);
    const standby = mayStandBy && !isParked(raw);
    let entries = splitWebhook(source, coverage);
    // Only the proxy can stand by.
    if (routes && !standby) {
      const why = whyNotDirect(pair, raw);
      if (why) detours.push(`${pair.name}: all of webhook ${raw.name} goes through the proxy, because ${why}.`);
      else entries = routes.divide(entries);
    }
    if (pair.kind === 'mutating') entries = entries.flatMap((entry) => sparingLabelled(entry, source));
    return entries.map((entry) => draftOf(pair, source, entry, standby));
  });
  return { drafts, detours };
}
