import type { Finding } from '../finding.ts';
import type { Hook } from '../hooks.ts';
import { idOf, type Snapshot, type Workload } from '../snapshot.ts';
import { nameOf, type Refusals, troubleOf } from '../workloads.ts';

/** kops creates its DNS records with this address, and dns-controller replaces it once it runs. */
const PLACEHOLDER = '203.0.113.123';

export function isPlaceholder(address: string): boolean {
  return address === PLACEHOLDER;
}

export function dnsControllerOf({ deployments }: Snapshot): Workload | undefined {
  return deployments.find((each) => idOf(each) === 'kube-system/dns-controller');
}

function controllerFindings(snapshot: Snapshot, refusals: Refusals): Finding[] {
  const controller = dnsControllerOf(snapshot);
  if (!controller) return [];
  const trouble = troubleOf(controller, snapshot, refusals);
  if (!trouble) return [];
  const webhook = refusals.get(nameOf(controller))?.webhook;
  return [
    {
      check: 'kops-dns',
      severity: 'error',
      summary: "dns-controller cannot start, so the API's DNS records will not follow the control plane",
      evidence: [trouble],
      fix: webhook
        ? `Webhook "${webhook}" is in its way. Restore that webhook's server or exempt kube-system from it, then run \`blackstart wake\`.`
        : 'Run `kubectl -n kube-system describe pods -l k8s-app=dns-controller`, and read its log for errors from the DNS provider.',
    },
  ];
}

export function kopsDns(snapshot: Snapshot, _hooks: readonly Hook[], refusals: Refusals): Finding[] {
  const stale = [...snapshot.addresses].filter(([, addresses]) => addresses.some(isPlaceholder));
  const placeholders = stale.map(
    ([host]): Finding => ({
      check: 'kops-dns',
      severity: 'error',
      summary: `${host} still resolves to kops' placeholder ${PLACEHOLDER}`,
      evidence: [
        'dns-controller replaces that address once it runs on a control-plane node. doctor did not connect to it.',
      ],
      fix: 'A new cluster needs a few minutes. After that, run doctor on a control-plane node with a kubeconfig for https://127.0.0.1, to see what stops dns-controller.',
    }),
  );
  return [...controllerFindings(snapshot, refusals), ...placeholders];
}
