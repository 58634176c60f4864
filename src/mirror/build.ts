import { createHash } from 'node:crypto';
import type { Config, ServiceRef } from '../config/config.ts';
import { KIND_NAMES, toBase64, type Webhook, type WebhookConfiguration } from '../kube/objects.ts';
import { reviewPath } from '../wire/route.ts';
import { BUDGET_SECONDS, LEASE_SECONDS, lifelineCap, mirrorTimeout, type Wait, worstCase } from './budget.ts';
import { coverageOf } from './coverage.ts';
import {
  CONDITION_NAME,
  ENGINE_CA_ANNOTATION,
  ENGINE_LABEL,
  mirrorName,
  pathOf,
  SOURCE_ANNOTATION,
  SOURCE_HASH_ANNOTATION,
} from './names.ts';
import { type FullWebhook, normalize, type Pair, proxiedWebhooks, sourceHash, trustOf } from './source.ts';
import { type Entry, splitWebhook } from './split.ts';

/** How the API server reaches the proxy. `caBundle` is base64. */
export type ProxyTarget = { caBundle: string } & ({ service: ServiceRef } | { url: string });

export function clientConfigFor(target: ProxyTarget, path: string): Webhook['clientConfig'] {
  const { caBundle } = target;
  if ('url' in target) return { url: target.url.replace(/\/+$/, '') + path, caBundle };
  return { service: { ...target.service, path }, caBundle };
}

/** The Service's port is the listener's own, so that a new port is a change that can be tested before it is used. */
export function serviceTarget({ namespace, mirrors, listen }: Config, caPem: string): ProxyTarget {
  return { service: { namespace, name: mirrors.service, port: listen.port }, caBundle: toBase64(caPem) };
}

const LONGEST_NAME = 253;

function entryName(prefix: string, name: string): string {
  if (prefix.length + name.length <= LONGEST_NAME) return prefix + name;
  return `${prefix}${createHash('sha256').update(name).digest('hex').slice(0, 16)}.blackstart.io`;
}

interface Split {
  webhook: FullWebhook;
  entries: Entry[];
}

function splitSource(pair: Pair, config: Config): Split[] {
  const coverage = coverageOf(config, pair.engine.name);
  return proxiedWebhooks(pair).map((raw) => {
    const webhook = normalize(raw, pair.kind);
    return { webhook, entries: splitWebhook(webhook, coverage) };
  });
}

function waitsOf(pair: Pair, splits: Split[]): Wait[] {
  return splits
    .filter(({ entries }) => entries.some(({ role }) => role !== 'ordinary'))
    .map(({ webhook }) => ({
      seconds: mirrorTimeout(webhook.timeoutSeconds),
      turns: pair.kind === 'validating' ? 0 : webhook.reinvocationPolicy === 'IfNeeded' ? 2 : 1,
    }));
}

function toWebhook(engine: string, source: FullWebhook, entry: Entry, target: ProxyTarget, cap: number): Webhook {
  const limit = { ordinary: Number.POSITIVE_INFINITY, lifeline: cap, lease: Math.min(cap, LEASE_SECONDS) }[entry.role];
  const path = reviewPath({
    engine,
    policy: source.failurePolicy === 'Ignore' ? 'ignore' : 'fail',
    path: pathOf(source),
  });
  const matchExpressions = [...(source.namespaceSelector.matchExpressions ?? []), entry.namespaces];
  const ours = entry.condition && { name: CONDITION_NAME, expression: entry.condition };
  return {
    ...source,
    name: entryName(entry.prefix, source.name),
    clientConfig: clientConfigFor(target, path),
    failurePolicy: entry.role === 'ordinary' ? source.failurePolicy : 'Ignore',
    timeoutSeconds: Math.min(mirrorTimeout(source.timeoutSeconds), limit),
    namespaceSelector: { ...source.namespaceSelector, matchExpressions },
    rules: entry.rules,
    ...(ours ? { matchConditions: [...(source.matchConditions ?? []), ours] } : {}),
  };
}

/** Nothing of the source's metadata is copied: engines delete by label, and CA injectors act on annotations. */
function toMirror(pair: Pair, webhooks: Webhook[]): WebhookConfiguration {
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
        [SOURCE_HASH_ANNOTATION]: sourceHash(pair),
        ...(ca ? { [ENGINE_CA_ANNOTATION]: ca } : {}),
      },
    },
    webhooks,
  };
}

export interface MirrorPlan {
  mirrorOf(pair: Pair, target: ProxyTarget): WebhookConfiguration;
  /** Set when even timeouts of one second add up to more than the budget. */
  warning?: string;
}

/** Mirrors are planned together, because their lifeline entries share one budget of time. */
export function planMirrors(pairs: readonly Pair[], config: Config): MirrorPlan {
  const splits = new Map(pairs.map((pair) => [pair, splitSource(pair, config)]));
  const waits = [...splits].flatMap(([pair, each]) => waitsOf(pair, each));
  const cap = lifelineCap(waits);
  const worst = worstCase(waits, cap);
  return {
    mirrorOf: (pair, target) =>
      toMirror(
        pair,
        (splits.get(pair) ?? []).flatMap(({ webhook, entries }) =>
          entries.map((entry) => toWebhook(pair.engine.name, webhook, entry, target, cap)),
        ),
      ),
    warning:
      worst > BUDGET_SECONDS
        ? `a lifeline request can wait ${worst} s for a proxy that drops packets, over the budget of ${BUDGET_SECONDS} s. Merge mutating webhooks, or keep them out of lifeline namespaces.`
        : undefined,
  };
}
