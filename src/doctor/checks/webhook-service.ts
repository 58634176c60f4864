import { selectorMatches } from '../../kube/webhook-match.ts';
import { isDirect } from '../../mirror/names.ts';
import { type Finding, firstFew, groupBy, unique } from '../finding.ts';
import { consequenceOf, type Hook, titleOf } from '../hooks.ts';
import { idOf, isAiling, type Snapshot } from '../snapshot.ts';
import { whyAiling } from '../workloads.ts';

interface Trouble {
  what: string;
  evidence: string[];
  fix: string;
}

const REINSTALL = 'Install its server again or, if that was removed on purpose, delete the webhook configuration.';

function troubleOf(id: string, ports: number[], snapshot: Snapshot): Trouble | undefined {
  const service = snapshot.services.find((each) => idOf(each) === id);
  if (!service) {
    return snapshot.complete.has('services') ? { what: 'does not exist', evidence: [], fix: REINSTALL } : undefined;
  }
  const { metadata, spec } = service;
  if (spec.type === 'ExternalName') return undefined;
  const missing = ports.find((wanted) => !spec.ports.some(({ port }) => port === wanted));
  if (missing)
    return { what: `has no port ${missing}`, evidence: [], fix: "Make the webhook's port and the Service's agree." };

  const served = snapshot.endpointslices.some(
    ({ metadata: { namespace, labels }, endpoints }) =>
      `${namespace}/${labels['kubernetes.io/service-name']}` === id &&
      endpoints.some(({ conditions }) => conditions.ready !== false),
  );
  if (served || !snapshot.complete.has('endpointslices')) return undefined;
  const selects = (labels: Record<string, string>): boolean =>
    Object.keys(spec.selector).length > 0 && selectorMatches({ matchLabels: spec.selector }, labels);
  const pods = snapshot.pods.filter(
    (pod) => pod.metadata.namespace === metadata.namespace && selects(pod.metadata.labels),
  );
  return {
    what: 'has no ready endpoint',
    evidence: firstFew(pods.filter(isAiling).map((pod) => `Pod ${idOf(pod)} ${whyAiling(pod)}`)),
    fix: `Run \`kubectl -n ${metadata.namespace} get pods,events\` to see why its pods are missing or not ready.`,
  };
}

/** Deleting a mirror, as one would any other dead webhook, leaves its parked source enforcing nothing. */
function fixFor(group: readonly Hook[], { fix }: Trouble): string {
  const releases = unique(group.flatMap(({ engine }) => (engine ? `\`blackstart release ${engine} --force\`` : [])));
  if (releases.length === 0) return fix;
  const wayOut = `run ${releases.join(' and ')}. Do not delete the mirrors: that turns policy off.`;
  if (group.every(({ engine, webhook }) => !engine || isDirect(webhook)))
    return fix === REINSTALL ? `The engine is gone. Install it again, or ${wayOut}` : fix;
  return fix === REINSTALL ? `Blackstart is gone, so ${wayOut}` : `${fix} To do without Blackstart, ${wayOut}`;
}

export function webhookService(snapshot: Snapshot, hooks: readonly Hook[]): Finding[] {
  const serviceOf = ({ webhook }: Hook) => webhook.clientConfig.service;
  const calling = hooks.filter((hook) => serviceOf(hook) && hook.webhook.rules?.length);
  return [...groupBy(calling, (hook) => `${serviceOf(hook)?.namespace}/${serviceOf(hook)?.name}`)].flatMap(
    ([id, group]) => {
      const trouble = troubleOf(
        id,
        group.map((hook) => serviceOf(hook)?.port ?? 443),
        snapshot,
      );
      if (!trouble) return [];
      const { severity, effect } = consequenceOf(group);
      return {
        check: 'webhook-service',
        severity,
        summary: `Service ${id} ${trouble.what}, so ${effect}`,
        evidence: [
          ...firstFew(group.map(({ configuration }) => `${titleOf(configuration)} calls it`)),
          ...trouble.evidence,
        ],
        fix: fixFor(group, trouble),
      };
    },
  );
}
