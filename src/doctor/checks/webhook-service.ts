import { groupBy, unique } from '../../collections.ts';
import type { Slim } from '../../kube/schema.ts';
import { commandLine } from '../../text.ts';
import { type Caller, callersOf, consequenceOf } from '../callers.ts';
import type { Service } from '../engine-entry.ts';
import { type Finding, firstFew } from '../finding.ts';
import type { Hook } from '../hooks.ts';
import { findService, selects, within } from '../lookup.ts';
import { idOf, isAiling, type Snapshot } from '../snapshot.ts';
import { whyAiling } from '../workloads.ts';

type Call = Caller & { service: Service };

interface Trouble {
  what: string;
  evidence: string[];
  /** Absent if the Service is gone. */
  fix?: string;
}

/** A Service from a manifest has no endpoints yet. */
function isUnserved({ metadata }: Slim<'services'>, { server, complete, endpointslices }: Snapshot): boolean {
  if (!complete.has('endpointslices') || !(server || metadata.uid)) return false;
  return !within(endpointslices, metadata.namespace).some(
    ({ metadata: { labels }, endpoints }) =>
      labels['kubernetes.io/service-name'] === metadata.name &&
      endpoints.some(({ conditions }) => conditions.ready !== false),
  );
}

function troubleOf(calls: readonly [Call, ...Call[]], snapshot: Snapshot): Trouble | undefined {
  const service = findService(snapshot, calls[0].service);
  if (!service) return snapshot.complete.has('services') ? { what: 'does not exist', evidence: [] } : undefined;
  const { metadata, spec } = service;
  if (spec.type === 'ExternalName') return undefined;
  const missing = calls
    .map((call) => call.service.port ?? 443)
    .find((wanted) => !spec.ports.some(({ port }) => port === wanted));
  if (missing)
    return { what: `has no port ${missing}`, evidence: [], fix: "Make the webhook's port and the Service's agree." };
  if (!isUnserved(service, snapshot)) return undefined;
  const pods = within(snapshot.pods, metadata.namespace).filter((pod) => selects(service, pod.metadata.labels));
  return {
    what: 'has no ready endpoint',
    evidence: firstFew(pods.filter(isAiling).map((pod) => `Pod ${idOf(pod)} ${whyAiling(pod)}`)),
    fix: `Run \`${commandLine('kubectl', '-n', metadata.namespace)} get pods,events\` to see why its pods are missing or not ready.`,
  };
}

function reinstall(callers: readonly Caller[]): string {
  const removals = callers.map(({ loss }) =>
    loss === 'unconverted'
      ? "set the definition's spec.conversion to `{strategy: None}`, which converts no fields"
      : 'delete the webhook configuration',
  );
  return `Install its server again or, if that was removed on purpose, ${unique(removals).join(' and ')}.`;
}

/** Deleting a mirror, as one would any other dead webhook, leaves its parked source enforcing nothing. */
function fixFor(callers: readonly Caller[], { fix }: Trouble): string {
  const mirrors = callers.flatMap(({ mirror }) => mirror ?? []);
  if (mirrors.length === 0) return fix ?? reinstall(callers);
  const releases = unique(
    mirrors.map(({ engine }) => `\`${commandLine('blackstart', 'release', engine, '--force')}\``),
  );
  const wayOut = `run ${releases.join(' and ')}. Do not delete the mirrors: that turns policy off.`;
  if (mirrors.every(({ reaches }) => reaches === 'engine'))
    return fix ?? `The engine is gone. Install it again, or ${wayOut}`;
  return fix ? `${fix} To do without Blackstart, ${wayOut}` : `Blackstart is gone, so ${wayOut}`;
}

export function webhookService(snapshot: Snapshot, hooks: readonly Hook[]): Finding[] {
  const calls = callersOf(snapshot, hooks).flatMap((caller): Call[] => {
    const { service } = caller.clientConfig;
    return service ? [{ ...caller, service }] : [];
  });
  return [...groupBy(calls, ({ service }) => idOf({ metadata: service }))].flatMap(([id, group]) => {
    const trouble = troubleOf(group, snapshot);
    if (!trouble) return [];
    const { severity, effect } = consequenceOf(group);
    return {
      check: 'webhook-service',
      severity,
      summary: `Service ${id} ${trouble.what}, so ${effect}`,
      evidence: [...firstFew(group.map(({ title }) => `${title} depends on it`)), ...trouble.evidence],
      fix: fixFor(group, trouble),
      location: snapshot.places.get(group[0].title),
    };
  });
}
